/* The inside of a transfer: lanes, and the batches that workers take from them and deliver. */
#ifndef HPC_BATCH_H
#define HPC_BATCH_H

#include "source/transfer/transfer.h"

#include <pthread.h>

enum {
    BATCH_BYTES = 1 << 20,
    /* A batch that is nearly full may take one more piece, with its longest possible header. One
     * further piece of room is for loading pieces that have no place of their own. */
    ROOM_BYTES = BATCH_BYTES + 2 * MEMBER_PIECE_BYTES + 4 * PATH_MAX_BYTES,
    /* Creating a file takes about as long as moving this much. */
    FILE_COST_BYTES = 16 << 10,
};

/* A file of several pieces, which several threads may have in hand. */
struct large_file {
    struct large_file *next, **link;
    struct item *item;
    void *file; /* the sink's */
    _Atomic uint64_t pieces_left;
    atomic_bool damaged;
    uint64_t hashes[]; /* of its pieces, if they are needed */
};

struct load {
    struct piece piece;
    struct large_file *large;
};

struct lane {
    pthread_mutex_t lock; /* guards all of it */
    struct item **next, **end;
    void *reader; /* for files whose pieces must be read in order */
    bool ended;

    struct item *item; /* being cut into pieces */
    uint64_t offset;
    struct large_file *large;
    struct item *replaced; /* to retract before `item` is taken */
};

struct transfer {
    const struct context *context;
    struct sink *sink;
    struct catalog *catalog;
    struct stream *stream;
    struct roster *roster; /* of a stream */
    bool second_pass, cut, hashing;
    size_t members_seen;

    struct lane *lanes;
    size_t lane_count;
    struct error_latch failure;

    pthread_mutex_t lock; /* guards the next three */
    pthread_cond_t idle;
    size_t batches_in_hand;
    struct large_file *large_files;
};

struct worker {
    struct transfer *transfer;
    void *reader, *sink_state;

    /* Its batch. */
    struct load *loads;
    size_t count, cap;
    uint8_t *room;
    size_t bytes; /* of the room that are taken */
    uint64_t number;
};

/* Fills the worker's batch, which stays empty only if the lane has ended. */
int batch_take(struct worker *worker, struct lane *lane, struct error *err);
/* Loads what is not loaded yet, checks it, and hands it to the sink. */
int batch_deliver(struct worker *worker, struct error *err);

/* Whether a piece is loaded as it is taken, because its source must be read in order. */
bool batch_is_read_in_lane(const struct transfer *transfer, const struct load *load);
/* Leaves the piece's `data` NULL if its file is damaged and the sink keeps going. */
int batch_read_from_catalog(struct transfer *transfer, void **reader, struct load *load,
                            struct error *err);
/* Frees `large`. */
int batch_end_large(struct worker *worker, struct large_file *large, bool whole, struct error *err);

#define batch_out_of_memory(transfer, err) \
    error_set(err, ERR_NOMEM, "reading %s", (transfer)->context->name)

#endif
