/* Decides what becomes of each member, whatever kind of source it comes from: its name is checked,
 * filtered and stripped, a later member replaces an earlier one, and hard links find their file.
 * It does no I/O. */
#ifndef HPC_MEMBER_TABLE_H
#define HPC_MEMBER_TABLE_H

#include "base/buf.h"
#include "base/strmap.h"
#include "source/members/member_rows.h"
#include "source/members/read_settings.h"

#define ROSTER_MEMBER_LIMIT 2000000000u
/* Each folder on the way to a member is remembered by its path, which costs depth times length. */
#define ROSTER_DEPTH_LIMIT 256
#define ROSTER_FILE_LIMIT_BYTES ((uint64_t)1 << 46)

/* Zero-initialise it, then set the first two. */
struct roster {
    const struct context *context;
    bool unfiltered; /* the context's options do not apply */
    bool is_draft;   /* see roster_add_parts */

    struct item_list list; /* one item for each call of roster_add */
    uint64_t mac_files;
    char top[PATH_NAME_MAX_BYTES + 1]; /* see struct source_result */
    bool many_tops;
    bool needs_finishing; /* it has hard links or devices */

    /* While wanted names arrive in order, each need only be compared with the last. */
    const struct item *last_wanted;
    bool out_of_order;
    struct item_index wanted; /* from then on */
    struct strmap parents;    /* and the folders that hold wanted members */

    struct item_index by_source; /* of the first `by_source_count` items; for hard links */
    size_t by_source_count;
    struct buf name;
};

struct admission {
    struct item *item;
    struct item *replaced; /* an earlier file that it replaces; or NULL */
};

/* Takes the source's next member, with its name as written. `out` may be NULL. */
int roster_add(struct roster *roster, const struct member *member, struct admission *out,
               struct error *err);

/* Adds the members of one part of a source. */
typedef int roster_part(void *state, size_t number, struct roster *roster, struct error *err);

/* Has the result of calling `add` for each number below `count` in turn, but is quicker where names
 * come in order: threads first add each part to a draft of its own, and the drafts are joined. A
 * part that fails there, or depends on those before it, is added again in its turn. */
int roster_add_parts(struct roster *roster, size_t count, roster_part *add, void *state,
                     int threads, struct error *err);

/* Call it after the last member. Each wanted hard link then has a wanted file as its `target`:
 * where the file itself is not wanted, the first link to it stands in. */
void roster_finish(struct roster *roster);

/* The wanted file that a wanted hard link names. */
struct item *roster_file_of(const struct item *link);

void roster_free(struct roster *roster);

#endif
