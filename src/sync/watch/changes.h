/* Tells which selected paths of a project have changed: from the kernel's events where those can be
 * had and trusted, and else by listing the tree again and again. */
#pragma once

#include "base/strmap.h"
#include "tree/ignore/selection.h"

struct changes_options {
    const char *root;
    /* Reads the ignore rules afresh. */
    int (*select)(void *context, struct selection **out, struct error *err);
    void *context;
    unsigned poll_ms; /* unless 0: list the tree this often, even where there are events */
    struct progress *progress;
};

struct changes;

/* What changes from now on is noticed. What the options point to must outlive it. */
int changes_new(const struct changes_options *options, struct changes **out, struct error *err);
void changes_free(struct changes *changes);

/* Zero-initialise it. */
struct change_set {
    bool everything;     /* the rules have changed, or track was lost */
    struct strmap paths; /* they may be gone, or be folders with all that they hold */
};

bool change_set_is_empty(const struct change_set *set);
/* Leaves it empty and usable. */
void change_set_free(struct change_set *set);

/* Waits about `timeout_ms` at most for a change, lets the save that it is part of finish, and adds
 * what changed to `set`. Broken ignore rules are reported, and the last good ones stay. */
int changes_wait(struct changes *changes, int timeout_ms, struct change_set *set,
                 struct error *err);
