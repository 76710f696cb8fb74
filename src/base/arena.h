/* Many small allocations that are freed together. For one thread at a time. */
#pragma once

#include <stddef.h>

/* Zero-initialise it. What it hands out never moves. Allocations return NULL without memory. */
struct arena {
    struct arena_block *blocks;
};

void *arena_alloc(struct arena *arena, size_t bytes); /* aligned to 8, not zeroed */
char *arena_strndup(struct arena *arena, const char *text, size_t len);
char *arena_strdup(struct arena *arena, const char *text);
/* Moves everything in `from` to `into`. */
void arena_adopt(struct arena *into, struct arena *from);
void arena_free(struct arena *arena);
