/* The members of a source in memory: a list whose items never move, and indexes by name. */
#ifndef HPC_MEMBER_ROWS_H
#define HPC_MEMBER_ROWS_H

#include "archive/member.h"
#include "base/arena.h"

enum item_state {
    ITEM_UNWANTED, /* kept only because a hard link may name it */
    ITEM_WANTED,
    ITEM_REPLACED, /* by a later member of its name */
    ITEM_DAMAGED,
};

struct item {
    struct member member; /* with the path that it gets at the destination */
    /* For a hard link, or a file that began as one: the member that came with the content.
     * For that member, if it is not wanted: the link that took its place. */
    struct item *origin;
    uint64_t packed_position; /* of its content in the pack being written */
    uint32_t number;          /* its place in the source */
    uint16_t stripped_bytes;  /* the rest of its name in the source stands before `path` */
    uint8_t state;            /* enum item_state */
    bool stands_in;           /* a hard link that became a file */
};

/* Zero-initialise it. */
struct item_list {
    struct item **items;
    size_t count, cap;
    struct arena memory;
};

/* Appends a copy of `member` and its strings. Returns NULL when memory runs out. */
struct item *item_list_add(struct item_list *list, const struct member *member);
/* Moves all of `from` to the end of `list`. Returns false when memory runs out. */
bool item_list_adopt(struct item_list *list, struct item_list *from);
void item_list_free(struct item_list *list);

const char *item_source_path(const struct item *item);
bool item_is_wanted_file(const struct item *item);

/* Finds the last item put under a name. Zero-initialise it, then choose `by_source_path`. */
struct item_index {
    bool by_source_path;
    uint64_t *slots; /* a name's hash above, the item's number + 1 below */
    size_t count, cap;
};

struct item *item_index_find(const struct item_index *index, const struct item_list *list,
                             const char *name, size_t len);
/* Returns false when memory runs out. */
bool item_index_put(struct item_index *index, const struct item_list *list,
                    const struct item *item);
void item_index_free(struct item_index *index);

#endif
