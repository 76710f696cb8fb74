/* Where clusters keep their node-local scratch, and which of those places to take. Only
 * site_inspect looks at a file system. */
#pragma once

#include "base/buf.h"
#include "os/node/free_space.h"
#include "os/node/own_path.h"

enum site_trait {
    SITE_NAMED = 1,   /* the user's own choice: it may be shared, and there is no other */
    SITE_CLEANED = 2, /* the cluster empties it after each job */
    SITE_OURS = 4,    /* we make it if it is missing, as far as the pattern has variables */
};

struct site {
    const char *pattern; /* a path with $VARIABLES */
    unsigned traits;
};

#define SITES_MAX 16

/* The places to try, in order; the row after the last is zeroed. */
const struct site *site_list(void);
/* *out is NULL if a variable is unset or empty. The user's own choice is made absolute. */
int site_expand(const struct site *site, char **out, struct error *err);

enum site_flaw {
    FLAW_NONE,
    FLAW_UNSET,
    FLAW_RELATIVE,
    FLAW_UNUSABLE, /* see `sys` */
    FLAW_SHARED,
    FLAW_EXPOSED, /* another user could swap the data: see `exposed` */
    FLAW_TAKEN,   /* others have taken each name that our store could have */
    FLAW_SMALL,
};

/* What is known of one site on this node. */
struct site_candidate {
    const struct site *site;
    char *dir;     /* NULL if a variable is unset */
    int sys;       /* why we cannot write there, or 0 */
    char *exposed; /* a folder or link on the way that another user controls, or NULL */
    uint64_t device;
    bool taken;
    struct free_space space; /* counting what could be evicted, where that matters */
    struct source_size need; /* of the sources that have no copy there */
};

/* Fills in what the file system tells of candidate->site, without counting the job's memory.
 * `existing` gets as much of the folder as there is. The caller frees `dir` and `exposed`. */
int site_inspect(struct site_candidate *candidate, struct own_path *existing, struct error *err);

enum site_flaw site_judge(const struct site_candidate *candidate);
/* The first without a flaw, or NULL. */
const struct site_candidate *site_choose(const struct site_candidate *candidates, size_t count);
/* Appends one line on what the candidate is, and why it will not do. */
void site_explain(const struct site_candidate *candidate, struct buf *out);
/* Whether the cluster removes what a job leaves there. */
bool site_is_cleaned(const struct site_candidate *candidate);
bool site_has_job_number(const char *dir);
/* The first that offers the disk of the one at `dir` under a path that the next job will have too,
 * or NULL. */
const struct site_candidate *site_choose_steady(const struct site_candidate *candidates,
                                                size_t count, const char *dir);
