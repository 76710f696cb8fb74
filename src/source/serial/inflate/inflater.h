/* Deflate and Deflate64, without I/O. No library can do what decoding in parallel takes: start at
 * any bit, stop after each block, and copy from a history that is not known yet. */
#pragma once

#include "source/serial/inflate/bit_reader.h"
#include "source/serial/inflate/huffman_table.h"

enum {
    INFLATE_HISTORY_BYTES = 32 << 10,
    INFLATE64_HISTORY_BYTES = 64 << 10,
    /* With this much input a run always gets on. */
    INFLATE_STEP_BYTES = 1024,
};

/* It is at the start of a block once inflater_restart has been called. */
struct inflater {
    bool deflate64, in_block, is_last, is_stored;
    /* What has been decoded and had no room. `length` is also what is left of a stored block. */
    uint8_t literals[2], literal_count;
    uint32_t length, distance;
    struct huffman_tables tables;
};

/* A run advances `in.at` and `at`. It may scribble between `at` and `room`. */
struct inflation {
    struct bit_reader in;
    void *out;       /* the history, and then the output */
    size_t at, room; /* in symbols */
    bool wide; /* symbols have 16 bits, so that the history can hold other things than bytes */
};

enum inflate_result {
    INFLATE_NEEDS_INPUT,
    INFLATE_NEEDS_ROOM,
    INFLATE_BLOCK_END,
    INFLATE_END, /* of the last block */
    INFLATE_CORRUPT,
};

void inflater_restart(struct inflater *inflater, bool deflate64);
enum inflate_result inflater_run(struct inflater *inflater, struct inflation *io);
