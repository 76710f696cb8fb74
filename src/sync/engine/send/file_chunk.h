/* Gets a span of up to four chunks of a file into the destination's partial file, by the cheapest
 * means. */
#pragma once

#include "sync/engine/run.h"

#define SPAN_MAX_CHUNKS (OP_MAX_BYTES / CHUNK_BYTES)

/* What the spans of one file share. */
struct chunked_file {
    struct run *run;
    const char *path;
    struct path_state source;
    bool moving;       /* as the row has it */
    const char *basis; /* an old version at the destination; or NULL */
    uint64_t basis_bytes;
    uint64_t partial_bytes; /* left by an earlier attempt */
    /* Where a side cannot hash, a file on the laptop has the hash of each chunk that has arrived.
     * Else -1. */
    int ledger_fd;
    atomic_uint fruitless_deltas; /* in a row */
};

struct file_chunk_outcome {
    uint64_t hash;
    uint64_t written_hash; /* of what the destination says that it wrote */
    /* How the source looked to the reads. */
    bool changed; /* it is not as it was scanned */
    bool shrank;  /* nor could it have only grown */
    bool racy, quiet;
    /* An op that failed; else `why.code` is 0. */
    enum side failed_side;
    struct error why;
};

#define LEDGER_HEADER_BYTES 8

/* An error is one that ends the sync. */
int file_chunk_send(struct chunked_file *file, uint64_t offset, uint64_t length,
                    struct file_chunk_outcome *outcome, struct error *err);

struct byte_range {
    uint64_t offset, length;
};

/* Where in the basis to look for the data of `range`, when data may have shifted. */
struct byte_range file_chunk_window(struct byte_range range, uint64_t source_bytes,
                                    uint64_t basis_bytes);
