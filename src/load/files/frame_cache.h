/* Compressed frames of packs, decoded and shared by one loader's workers, within a limit of memory.
 */
#pragma once

#include "archive/pack/pack_reader.h"

struct frame_cache;

/* What one thread brings, here and to the node's cache. Zero-initialise it. */
struct frame_cache_user {
    struct pack_decoder *decoder;
    struct buf fetched, content;
    uint64_t hits, misses;
};

/* Gives it a decoder, and room in `content` for any frame of the pack. */
int frame_cache_user_prepare(struct frame_cache_user *user, const struct pack *pack,
                             struct error *err);
void frame_cache_user_free(struct frame_cache_user *user);

struct frame_cache *frame_cache_new(uint64_t limit_bytes); /* NULL when memory runs out */
void frame_cache_free(struct frame_cache *cache);          /* takes NULL */

/* These two come before any thread but this one reads. Numbers must rise. */
int frame_cache_add_pack(struct frame_cache *cache, uint32_t number, const struct pack *pack,
                         struct error *err);
void frame_cache_empty(struct frame_cache *cache);

/* Copies out a part of a compressed frame. */
int frame_cache_read(struct frame_cache *cache, struct frame_cache_user *user, uint32_t pack_number,
                     size_t number, size_t offset, void *out, size_t bytes, struct error *err);

/* Call it before reading where the process may be a forked child, in which the cache starts anew.
 */
void frame_cache_follow_fork(struct frame_cache *cache);
