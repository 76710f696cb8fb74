#include "base/strmap.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

/* The key's slot, or the free one where it belongs. The table is never full. */
static struct strmap_item *probe(const struct strmap *map, const char *key, size_t len,
                                 uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct strmap_item *slot = &map->slots[i & (map->cap - 1)];
        if (!slot->key || (slot->hash == hash && slot->len == len && !memcmp(slot->key, key, len)))
            return slot;
    }
}

static bool grow(struct strmap *map)
{
    struct strmap grown = *map;
    grown.cap = map->cap ? 2 * map->cap : 16;
    grown.slots = calloc(grown.cap, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(map, &position));)
        *probe(&grown, item->key, item->len, item->hash) = *item;
    free(map->slots);
    *map = grown;
    return true;
}

struct strmap_item *strmap_find(const struct strmap *map, const char *key, size_t len)
{
    if (!map->count)
        return NULL;
    struct strmap_item *slot = probe(map, key, len, (uint32_t)hash64(key, len));
    return slot->key ? slot : NULL;
}

struct strmap_item *strmap_add(struct strmap *map, const char *key, size_t len)
{
    if (len > UINT32_MAX || (map->count >= map->cap / 4 * 3 && !grow(map)))
        return NULL;
    uint32_t hash = (uint32_t)hash64(key, len);
    struct strmap_item *slot = probe(map, key, len, hash);
    if (slot->key)
        return slot;
    const char *copy = arena_strndup(&map->keys, key, len);
    if (!copy)
        return NULL;
    *slot = (struct strmap_item){.key = copy, .len = (uint32_t)len, .hash = hash};
    map->count++;
    return slot;
}

struct strmap_item *strmap_next(const struct strmap *map, size_t *position)
{
    while (*position < map->cap) {
        struct strmap_item *slot = &map->slots[(*position)++];
        if (slot->key)
            return slot;
    }
    return NULL;
}

void strmap_free(struct strmap *map)
{
    free(map->slots);
    arena_free(&map->keys);
    *map = (struct strmap){0};
}
