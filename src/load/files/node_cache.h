/* Keeps in the node's scratch what is costly to read twice: a pack's compressed frames, decoded,
 * and any blocks of files on shared storage. Threads fill it ahead, and a reader fetches what it
 * needs sooner. It only ever saves time: what it cannot give is read as without it. */
#pragma once

#include "load/files/file_source.h"
#include "load/files/frame_cache.h"

struct node_cache;

/* ---- At open, on one thread. ---- */

/* It borrows the sources. NULL when memory runs out. */
struct node_cache *node_cache_new(struct file_source *const *sources, size_t count);
void node_cache_free(struct node_cache *cache); /* takes NULL */

/* Says that this range of a source's content is going to be read. */
int node_cache_want(struct node_cache *cache, const struct file_source *source, uint64_t position,
                    uint64_t bytes, struct error *err);

struct node_cache_settings {
    uint64_t least_bytes;       /* up to this, memory serves as well */
    uint64_t frame_cache_bytes; /* what holds the frames otherwise */
    bool in_order;              /* the samples are read as they are listed */
    bool fill_ahead;
};

/* A lack of room is no error. */
int node_cache_start(struct node_cache *cache, struct node_cache_settings settings,
                     struct error *err);

/* ---- Afterwards, on any thread, and in a forked child. `cache` may be NULL. ---- */

/* Whether anything is kept, or anything of this source. */
bool node_cache_is_used(const struct node_cache *cache);
bool node_cache_has(const struct node_cache *cache, const struct file_source *source);

/* Copies out a part of one of the source's blocks, if it can. */
bool node_cache_read(struct node_cache *cache, struct frame_cache_user *user,
                     const struct file_source *source, size_t number, size_t offset, void *out,
                     size_t bytes);

/* Writes what a lack of room costs and what would help, or "". */
void node_cache_advise(const struct node_cache *cache, char *text, size_t bytes);
