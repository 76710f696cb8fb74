/* One member of an archive, and the hash of its content. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first four are stored in packs. */
enum member_type {
    MEMBER_FILE,
    MEMBER_DIR,
    MEMBER_SYMLINK,
    MEMBER_HARDLINK, /* a further name for the file `target` */
    MEMBER_OTHER,    /* a device, FIFO or socket */
};

struct member {
    const char *path;
    const char *target; /* of a link of either kind; else NULL */
    uint64_t size;      /* of the content */
    uint64_t position;  /* of the content, in the tar stream */
    uint64_t hash;      /* member_hash of the content, where the archive records it */
    int64_t mtime_s;
    uint16_t mode; /* permission bits, 07777 */
    uint8_t type;  /* enum member_type */
};

/* Content is hashed in chunks, so that many threads can write and check one large file. */
#define MEMBER_CHUNK_BYTES ((size_t)1 << 20)

/* At least 1: empty content is one empty chunk. */
uint64_t member_chunk_count(uint64_t size);

/* XXH3-64 of content of one chunk. Each further chunk's XXH3-64 is chained on by hashing both. */
uint64_t member_hash(const void *content, size_t bytes);
/* The same, from the hash64 of each chunk. */
uint64_t member_hash_of_chunks(const uint64_t *chunk_hashes, size_t count);
