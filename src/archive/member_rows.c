#include "archive/member_rows.h"

#include "base/buf.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

/* Each is as large as all before it, so that the system gets the large ones back when they go. */
struct row_slab {
    struct row_slab *next;
    size_t count, cap;
    struct member_row rows[];
};

static void append_slabs(struct member_rows *list, struct row_slab *first, struct row_slab *last)
{
    *(list->last_slab ? &list->last_slab->next : &list->first_slab) = first;
    list->last_slab = last;
}

struct member_row *member_rows_add(struct member_rows *list, const struct member *member)
{
    struct member_row **rows = array_grow(list->rows, &list->cap, list->count + 1, sizeof *rows);
    if (!rows)
        return NULL;
    list->rows = rows;

    struct row_slab *slab = list->last_slab;
    if (!slab || slab->count == slab->cap) {
        size_t cap = MAX_OF(list->count, 64);
        if (!(slab = malloc(sizeof *slab + cap * sizeof *slab->rows)))
            return NULL;
        *slab = (struct row_slab){.cap = cap};
        append_slabs(list, slab, slab);
    }
    struct member_row *row = &slab->rows[slab->count];
    *row = (struct member_row){.member = *member, .number = (uint32_t)list->count};
    if (!(row->member.path = arena_strdup(&list->strings, member->path)) ||
        (member->target && !(row->member.target = arena_strdup(&list->strings, member->target))))
        return NULL;
    slab->count++;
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
    if (from->first_slab)
        append_slabs(list, from->first_slab, from->last_slab);
    arena_adopt(&list->strings, &from->strings);
    *from = (struct member_rows){from->rows};
    return true;
}

int member_rows_drain(struct member_rows *list, member_rows_visit *visit, void *state,
                      struct error *err)
{
    int rc = 0;
    free(list->rows);
    for (struct row_slab *slab = list->first_slab, *next; slab; slab = next) {
        for (size_t i = 0; visit && !rc && i < slab->count; i++)
            rc = visit(state, &slab->rows[i], err);
        next = slab->next;
        free(slab);
    }
    *list = (struct member_rows){.strings = list->strings};
    return rc;
}

void member_rows_free(struct member_rows *list)
{
    (void)member_rows_drain(list, NULL, NULL, NULL);
    arena_free(&list->strings);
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
