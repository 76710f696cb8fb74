#include "load/ring/pool.h"

#include "os/placement.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

struct pool {
    size_t block_bytes;
    pid_t owner;

    pthread_mutex_t lock;          /* guards the rest */
    struct hpcload_memory *spares; /* the last one given back comes first: it may be in cache */
    size_t spare_count, max_spare;
    size_t holders; /* the blocks that are out, and the owner until it closes */
};

struct pool *pool_new(size_t block_bytes, size_t max_spare)
{
    struct pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct pool){
            .block_bytes = block_bytes,
            .owner = getpid(),
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .max_spare = max_spare,
            .holders = 1,
        };
    return pool;
}

static void free_blocks(struct hpcload_memory *block)
{
    while (block) {
        struct hpcload_memory *next = block->next_spare;
        free(block->data);
        free(block);
        block = next;
    }
}

static struct hpcload_memory *new_block(struct pool *pool)
{
    struct hpcload_memory *block = malloc(sizeof *block);
    void *data = block ? placement_alloc(pool->block_bytes) : NULL;
    if (!data) {
        free(block);
        return NULL;
    }
    *block = (struct hpcload_memory){.data = data, .pool = pool};
    return block;
}

struct hpcload_memory *pool_take(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct hpcload_memory *block = pool->spares;
    if (block) {
        pool->spares = block->next_spare;
        pool->spare_count--;
        block->next_spare = NULL;
    } else {
        block = new_block(pool);
    }
    pool->holders += block != NULL;
    pthread_mutex_unlock(&pool->lock);
    return block;
}

/* Drops one hold and unlocks, and only then frees what is `unwanted`. */
static void let_go(struct pool *pool, struct hpcload_memory *unwanted)
{
    bool last = --pool->holders == 0;
    pthread_mutex_unlock(&pool->lock);
    free_blocks(unwanted);
    if (last) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

void pool_give(struct hpcload_memory *block)
{
    if (!block)
        return;
    struct pool *pool = block->pool;
    if (pool->owner != getpid()) {
        /* After a fork, the lock may be held by a thread that no longer exists. */
        free_blocks(block);
        return;
    }

    pthread_mutex_lock(&pool->lock);
    if (pool->spare_count < pool->max_spare) {
        block->next_spare = pool->spares;
        pool->spares = block;
        pool->spare_count++;
        block = NULL;
    }
    let_go(pool, block);
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->max_spare = 0;
    let_go(pool, pool->spares);
}
