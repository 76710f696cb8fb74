/* Looking over this node's scratch folders. */
#pragma once

#include "os/node/site.h"
#include "stage/publish/name_list.h"
#include "stage/publish/staged_source.h"

struct scratch_choice {
    struct site_candidate candidates[SITES_MAX];
    struct name_list stores[SITES_MAX]; /* those that each could have, the best first */
    size_t count;
    const struct site_candidate *chosen;
};

/* Finds the first site that will take all of `sources`, which may be none, and the `spare` room of
 * the first one's staging; `thorough` goes on to the later ones. The reasons are told through
 * `progress`: as details, or if no site will do, which is an error, as warnings. `out` is to be
 * freed after a failure too. */
int scratch_choose(struct staged_source *sources, size_t count, bool thorough,
                   struct progress *progress, struct scratch_choice *out, struct error *err);
void scratch_choice_free(struct scratch_choice *choice);

/* `store`, unless its path has the job's number and the same disk has a place whose path has not.
 */
struct own_path scratch_steady_store(const char *store);

/* Every store of this user at every site. `out` is to be freed after a failure too. */
int scratch_stores(struct name_list *out, struct error *err);
