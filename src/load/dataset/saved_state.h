/* The bytes that let a run resume. Formats 1 and 2, which differ only in how the data's hash is
 * found, little-endian:
 *
 *     "HPCL"  u16 format  u16 order version  u8 shuffled
 *     u64 hash of the data  u64 samples  u64 seed  u64 epoch  u64 samples done
 *     u64 XXH3 of all that
 *
 * Every later format starts with the same six bytes and ends with the same checksum. */
#pragma once

#include "base/buf.h"
#include "load/dataset/order.h"

#define SAVED_STATE_FORMAT 2

struct saved_state {
    uint64_t data_hash, count, seed;
    bool shuffle;
    struct order_position at;
    unsigned format; /* of one that was decoded */
};

void saved_state_encode(const struct saved_state *state, struct buf *out);
int saved_state_decode(const void *data, size_t bytes, struct saved_state *out, struct error *err);

/* Refuses a `saved` state whose positions would mean other samples under `current`. */
int saved_state_check_fits(const struct saved_state *saved, const struct saved_state *current,
                           struct error *err);
