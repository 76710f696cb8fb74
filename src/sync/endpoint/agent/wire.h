/* Checksummed frames over a pair of descriptors, compressed where that pays. Each also confirms
 * the bytes that have come the other way. */
#pragma once

#include "sync/endpoint/agent/compressors.h"
#include "sync/endpoint/meter.h"

#include <pthread.h>

#define FRAME_HEADER_BYTES 25

enum frame_type {
    FRAME_OPEN = 1,
    FRAME_SCAN,
    FRAME_BATCH,
    FRAME_REPLY,
    FRAME_ERROR,
    FRAME_MEASURE,
    FRAME_JOBS,
};

struct frame {
    uint8_t type; /* enum frame_type */
    uint32_t id;  /* a reply has its request's */
    uint32_t stored_bytes, plain_bytes;
    uint64_t checksum;
    struct buf body;
};

/* Any thread may send. One at a time may receive. Failures of the link itself are ERR_REMOTE. */
struct wire {
    int read_fd, write_fd;
    struct compressors *compressors; /* may be NULL if it only receives */
    struct meter *meter;             /* may be NULL */
    pthread_mutex_t write_lock;      /* keeps each frame in one piece */
    _Atomic uint32_t unconfirmed_bytes;
};

int wire_send(struct wire *wire, enum frame_type type, uint32_t id, const struct buf *message,
              struct error *err);
/* Appends an uncompressed frame to `out`, for a caller that has no wire yet. */
void wire_put_frame(struct buf *out, enum frame_type type, uint32_t id, const struct buf *message);

/* Receiving takes three steps, so that the limit can depend on the header, and the wire is free
 * for the next reader while this one decompresses. The caller frees frame->body. */
int wire_read_header(struct wire *wire, struct frame *frame, struct error *err);
int wire_read_body(struct wire *wire, struct frame *frame, size_t limit_bytes, struct error *err);
/* Leaves the checked message in frame->body. */
int wire_unpack_frame(struct frame *frame, struct error *err);
