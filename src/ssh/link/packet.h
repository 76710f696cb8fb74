/* SSH's encoding, which SFTP and the ssh-agent share: big-endian numbers, and strings and packets
 * that follow their 32-bit length. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

void packet_put_u32(struct buf *out, uint32_t value);
void packet_put_u64(struct buf *out, uint64_t value);
void packet_put_string(struct buf *out, const void *data, size_t bytes);

uint32_t packet_u32(struct cursor *in);
uint64_t packet_u64(struct cursor *in);
/* A cursor over the string's bytes. */
struct cursor packet_string(struct cursor *in);

enum packet_result {
    PACKET_OK,
    PACKET_CUT, /* the input ended or failed */
    PACKET_TOO_LONG,
    PACKET_NO_MEMORY,
};

/* Replaces the contents of `out` with the next packet, less its length. */
enum packet_result packet_read(int fd, size_t limit_bytes, struct buf *out);
