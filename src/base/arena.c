#include "base/arena.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_BLOCK_BYTES 1024
#define LARGEST_BLOCK_BYTES ((size_t)256 * 1024)

struct arena_block {
    struct arena_block *next;
    size_t used, cap;
    _Alignas(8) char data[];
};

static void *take(struct arena *arena, size_t bytes, size_t align)
{
    struct arena_block *block = arena->blocks;
    size_t start = block ? (block->used + align - 1) & ~(align - 1) : 0;
    if (!block || start > block->cap || bytes > block->cap - start) {
        if (bytes > SIZE_MAX / 2)
            return NULL;
        size_t cap = block ? MIN_OF(2 * block->cap, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES;
        cap = MAX_OF(cap, bytes);
        block = malloc(sizeof *block + cap);
        if (!block)
            return NULL;
        block->next = arena->blocks;
        block->cap = cap;
        arena->blocks = block;
        start = 0;
    }
    block->used = start + bytes;
    return block->data + start;
}

void *arena_alloc(struct arena *arena, size_t bytes)
{
    return take(arena, bytes, 8);
}

char *arena_strndup(struct arena *arena, const char *text, size_t len)
{
    char *copy = take(arena, len + 1, 1);
    if (!copy)
        return NULL;
    memcpy(copy, text, len);
    copy[len] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

void arena_adopt(struct arena *into, struct arena *from)
{
    struct arena_block **end = &from->blocks;
    while (*end)
        end = &(*end)->next;
    *end = into->blocks;
    into->blocks = from->blocks;
    from->blocks = NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
