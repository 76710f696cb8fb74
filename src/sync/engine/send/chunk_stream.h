/* Gets bytes that are still being made into a partial file. The makers' pieces are gathered into
 * chunks, which other threads send, so making and sending overlap in bounded memory. Each chunk is
 * compared by hash with what an earlier attempt left, so any attempt may make other bytes. */
#pragma once

#include "sync/endpoint/endpoint.h"

struct chunk_stream_target {
    struct endpoint *end;
    const char *path;
    uint64_t partial_bytes; /* left by an earlier attempt */
    /* Where `end` cannot hash: a file with the hash of each chunk that has arrived. */
    int ledger_fd;
    uint64_t ledger_start;
    /* Writes nothing, and fails with ERR_CONFLICT at a chunk that the file at `path` lacks. */
    bool only_compares;
};

struct chunk_stream;

int chunk_stream_new(const struct chunk_stream_target *target, struct chunk_stream **out,
                     struct error *err);
/* For any number of threads, with ranges that do not overlap and come roughly in order. */
int chunk_stream_put(void *stream, uint64_t offset, const void *data, size_t bytes,
                     struct error *err);

struct chunk_stream_total {
    uint64_t bytes, hash;
    uint64_t written_hash; /* of what the far end says that it wrote */
    /* Why it failed, if that was not the link. */
    bool write_failed, differs;
};

/* Waits for the chunks under way, and frees the stream. With `whole` it sends the last one too. */
int chunk_stream_end(struct chunk_stream *stream, bool whole, struct chunk_stream_total *total,
                     struct error *err);
