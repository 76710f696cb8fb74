/* Looking over this node's scratch folders. */
#ifndef HPC_SCRATCH_H
#define HPC_SCRATCH_H

#include "stage/publish/staged_source.h"
#include "stage/scratch/site.h"

struct survey {
    struct candidate candidates[SITES_MAX];
    size_t count;
    const struct candidate *chosen;
};

/* Finds the first site that will take all of `datasets`, which may be none; `thorough` goes on to
 * the later ones. The reasons are told through `progress`: as details, or if no site will do, which
 * is an error, as warnings. `out` is to be freed after a failure too. */
int scratch_survey(struct dataset *datasets, size_t count, bool thorough, struct progress *progress,
                   struct survey *out, struct error *err);
void scratch_survey_free(struct survey *survey);

/* Every store of this user at every site. `out` is to be freed after a failure too. */
int scratch_stores(struct names *out, struct error *err);

#endif
