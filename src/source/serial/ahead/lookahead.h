/* Decoding one compressed stream on many threads, although nothing says where its blocks start.
 *
 * The input is cut into segments. A worker guesses where the first block in its segment starts, and
 * decodes from there into runs. The codec's own decoder, the reader, goes through the stream in
 * order, and asks at each block whether a run starts at that very bit, from the same history. If so
 * it hands the run on and jumps to its end; if not it decodes the block itself. So a wrong guess, a
 * failed allocation or a refused thread costs only time, and only the reader reports damage. */
#pragma once

#include "source/serial/ahead/shared_input.h"

#define SEGMENT_LIMIT_BYTES ((size_t)20 << 20) /* of `out`; each thread has two segments */
#define SEGMENT_HISTORY_BYTES ((size_t)32 << 10)

struct decoded_run {
    uint64_t start_bit, end_bit;
    size_t at, bytes;     /* in its segment's `out` */
    size_t history_bytes; /* right before `at`: what it took to have come before it */
    uint32_t crc;
    bool ends_stream;
};

struct segment_history {
    size_t bytes; /* the last so many of `data` */
    uint8_t data[SEGMENT_HISTORY_BYTES];
};

struct segment {
    uint64_t start,
        end; /* its first run starts in here, and its last ends at or soon after `end` */
    uint8_t *out;
    size_t out_bytes; /* allocated */
    struct decoded_run *runs;
    size_t run_count, run_cap;

    /* For deflate, whose blocks copy from those before them. */
    bool unresolved; /* the first run waits for `before` */
    bool has_after;
    struct segment_history before, after;
};

/* Makes `out` at least this large, unless that passes the limit or memory runs out. */
bool segment_reserve(struct segment *segment, size_t bytes);
bool segment_add(struct segment *segment, const struct decoded_run *run);
void segment_history_append(struct segment_history *history, const uint8_t *data, size_t bytes);

struct lookahead_codec {
    size_t worker_bytes;           /* of a worker's state, which starts zeroed */
    void (*release)(void *worker); /* may be NULL */
    /* `in` is a shared view from the segment's start. It may end before the input does. */
    void (*decode)(void *worker, struct segment *segment, struct byte_stream *in);
    /* For an unresolved segment, once `before` is set. The first sets `after` and is quick, since
     * the next segment waits for it. The second completes the first run. */
    void (*link)(struct segment *segment);
    void (*resolve)(struct segment *segment);
};

struct lookahead;

/* From here on `below` is read only through *reader_in, a shared view. Close the lookahead, which
 * owns that, before `below`. No thread starts until some output has been taken. */
int lookahead_open(const struct lookahead_codec *codec, struct byte_stream *below,
                   struct lookahead **out, struct byte_stream **reader_in, struct error *err);
void lookahead_close(struct lookahead *ahead);

/* Where the reader stands: at the start of a block, and with its view at or just past that byte. */
struct lookahead_place {
    uint64_t bit;
    uint64_t decoded_bytes;     /* so far */
    const uint8_t *decoded_end; /* which has `history_bytes` before it */
    size_t history_bytes;
    size_t block_bytes; /* of the last block's input, if blocks may be larger than segments */
};

/* Sets *run to the run that starts there, or to NULL. It and *data last until the next call. */
int lookahead_take(struct lookahead *ahead, const struct lookahead_place *place,
                   const struct decoded_run **run, const uint8_t **data, struct error *err);
