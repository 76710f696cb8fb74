/* One row for each path: what stands on each side, and what the last sync left on both. */
#pragma once

#include "sync/endpoint/listing.h"

enum side {
    SIDE_NEAR,
    SIDE_FAR,
};

enum hash_status {
    HASH_UNKNOWN,
    HASH_RACY, /* good for this run only: the file could change and keep its stamp */
    HASH_KNOWN,
};

/* What both sides held when they last agreed. */
struct base {
    uint64_t hash, size;
    uint16_t mode[2]; /* by side */
    uint8_t type;     /* ENTRY_NONE if they never did */
    bool sent_to[2];  /* a sync put it there, so a sync may take it away */
    bool tracked : 1; /* by git, when it was last seen */
    bool adopted : 1; /* it counts as sent there because git tracks it, but was found there */
};

/* There are millions of these, so the layout has no room to spare. */
struct row {
    const char *path;
    struct path_state state[2];
    uint64_t hash[2];
    struct base base;
    /* Contents that a sync was about to put on `pending_side`, without learning if it had. */
    uint64_t pending_hash;
    uint8_t hash_status[2];
    uint8_t action, reason; /* see plan.h */

    bool pending : 1;
    unsigned pending_side : 1;
    /* The rest are about this run. */
    bool in_scope : 1;
    bool tracked : 1;    /* by git, now; set in a push only */
    bool named : 1;      /* the user gave this very path */
    bool in_named : 1;   /* that, or a folder above it other than the root */
    bool done : 1;       /* `action` is final */
    bool retry : 1;      /* look at both sides again, and plan anew */
    bool appeared : 1;   /* something came to the destination after the scan */
    bool locked : 1;     /* another sync was replacing it, or had died doing so */
    bool suspect : 1;    /* the destination may take its name for another row's */
    bool moving : 1;     /* the source was seen to change */
    bool first_part : 1; /* it is a log that may grow beyond what was sent */
    bool outdated : 1;   /* it is a journal whose database has changed since it was settled */
    bool in_chunks : 1;  /* however small it is */
    bool plain : 1;      /* send every byte, since what was there proved unreliable */
    bool moved : 1;      /* its contents at the destination are the source of a copy */
    bool removed : 1;    /* a file or link was taken from the destination */
    /* A folder above shuts them out at the source, and none does at the destination. */
    bool hide_from_group : 1, hide_from_others : 1;
};

/* Zero-initialise it. */
struct table {
    struct row *rows; /* sorted by path_compare */
    size_t count, cap;
    struct arena strings;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name to declare. */

/* A loop over the rows, during which none may be added. */
#define FOR_EACH_ROW(each, table) \
    for (struct row *each = (table)->rows; each && each < (table)->rows + (table)->count; each++)

/* The same over the row `top` and all that lie below it. If `top` is NULL there are none. */
#define FOR_EACH_IN_SUBTREE(each, table, top)                                                 \
    for (struct row *each = (top),                                                            \
                    *each##_end =                                                             \
                        each ? (table)->rows + table_subtree_end(table, each - (table)->rows) \
                             : NULL;                                                          \
         each != each##_end; each++)

/* NOLINTEND(bugprone-macro-parentheses) */

static inline enum side side_other(enum side side)
{
    return side == SIDE_NEAR ? SIDE_FAR : SIDE_NEAR;
}

/* Whether this run has yet to settle the row. */
static inline bool row_is_open(const struct row *row)
{
    return row->in_scope && !row->done;
}

/* Forgets the side's hash if the state is a different one. */
void row_set_state(struct row *row, enum side side, const struct path_state *state);
void row_set_hash(struct row *row, enum side side, uint64_t hash, bool racy);
/* Records that both sides now hold the contents of `side`, which must be hashed. */
void row_agree(struct row *row, enum side side);

struct row *table_find(const struct table *table, const char *path);
/* The row of the first `len` bytes of `path`. */
struct row *table_find_prefix(const struct table *table, const char *path, size_t len);
/* The index after the last row that lies below row `index`. */
size_t table_subtree_end(const struct table *table, size_t index);

/* A zeroed row with a copy of `path` at the end, or NULL without memory. Sort afterwards, unless
 * it came in order. */
struct row *table_append(struct table *table, const char *path, size_t len);
void table_sort(struct table *table);
/* Gives each listed path a row, and sets its state on `side` and `in_scope`. Other rows in scope
 * get no state on that side, unless their bucket was omitted. The table may take the listing's
 * texts over. */
int table_merge(struct table *table, enum side side, struct listing *listing, struct error *err);
void table_free(struct table *table);
