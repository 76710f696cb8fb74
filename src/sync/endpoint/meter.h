/* Counts the bytes that cross the link, and holds them to --bwlimit. Any thread may use it. */
#pragma once

#include "base/buf.h"

#include <stdatomic.h>

/* Zero-initialise it, then set the limit. */
struct meter {
    uint64_t limit_bytes_per_s; /* 0 for none */
    _Atomic uint64_t sent_bytes, received_bytes;
    _Atomic uint64_t busy_until_ns;
};

/* Call these for each piece that was moved. They sleep as the limit demands. NULL does nothing. */
void meter_sent(struct meter *meter, size_t bytes);
void meter_received(struct meter *meter, size_t bytes);

/* How much of `bytes` to move in one go, so that a limited link sees no long bursts. */
size_t meter_slice(const struct meter *meter, size_t bytes);
/* As io_write, in such slices. */
int meter_write(struct meter *meter, int fd, const struct buf *data);
