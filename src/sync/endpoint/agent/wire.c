#include "sync/endpoint/agent/wire.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "os/io.h"

#include <zstd.h>

#define SHORT_BODY_BYTES 16384

/* A request to open a folder may be sent ahead of the wire, so those do not count. */
static size_t bytes_to_confirm(enum frame_type type, size_t stored_bytes)
{
    return type == FRAME_OPEN ? 0 : stored_bytes;
}

static void put_header(struct buf *out, enum frame_type type, uint32_t id, size_t stored_bytes,
                       const struct buf *message, uint32_t confirmed_bytes)
{
    buf_put_u8(out, type);
    buf_put_u32(out, id);
    buf_put_u32(out, stored_bytes);
    buf_put_u32(out, message->len);
    buf_put_u64(out, hash64(message->data, message->len));
    buf_put_u32(out, confirmed_bytes);
}

void wire_put_frame(struct buf *out, enum frame_type type, uint32_t id, const struct buf *message)
{
    put_header(out, type, id, message->len, message, 0);
    buf_put(out, message->data, message->len);
    out->failed |= message->failed;
}

static void note_waiting(struct wire *wire, bool begins)
{
    if (wire->compressors)
        compressors_note_waiting(wire->compressors, begins);
}

static int write_frame(struct wire *wire, struct buf *header, const struct buf *body,
                       struct error *err)
{
    bool bulk = body->len >= SHORT_BODY_BYTES;
    if (!bulk)
        buf_put(header, body->data, body->len); /* one write makes one packet */
    if (header->failed)
        return error_set(err, ERR_NOMEM, "cannot send a message");
    note_waiting(wire, true);
    pthread_mutex_lock(&wire->write_lock);
    bool lost = meter_write(wire->meter, wire->write_fd, header) ||
                (bulk && meter_write(wire->meter, wire->write_fd, body));
    pthread_mutex_unlock(&wire->write_lock);
    note_waiting(wire, false);
    return lost ? error_set(err, ERR_REMOTE, "the connection was lost") : 0;
}

int wire_send(struct wire *wire, enum frame_type type, uint32_t id, const struct buf *message,
              struct error *err)
{
    if (message->failed)
        return error_set(err, ERR_NOMEM, "cannot send a message");
    if (message->len > UINT32_MAX)
        return error_set(err, ERR_REFUSED, "a message is too long to send");
    struct buf header = {0}, packed = {0};
    const struct buf *body =
        compressors_pack(wire->compressors, message, &packed) ? &packed : message;
    put_header(&header, type, id, body->len, message, atomic_exchange(&wire->unconfirmed_bytes, 0));
    compressors_note_sent(wire->compressors, bytes_to_confirm(type, body->len));
    int rc = write_frame(wire, &header, body, err);
    buf_free(&header);
    buf_free(&packed);
    return rc;
}

static int read_metered(struct wire *wire, uint8_t *data, size_t total, struct error *err)
{
    bool lost = false;
    note_waiting(wire, true);
    for (size_t at = 0, bytes; !lost && at < total; at += bytes) {
        bytes = meter_slice(wire->meter, total - at);
        lost = io_read(wire->read_fd, data + at, bytes) != (ssize_t)bytes;
        meter_received(wire->meter, lost ? 0 : bytes);
    }
    note_waiting(wire, false);
    return lost ? error_set(err, ERR_REMOTE, "the connection was lost") : 0;
}

int wire_read_header(struct wire *wire, struct frame *frame, struct error *err)
{
    *frame = (struct frame){0};
    uint8_t header[FRAME_HEADER_BYTES];
    if (read_metered(wire, header, sizeof header, err))
        return err->code;
    struct cursor in = cursor_over(header, sizeof header);
    frame->type = cursor_u8(&in);
    frame->id = cursor_u32(&in);
    frame->stored_bytes = cursor_u32(&in);
    frame->plain_bytes = cursor_u32(&in);
    frame->checksum = cursor_u64(&in);
    if (wire->compressors)
        compressors_note_confirmed(wire->compressors, cursor_u32(&in));
    if (frame->type < FRAME_OPEN || frame->type > FRAME_JOBS ||
        frame->stored_bytes > frame->plain_bytes)
        return error_set(err, ERR_DAMAGED, "a message has a malformed header");
    return 0;
}

int wire_read_body(struct wire *wire, struct frame *frame, size_t limit_bytes, struct error *err)
{
    if (frame->plain_bytes > limit_bytes)
        return error_set(err, ERR_DAMAGED, "a message of %u bytes is over its limit of %zu",
                         (unsigned)frame->plain_bytes, limit_bytes);
    uint8_t *at = buf_reserve(&frame->body, (size_t)frame->stored_bytes + 1);
    if (!at)
        return error_set(err, ERR_NOMEM, "cannot receive a message");
    frame->body.len = frame->stored_bytes;
    if (read_metered(wire, at, frame->stored_bytes, err))
        return err->code;
    wire->unconfirmed_bytes += bytes_to_confirm(frame->type, frame->stored_bytes);
    return 0;
}

int wire_unpack_frame(struct frame *frame, struct error *err)
{
    if (frame->stored_bytes < frame->plain_bytes) {
        struct buf plain = {0};
        uint8_t *at = buf_reserve(&plain, frame->plain_bytes);
        if (!at)
            return error_set(err, ERR_NOMEM, "cannot receive a message");
        size_t bytes = ZSTD_decompress(at, frame->plain_bytes, frame->body.data, frame->body.len);
        plain.len = ZSTD_isError(bytes) ? 0 : bytes;
        buf_free(&frame->body);
        frame->body = plain;
    }
    if (frame->body.len != frame->plain_bytes ||
        hash64(frame->body.data, frame->body.len) != frame->checksum)
        return error_set(err, ERR_DAMAGED, "a message was damaged on the way");
    return 0;
}
