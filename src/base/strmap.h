/* A hash table from byte strings to pointers or numbers. Many threads may read one that none
 * writes. */
#pragma once

#include "base/arena.h"

#include <stddef.h>
#include <stdint.h>

struct strmap_item {
    const char *key; /* the map's own NUL-terminated copy */
    union {
        void *value;
        uintptr_t number;
    };
    uint32_t len, hash;
};

/* Zero-initialise it. Items move when the map grows; their keys do not. */
struct strmap {
    struct strmap_item *slots;
    size_t count, cap;
    struct arena keys;
};

struct strmap_item *strmap_find(const struct strmap *map, const char *key, size_t len);
/* Finds the item, or adds it with a NULL or 0 value. Returns NULL when memory runs out. */
struct strmap_item *strmap_add(struct strmap *map, const char *key, size_t len);
/* Steps through the items in no particular order. Start with *position at 0. */
struct strmap_item *strmap_next(const struct strmap *map, size_t *position);
void strmap_free(struct strmap *map);
