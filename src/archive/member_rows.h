/* The members of a source in memory: a list whose rows never move, and indexes by name. */
#pragma once

#include "archive/member.h"
#include "base/arena.h"
#include "base/error.h"

enum row_state {
    ROW_UNWANTED, /* kept only because a hard link may name it */
    ROW_WANTED,
    ROW_REPLACED, /* by a later member of its name */
    ROW_DAMAGED,
};

struct member_row {
    struct member member; /* with the path that it gets at the destination */
    /* For a hard link, or a file that began as one: the member that came with the content.
     * For that member, if it is not wanted: the link that took its place. */
    struct member_row *origin;
    uint64_t packed_position; /* of its content in the pack being written */
    uint32_t number;          /* its place in the source */
    uint16_t stripped_bytes;  /* the rest of its name in the source stands before `path` */
    uint8_t state;            /* enum row_state */
    bool stands_in;           /* a hard link that became a file */
};

/* A member, or up to MEMBER_CHUNK_BYTES of a larger file, from a multiple of that. */
struct member_chunk {
    struct member_row *row;
    uint64_t offset;
    size_t bytes;
    const uint8_t *data;
    uint8_t *buffer; /* for `bytes`; when packing, their place in the frame */
    void *file;      /* what a sink has made for a file of several chunks; else NULL */
};

/* Zero-initialise it. */
struct member_rows {
    struct member_row **rows;
    size_t count, cap;
    struct row_slab *first_slab, *last_slab;
    struct arena strings;
};

/* Appends a copy of `member` and its strings. Returns NULL when memory runs out. */
struct member_row *member_rows_add(struct member_rows *list, const struct member *member);
/* Moves all of `from` to the end of `list`. Returns false when memory runs out. */
bool member_rows_adopt(struct member_rows *list, struct member_rows *from);
/* Hands over each row in turn and frees its memory soon after, so that a million rows can become
 * something else without both being held. Only `strings` is of use afterwards. */
typedef int member_rows_visit(void *state, const struct member_row *row, struct error *err);
int member_rows_drain(struct member_rows *list, member_rows_visit *visit, void *state,
                      struct error *err);
void member_rows_free(struct member_rows *list);

const char *member_row_source_path(const struct member_row *row);
bool member_row_is_file(const struct member_row *row);

/* Finds the last row put under a name. Zero-initialise it, then choose `by_source_path`. */
struct member_index {
    bool by_source_path;
    uint64_t *slots; /* a name's hash above, the row's number + 1 below */
    size_t count, cap;
};

struct member_row *member_index_find(const struct member_index *index,
                                     const struct member_rows *list, const char *name, size_t len);
/* Returns false when memory runs out. */
bool member_index_put(struct member_index *index, const struct member_rows *list,
                      const struct member_row *row);
void member_index_free(struct member_index *index);
