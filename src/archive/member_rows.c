#include "source/members/member_rows.h"

#include "base/buf.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct item *item_list_add(struct item_list *list, const struct member *member)
{
    struct item **items = array_grow(list->items, &list->cap, list->count + 1, sizeof *items);
    if (!items)
        return NULL;
    list->items = items;

    size_t path_bytes = strlen(member->path) + 1;
    struct item *item = arena_alloc(&list->memory, sizeof *item + path_bytes);
    if (!item)
        return NULL;
    *item = (struct item){.member = *member, .number = (uint32_t)list->count};
    item->member.path = memcpy(item + 1, member->path, path_bytes);
    if (member->target && !(item->member.target = arena_strdup(&list->memory, member->target)))
        return NULL;
    return items[list->count++] = item;
}

bool item_list_adopt(struct item_list *list, struct item_list *from)
{
    struct item **items =
        array_grow(list->items, &list->cap, list->count + from->count + 1, sizeof *items);
    if (!items)
        return false;
    list->items = items;
    for (size_t i = 0; i < from->count; i++) {
        from->items[i]->number = (uint32_t)list->count;
        items[list->count++] = from->items[i];
    }
    from->count = 0;
    arena_adopt(&list->memory, &from->memory);
    return true;
}

void item_list_free(struct item_list *list)
{
    free(list->items);
    arena_free(&list->memory);
}

const char *item_source_path(const struct item *item)
{
    return item->member.path - item->stripped_bytes;
}

bool item_is_wanted_file(const struct item *item)
{
    return item->state == ITEM_WANTED && item->member.type == MEMBER_FILE;
}

static const char *key_of(const struct item_index *index, const struct item *item)
{
    return index->by_source_path ? item_source_path(item) : item->member.path;
}

/* The slot that holds `name`, or the empty one where it belongs. */
static uint64_t *probe(const struct item_index *index, const struct item_list *list,
                       const char *name, size_t len, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint64_t *slot = &index->slots[at & (index->cap - 1)];
        if (!*slot)
            return slot;
        if (*slot >> 32 == hash) {
            const char *key = key_of(index, list->items[(uint32_t)*slot - 1]);
            if (!strncmp(key, name, len) && !key[len])
                return slot;
        }
    }
}

struct item *item_index_find(const struct item_index *index, const struct item_list *list,
                             const char *name, size_t len)
{
    uint64_t slot = index->cap ? *probe(index, list, name, len, (uint32_t)hash64(name, len)) : 0;
    return slot ? list->items[(uint32_t)slot - 1] : NULL;
}

static bool grow(struct item_index *index)
{
    size_t cap = index->cap ? 2 * index->cap : 1024;
    uint64_t *slots = calloc(cap, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < index->cap; i++) {
        if (!index->slots[i])
            continue;
        size_t at = index->slots[i] >> 32;
        while (slots[at & (cap - 1)])
            at++;
        slots[at & (cap - 1)] = index->slots[i];
    }
    free(index->slots);
    index->slots = slots;
    index->cap = cap;
    return true;
}

bool item_index_put(struct item_index *index, const struct item_list *list, const struct item *item)
{
    if (index->count >= index->cap / 2 && !grow(index))
        return false;
    const char *name = key_of(index, item);
    size_t len = strlen(name);
    uint32_t hash = (uint32_t)hash64(name, len);
    uint64_t *slot = probe(index, list, name, len, hash);
    index->count += !*slot;
    *slot = (uint64_t)hash << 32 | (item->number + 1);
    return true;
}

void item_index_free(struct item_index *index)
{
    free(index->slots);
    index->slots = NULL;
    index->count = index->cap = 0;
}
