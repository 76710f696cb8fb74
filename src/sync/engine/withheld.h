/* What a project's sync leaves alone although the rules select it, and what it says of that. */
#pragma once

#include "base/strmap.h"
#include "sync/engine/run.h"

/* The last step of the scan. */
int withheld_settle(struct run *run, struct error *err);

/* Holds back files that .rsyncignore selects and git ignores. Zero-initialise it. */
struct git_hold {
    struct git_objection objection;
    struct strmap lines; /* those proposed so far */
    bool is_news;        /* none of those settles the last file held, so `why` proposes another */
    struct error why;
};

/* Give it selected files in path order. Each path must outlive the hold. */
int git_hold_check(struct git_hold *hold, struct selection *selection, const char *path, bool *held,
                   struct error *err);
void git_hold_free(struct git_hold *hold);
