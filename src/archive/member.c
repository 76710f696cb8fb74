#include "archive/member.h"

#include "base/buf.h"
#include "base/hash.h"

uint64_t member_chunk_count(uint64_t size)
{
    return size ? (size - 1) / MEMBER_CHUNK_BYTES + 1 : 1;
}

static uint64_t chain(uint64_t so_far, uint64_t chunk_hash)
{
    uint8_t both[16];
    for (int i = 0; i < 8; i++) {
        both[i] = (uint8_t)(so_far >> 8 * i);
        both[8 + i] = (uint8_t)(chunk_hash >> 8 * i);
    }
    return hash64(both, sizeof both);
}

uint64_t member_hash(const void *content, size_t bytes)
{
    uint64_t hash = hash64(content, MIN_OF(bytes, MEMBER_CHUNK_BYTES));
    for (size_t at = MEMBER_CHUNK_BYTES; at < bytes; at += MEMBER_CHUNK_BYTES) {
        size_t chunk_bytes = MIN_OF(bytes - at, MEMBER_CHUNK_BYTES);
        hash = chain(hash, hash64((const uint8_t *)content + at, chunk_bytes));
    }
    return hash;
}

uint64_t member_hash_of_chunks(const uint64_t *chunk_hashes, size_t count)
{
    uint64_t hash = chunk_hashes[0];
    for (size_t i = 1; i < count; i++)
        hash = chain(hash, chunk_hashes[i]);
    return hash;
}
