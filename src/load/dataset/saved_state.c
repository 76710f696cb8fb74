#include "load/dataset/saved_state.h"

#include "base/cursor.h"
#include "base/hash.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "HPCL"
#define MAGIC_BYTES 4
#define CHECKSUM_BYTES 8

void saved_state_encode(const struct saved_state *state, struct buf *out)
{
    size_t start = out->len;
    buf_put(out, MAGIC, MAGIC_BYTES);
    buf_put_u16(out, SAVED_STATE_FORMAT);
    buf_put_u16(out, ORDER_VERSION);
    buf_put_u8(out, state->shuffle);
    buf_put_u64(out, state->data_hash);
    buf_put_u64(out, state->count);
    buf_put_u64(out, state->seed);
    buf_put_u64(out, state->at.epoch);
    buf_put_u64(out, state->at.done);
    if (!out->failed)
        buf_put_u64(out, hash64(out->data + start, out->len - start));
}

static int damaged(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the saved state is damaged");
}

int saved_state_decode(const void *data, size_t bytes, struct saved_state *out, struct error *err)
{
    if (bytes < MAGIC_BYTES + CHECKSUM_BYTES || memcmp(data, MAGIC, MAGIC_BYTES))
        return error_set(err, ERR_DAMAGED, "these %zu bytes are not a loader's state", bytes);

    size_t body_bytes = bytes - CHECKSUM_BYTES;
    struct cursor tail = cursor_over((const uint8_t *)data + body_bytes, CHECKSUM_BYTES);
    if (cursor_u64(&tail) != hash64(data, body_bytes))
        return damaged(err);

    struct cursor in = cursor_over((const uint8_t *)data + MAGIC_BYTES, body_bytes - MAGIC_BYTES);
    unsigned format = cursor_u16(&in);
    unsigned order_version = cursor_u16(&in);
    if (format > SAVED_STATE_FORMAT || order_version > ORDER_VERSION)
        return error_set(err, ERR_TOO_NEW, "a later release saved this state: upgrade hpcstage");

    unsigned shuffle = cursor_u8(&in);
    out->format = format;
    out->shuffle = shuffle;
    out->data_hash = cursor_u64(&in);
    out->count = cursor_u64(&in);
    out->seed = cursor_u64(&in);
    out->at.epoch = cursor_u64(&in);
    out->at.done = cursor_u64(&in);
    if (in.failed || in.left || !format || !order_version || shuffle > 1 ||
        out->at.done > out->count)
        return damaged(err);
    return 0;
}

int saved_state_check_fits(const struct saved_state *saved, const struct saved_state *current,
                           struct error *err)
{
    if (saved->count != current->count)
        return error_set(err, ERR_CONFLICT,
                         "the state is from other data: it has %" PRIu64
                         " samples, and this loader has %" PRIu64 " in an epoch",
                         saved->count, current->count);
    if (saved->data_hash != current->data_hash)
        return error_set(err, ERR_CONFLICT,
                         "the state is from other data, from another subset of it, or from other "
                         "`weights` or `repeats`");
    if (saved->shuffle != current->shuffle)
        return error_set(err, ERR_CONFLICT, "the state was saved with shuffling %s, but it is %s",
                         saved->shuffle ? "on" : "off", current->shuffle ? "on" : "off");
    return 0;
}
