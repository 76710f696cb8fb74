/* What a sync knows of one path on one side, and how it names contents. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "tree/entry.h"

#define CHUNK_BYTES ((uint64_t)1 << 20)
#define FILE_MAX_BYTES ((uint64_t)1 << 50)
#define LINK_MAX_BYTES 4096

/* All zero where nothing is. A folder has only its type and mode. */
struct path_state {
    uint64_t size; /* of a file; else 0 */
    /* Changes when the file or link does: a hash of all that the endpoint can see of it. */
    uint64_t stamp;
    int64_t mtime_s;
    uint32_t mtime_ns;
    uint16_t mode;
    uint8_t type; /* enum entry_type */
};

struct path_state path_state_from_entry(const struct tree_entry *entry);
bool path_state_unchanged(const struct path_state *a, const struct path_state *b);
/* The same but for the stamp, which a chmod changes too, or a hard link that comes or goes. */
bool path_state_is_same_version(const struct path_state *a, const struct path_state *b);
/* A file or a link. A link's contents are its target. */
bool path_state_has_contents(const struct path_state *state);

void path_state_encode(struct buf *out, const struct path_state *state);
void path_state_decode(struct cursor *in, struct path_state *state);

/* The same on every byte order. */
uint64_t hash_pair(uint64_t first, uint64_t second);

/* The hash of a file is the sum of one term for each chunk, so pieces can be hashed in any order
 * and on either side. This is the sum for data that starts at `offset`, a chunk's start. */
uint64_t content_hash(uint64_t offset, const void *data, size_t bytes);
