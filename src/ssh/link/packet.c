#include "ssh/link/packet.h"

#include "os/io.h"

void packet_put_u32(struct buf *out, uint32_t value)
{
    uint8_t bytes[] = {value >> 24, value >> 16, value >> 8, value};
    buf_put(out, bytes, sizeof bytes);
}

void packet_put_u64(struct buf *out, uint64_t value)
{
    packet_put_u32(out, value >> 32);
    packet_put_u32(out, (uint32_t)value);
}

void packet_put_string(struct buf *out, const void *data, size_t bytes)
{
    packet_put_u32(out, bytes);
    buf_put(out, data, bytes);
}

uint32_t packet_u32(struct cursor *in)
{
    const uint8_t *at = cursor_bytes(in, 4);
    return at ? (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3] : 0;
}

uint64_t packet_u64(struct cursor *in)
{
    uint64_t high = packet_u32(in);
    return high << 32 | packet_u32(in);
}

struct cursor packet_string(struct cursor *in)
{
    uint32_t bytes = packet_u32(in);
    const uint8_t *at = cursor_bytes(in, bytes);
    return in->failed ? (struct cursor){(const uint8_t *)"", 0, true} : cursor_over(at, bytes);
}

enum packet_result packet_read(int fd, size_t limit_bytes, struct buf *out)
{
    uint8_t header[4];
    if (io_read(fd, header, sizeof header) != sizeof header)
        return PACKET_CUT;
    struct cursor in = cursor_over(header, sizeof header);
    size_t bytes = packet_u32(&in);
    if (bytes > limit_bytes)
        return PACKET_TOO_LONG;
    buf_clear(out);
    uint8_t *space = buf_reserve(out, bytes + 1);
    if (!space)
        return PACKET_NO_MEMORY;
    if (io_read(fd, space, bytes) != (ssize_t)bytes)
        return PACKET_CUT;
    out->len = bytes;
    return PACKET_OK;
}
