/* The bytes that let a run resume. Formats 1 and 2, which differ only in how the identity is found,
 * little-endian:
 *
 *     "HPCL"  u16 format  u16 order version  u8 shuffled
 *     u64 data set identity  u64 samples  u64 seed  u64 epoch  u64 samples done
 *     u64 XXH3 of all that
 *
 * Every later format starts with the same six bytes and ends with the same checksum. */
#ifndef HPC_SAVED_STATE_H
#define HPC_SAVED_STATE_H

#include "base/buf.h"
#include "load/dataset/order.h"

#define STATE_FORMAT 2

struct state {
    uint64_t identity, count, seed;
    bool shuffle;
    struct position at;
    unsigned format; /* of one that was decoded */
};

void state_encode(const struct state *state, struct buf *out);
int state_decode(const void *data, size_t bytes, struct state *out, struct error *err);

/* Refuses a `saved` state whose positions would mean other samples under `current`. */
int state_check_fits(const struct state *saved, const struct state *current, struct error *err);

#endif
