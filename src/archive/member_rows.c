#include "archive/member_rows.h"

#include "base/buf.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct member_row *member_rows_add(struct member_rows *list, const struct member *member)
{
    struct member_row **rows = array_grow(list->rows, &list->cap, list->count + 1, sizeof *rows);
    if (!rows)
        return NULL;
    list->rows = rows;

    size_t path_bytes = strlen(member->path) + 1;
    struct member_row *row = arena_alloc(&list->memory, sizeof *row + path_bytes);
    if (!row)
        return NULL;
    *row = (struct member_row){.member = *member, .number = (uint32_t)list->count};
    row->member.path = memcpy(row + 1, member->path, path_bytes);
    if (member->target && !(row->member.target = arena_strdup(&list->memory, member->target)))
        return NULL;
    return rows[list->count++] = row;
}

bool member_rows_adopt(struct member_rows *list, struct member_rows *from)
{
    struct member_row **rows =
        array_grow(list->rows, &list->cap, list->count + from->count + 1, sizeof *rows);
    if (!rows)
        return false;
    list->rows = rows;
    for (size_t i = 0; i < from->count; i++) {
        from->rows[i]->number = (uint32_t)list->count;
        rows[list->count++] = from->rows[i];
    }
    from->count = 0;
    arena_adopt(&list->memory, &from->memory);
    return true;
}

void member_rows_free(struct member_rows *list)
{
    free(list->rows);
    arena_free(&list->memory);
}

const char *member_row_source_path(const struct member_row *row)
{
    return row->member.path - row->stripped_bytes;
}

bool member_row_is_file(const struct member_row *row)
{
    return row->state == ROW_WANTED && row->member.type == MEMBER_FILE;
}

static const char *key_of(const struct member_index *index, const struct member_row *row)
{
    return index->by_source_path ? member_row_source_path(row) : row->member.path;
}

/* The slot that holds `name`, or the empty one where it belongs. */
static uint64_t *probe(const struct member_index *index, const struct member_rows *list,
                       const char *name, size_t len, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint64_t *slot = &index->slots[at & (index->cap - 1)];
        if (!*slot)
            return slot;
        if (*slot >> 32 == hash) {
            const char *key = key_of(index, list->rows[(uint32_t)*slot - 1]);
            if (!strncmp(key, name, len) && !key[len])
                return slot;
        }
    }
}

struct member_row *member_index_find(const struct member_index *index,
                                     const struct member_rows *list, const char *name, size_t len)
{
    uint64_t slot = index->cap ? *probe(index, list, name, len, (uint32_t)hash64(name, len)) : 0;
    return slot ? list->rows[(uint32_t)slot - 1] : NULL;
}

static bool grow(struct member_index *index)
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

bool member_index_put(struct member_index *index, const struct member_rows *list,
                      const struct member_row *row)
{
    if (index->count >= index->cap / 2 && !grow(index))
        return false;
    const char *name = key_of(index, row);
    size_t len = strlen(name);
    uint32_t hash = (uint32_t)hash64(name, len);
    uint64_t *slot = probe(index, list, name, len, hash);
    index->count += !*slot;
    *slot = (uint64_t)hash << 32 | (row->number + 1);
    return true;
}

void member_index_free(struct member_index *index)
{
    free(index->slots);
    index->slots = NULL;
    index->count = index->cap = 0;
}
