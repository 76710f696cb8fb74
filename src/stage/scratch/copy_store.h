/* A user's private folder in a scratch folder, and the copies in it that tasks and jobs share. */
#pragma once

#include "stage/publish/name_list.h"
#include "stage/publish/staged_source.h"
#include "stage/scratch/lease.h"

/* Appends the paths that a store in `scratch` could have: first those that are ours already, then
 * unless `existing_only` those that are free. There are several, so that another user gains nothing
 * by taking one. */
int copy_store_find(const char *scratch, bool existing_only, struct name_list *out,
                    struct error *err);

/* Makes one of those, unless it is ours already. */
int copy_store_make(const char *store, struct error *err);

/* Whether `store` has a copy of `staged`, or one is being made. */
bool copy_store_has(const char *store, const struct staged_source *staged);
/* The room of the copies that no live lease holds, other than those of `sources`. */
int copy_store_reclaimable(const char *store, const struct staged_source *sources, size_t count,
                           struct source_size *out, struct error *err);

/* Removes what killed extractions left, and unheld copies that can never be reused. */
int copy_store_clear_leftovers(const char *store, struct error *err);

/* Makes the first of the NULL-terminated `stores` if need be, and leases a whole copy of each data
 * set there under `token`. After a failure no lease is left. The others are where the caller will
 * turn if room runs out: it counts as having done so for a source of unknown size that is there. */
int copy_store_stage(char *const *stores, struct staged_source *sources, size_t count,
                     enum lease_kind kind, uint64_t token, struct error *err);
/* Whether copy_store_stage failed, being `in_step`, on an altered copy that has to stay. */
bool copy_store_met_altered_copy(const struct error *err);

/* Ends the leases under `token`, and delivers their output; `*stuck` is set if some had to stay.
 * Unless `keep`, the copies that nobody else holds are removed. */
int copy_store_release(const char *store, const struct staging *staging, uint64_t token, bool keep,
                       bool *stuck, struct error *err);

struct clean_totals {
    uint64_t removed, bytes;
    uint64_t in_use, stuck; /* those that are kept; in the latter, a job's files had to stay */
    bool first_pass;        /* another follows, and tells of the copies that are kept */
};

/* Ends the caller's own leases in all of `stores`, delivers the output of and removes the copies
 * that no live one holds, and adds to `total`. */
int copy_store_clean(const struct name_list *stores, const struct staging *staging,
                     struct clean_totals *total, struct error *err);
