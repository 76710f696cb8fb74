/* Where the members of a source go: a tree, a pack, standard output, or nowhere. */
#pragma once

#include "archive/member_rows.h"
#include "base/error.h"

struct sink;

/* Any may be NULL. Threads call them at once, each with a `worker` of its own that starts as NULL.
 */
struct sink_methods {
    /* A file of several chunks. `end` follows, once they have all been put or one never will be. */
    int (*begin)(struct sink *sink, void **worker, const struct member_row *row, void **file,
                 struct error *err);
    int (*end)(struct sink *sink, void **worker, const struct member_row *row, void *file,
               bool whole, struct error *err);
    /* A file of one chunk has been checked by now. */
    int (*put)(struct sink *sink, void **worker, const struct member_chunk *chunk,
               struct error *err);
    /* Under `tar_layout`: all the chunks of this stretch of the tar stream have been put. */
    int (*flush)(struct sink *sink, void **worker, uint64_t number, const uint8_t *data,
                 size_t bytes, struct error *err);
    /* A stream has a later member of this file's name. No other call is in progress. */
    int (*retract)(struct sink *sink, void **worker, const struct member_row *row,
                   struct error *err);
    /* Something has failed: stop any thread from waiting. */
    void (*abort)(struct sink *sink);
    void (*worker_free)(void *worker);
};

/* Each kind starts with this. */
struct sink {
    const struct sink_methods *methods;
    int threads;     /* how many suit the destination; 0 to leave it to the source */
    bool one_thread; /* and so, chunks come in order */
    /* It gets every member, not only files, in batches that have room for tar headers and padding.
     * Files get their `hash` and `packed_position`. */
    bool tar_layout;
    bool keep_going; /* past a damaged member, which is reported and left out */

    uint64_t batches, tar_bytes; /* so far, under `tar_layout` */
};
