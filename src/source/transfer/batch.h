/* The inside of a transfer: lanes, and the batches that workers take from them and deliver. */
#pragma once

#include "source/transfer/transfer.h"

#include <pthread.h>

enum {
    BATCH_BYTES = 1 << 20,
    /* A batch that is nearly full may take one more chunk, with its longest possible header. One
     * further chunk of room is for loading chunks that have no place of their own. */
    BUFFER_BYTES = BATCH_BYTES + 2 * MEMBER_CHUNK_BYTES + 4 * PATH_MAX_BYTES,
    /* Creating a file takes about as long as moving this much. */
    FILE_COST_BYTES = 16 << 10,
};

/* A file of several chunks, which several threads may have in hand. */
struct large_member {
    struct large_member *next, **link;
    struct member_row *row;
    void *file; /* the sink's */
    _Atomic uint64_t chunks_left;
    atomic_bool damaged;
    uint64_t hashes[]; /* of its chunks, if they are needed */
};

struct batch_load {
    struct member_chunk chunk;
    struct large_member *large;
};

struct batch_lane {
    pthread_mutex_t lock; /* guards all of it */
    struct member_row **next, **end;
    void *reader; /* for files whose chunks must be read in order */
    bool ended;

    struct member_row *row; /* being cut into chunks */
    uint64_t offset;
    struct large_member *large;
    struct member_row *replaced; /* to retract before `row` is taken */
};

struct transfer {
    const struct read_settings *settings;
    struct sink *sink;
    struct catalog *catalog;
    struct member_stream *stream;
    struct member_table *table; /* of a stream */
    bool second_pass, cut, hashing;
    size_t members_seen;

    struct batch_lane *lanes;
    size_t lane_count;
    atomic_size_t workers_started;
    struct error_latch failure;

    pthread_mutex_t lock; /* guards the next three */
    pthread_cond_t idle;
    size_t batches_in_hand;
    struct large_member *large_files;
};

struct batch_worker {
    struct transfer *transfer;
    void *reader, *sink_state;

    /* Its batch. */
    struct batch_load *loads;
    size_t count, cap;
    uint8_t *buffer;
    size_t bytes; /* of the room that are taken */
    uint64_t number;
};

/* Fills the worker's batch, which stays empty only if the lane has ended. */
int batch_take(struct batch_worker *worker, struct batch_lane *lane, struct error *err);
/* Loads what is not loaded yet, checks it, and hands it to the sink. */
int batch_deliver(struct batch_worker *worker, struct error *err);

/* Whether a chunk is loaded as it is taken, because its source must be read in order. */
bool batch_is_read_in_lane(const struct transfer *transfer, const struct batch_load *load);
/* Leaves the chunk's `data` NULL if its file is damaged and the sink keeps going. */
int batch_read_from_catalog(struct transfer *transfer, void **reader, struct batch_load *load,
                            struct error *err);
/* Frees `large`. */
int batch_end_large(struct batch_worker *worker, struct large_member *large, bool whole,
                    struct error *err);

#define batch_out_of_memory(transfer, err) \
    error_set(err, ERR_NOMEM, "reading %s", (transfer)->settings->name)
