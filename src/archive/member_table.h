/* Decides what becomes of each member, whatever kind of source it comes from: its name is checked,
 * filtered and stripped, a later member replaces an earlier one, and hard links find their file.
 * It does no I/O. */
#pragma once

#include "archive/member_rows.h"
#include "archive/read_settings.h"
#include "base/buf.h"
#include "base/path.h"
#include "base/strmap.h"

#define TABLE_MEMBER_LIMIT 2000000000u
/* Each folder on the way to a member is remembered by its path, which costs depth times length. */
#define TABLE_DEPTH_LIMIT 256
#define TABLE_FILE_LIMIT_BYTES ((uint64_t)1 << 46)

/* Zero-initialise it, then set the first two. */
struct member_table {
    const struct read_settings *settings;
    bool unfiltered; /* the settings's options do not apply */
    bool is_draft;   /* see member_table_add_parts */

    struct member_rows list; /* one row for each call of member_table_add */
    uint64_t mac_files;
    char top[PATH_NAME_MAX_BYTES + 1]; /* see struct source_result */
    bool many_tops;
    bool needs_finishing; /* it has hard links or devices */

    /* While wanted names arrive in order, each need only be compared with the last. */
    const struct member_row *last_wanted;
    bool out_of_order;
    struct member_index wanted; /* from then on */
    struct strmap parents;      /* and the folders that hold wanted members */

    struct member_index by_source; /* of the first `by_source_count` rows; for hard links */
    size_t by_source_count;
    struct buf name;
};

struct admission {
    struct member_row *row;
    struct member_row *replaced; /* an earlier file that it replaces; or NULL */
};

/* Takes the source's next member, with its name as written. `out` may be NULL. */
int member_table_add(struct member_table *table, const struct member *member, struct admission *out,
                     struct error *err);

/* Adds the members of one part of a source. */
typedef int member_table_part(void *state, size_t number, struct member_table *table,
                              struct error *err);

/* Has the result of calling `add` for each number below `count` in turn, but is quicker where names
 * come in order: threads first add each part to a draft of its own, and the drafts are joined. A
 * part that fails there, or depends on those before it, is added again in its turn. */
int member_table_add_parts(struct member_table *table, size_t count, member_table_part *add,
                           void *state, int threads, struct error *err);

/* Call it after the last member. Each wanted hard link then has a wanted file as its `target`:
 * where the file itself is not wanted, the first link to it stands in. */
void member_table_finish(struct member_table *table);

/* The wanted file that a wanted hard link names. */
struct member_row *member_table_file_of(const struct member_row *link);

void member_table_free(struct member_table *table);
