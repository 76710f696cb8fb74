/* The .hpcstage file: a receipt for each source that was extracted whole into a folder. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "source/source.h"

#define RECEIPTS_NAME ".hpcstage"
#define RECEIPTS_MAX 4096 /* in one file; the oldest go first */

struct receipt {
    struct hash128 fingerprint;
    const char *name; /* of the source */
    uint64_t origin;  /* a hash of its path and options, which its later versions share */
    /* Data is not synced, so on a local disk a receipt holds only until the host restarts. This is
     * the boot that wrote it, or 0 on shared storage. */
    uint64_t boot;
    struct source_size size; /* the room that removing the data gives back */
    struct source_result result;
    struct cursor manifest;
    struct cursor shards; /* of a set: see shard_set_put_results */
};

/* The items point into the bytes that they were parsed from. */
struct receipts {
    struct receipt *items; /* newest first */
    size_t count;
    struct buf file;
};

/* A missing or damaged file has no receipts. A later release's is ERR_TOO_NEW, and a file of that
 * name that is not ours is ERR_CONFLICT. `out` is to be freed after a failure too. */
int receipts_load(const char *path, struct receipts *out, struct error *err);
int receipts_parse(const void *data, size_t bytes, const char *path, struct receipts *out,
                   struct error *err);
void receipts_free(struct receipts *receipts);

void receipt_put_result(struct buf *out, const struct source_result *result);
bool receipt_take_result(struct cursor *in, struct source_result *result);

/* A file is its start, any number of receipts, and its end. */
void receipts_put_start(struct buf *out);
void receipts_put(struct buf *out, const struct receipt *receipt);
void receipts_put_end(struct buf *out);
