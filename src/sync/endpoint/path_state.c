#include "sync/endpoint/path_state.h"

#include "base/hash.h"

struct path_state path_state_from_entry(const struct tree_entry *entry)
{
    if (entry->type == ENTRY_NONE)
        return (struct path_state){0};
    struct path_state state = {.type = entry->type, .mode = entry->mode & 0777};
    if (entry->type == ENTRY_DIR)
        return state;

    state.size = entry->size;
    state.mtime_s = entry->mtime_s;
    state.mtime_ns = entry->mtime_ns;
    /* Not the device: its number differs between the login nodes of one cluster. */
    const uint64_t facts[] = {entry->size,     entry->mtime_s, entry->mtime_ns,
                              entry->ctime_ns, entry->inode,   entry->mode};
    state.stamp = hash64(facts, sizeof facts);
    return state;
}

bool path_state_unchanged(const struct path_state *a, const struct path_state *b)
{
    return a->type == b->type && a->stamp == b->stamp;
}

bool path_state_is_same_version(const struct path_state *a, const struct path_state *b)
{
    return a->type == b->type && a->size == b->size && a->mtime_s == b->mtime_s &&
           a->mtime_ns == b->mtime_ns;
}

bool path_state_has_contents(const struct path_state *state)
{
    return state->type == ENTRY_FILE || state->type == ENTRY_SYMLINK;
}

void path_state_encode(struct buf *out, const struct path_state *state)
{
    buf_put_u8(out, state->type);
    if (state->type == ENTRY_NONE)
        return;
    buf_put_u16(out, state->mode);
    if (state->type == ENTRY_DIR)
        return;
    buf_put_varint(out, state->size);
    buf_put_svarint(out, state->mtime_s);
    buf_put_varint(out, state->mtime_ns);
    buf_put_u64(out, state->stamp);
}

void path_state_decode(struct cursor *in, struct path_state *state)
{
    *state = (struct path_state){.type = cursor_u8(in)};
    if (state->type == ENTRY_NONE)
        return;
    state->mode = cursor_u16(in) & 0777;
    if (state->type == ENTRY_DIR)
        return;
    state->size = cursor_varint(in);
    state->mtime_s = cursor_svarint(in);
    uint64_t mtime_ns = cursor_varint(in);
    state->mtime_ns = mtime_ns;
    state->stamp = cursor_u64(in);
    if (state->type > ENTRY_OTHER || state->size > FILE_MAX_BYTES || mtime_ns >= 1000000000 ||
        (state->type != ENTRY_FILE && state->size))
        in->failed = true;
}

uint64_t hash_pair(uint64_t first, uint64_t second)
{
    uint8_t bytes[16];
    for (int i = 0; i < 8; i++) {
        bytes[i] = first >> 8 * i;
        bytes[8 + i] = second >> 8 * i;
    }
    return hash64(bytes, sizeof bytes);
}

uint64_t content_hash(uint64_t offset, const void *data, size_t bytes)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < bytes; at += CHUNK_BYTES) {
        uint64_t chunk = hash64((const uint8_t *)data + at, MIN_OF(bytes - at, CHUNK_BYTES));
        sum += hash_pair((offset + at) / CHUNK_BYTES, chunk);
    }
    return sum;
}
