/* Blocks of host memory that are used again, since a fresh one costs a page fault for every page.
 * A block may outlive its pool's owner. Any thread may call any of this. */
#pragma once

#include <stddef.h>

struct pool;

struct hpcload_memory {
    void *data; /* aligned to a page */
    struct pool *pool;
    struct hpcload_memory *next_spare;
};

/* Both return NULL when memory runs out. At most `max_spare` unused blocks are kept. */
struct pool *pool_new(size_t block_bytes, size_t max_spare);
struct hpcload_memory *pool_take(struct pool *pool);

/* Both take NULL. The pool itself goes once it is closed and has all its blocks back. */
void pool_give(struct hpcload_memory *block);
void pool_close(struct pool *pool);
