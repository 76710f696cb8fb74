/* Decoded frames of packs, shared by the workers, within a limit of memory. */
#pragma once

#include "archive/pack/pack_reader.h"

struct frame_cache;

/* What one thread brings. Zero-initialise it, and free `decoder` in the end. */
struct frame_cache_user {
    struct pack_decoder *decoder;
    uint64_t hits, misses;
};

struct frame_cache *frame_cache_new(uint64_t limit_bytes); /* NULL when memory runs out */
void frame_cache_free(struct frame_cache *cache);          /* takes NULL */

/* Makes `pack` known as `number`, before any thread but this one reads. Numbers must rise. Stored
 * frames count as cached too if `all_frames`, which a second call may turn on. */
int frame_cache_add_pack(struct frame_cache *cache, uint32_t number, const struct pack *pack,
                         bool all_frames, struct error *err);

/* Copies out a range of the pack's tar stream. Stored frames are read directly and unchecked,
 * unless the pack was added with `all_frames`. */
int frame_cache_read(struct frame_cache *cache, struct frame_cache_user *user, uint32_t number,
                     uint64_t position, void *out, size_t bytes, struct error *err);

/* Call it before reading where the process may be a forked child, in which the cache starts anew.
 */
void frame_cache_follow_fork(struct frame_cache *cache);

/* Whether frames have had to make room for others. */
bool frame_cache_overflowed(const struct frame_cache *cache);
