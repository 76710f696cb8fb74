/* What gzip's reader and its workers share. */
#pragma once

#include "source/serial/ahead/lookahead.h"
#include "source/serial/inflate/inflater.h"

/* A place in a shared view: so many bits past its next byte. */
struct gzip_cursor {
    struct byte_stream *in;
    unsigned bit;
};

struct gzip_trailer {
    uint32_t crc, bytes;
};

/* All of these give ERR_DAMAGED where the input is wrong or ends. */
int gzip_skip_header(struct gzip_cursor *at, struct error *err);
int gzip_read_trailer(struct gzip_cursor *at, struct gzip_trailer *out, struct error *err);
/* Runs until a block ends or the room does. If the input ends first, the result is
 * INFLATE_NEEDS_INPUT, which is the caller's to word, as INFLATE_CORRUPT is. */
int gzip_inflate(struct gzip_cursor *at, struct inflater *inflater, struct inflation *io,
                 enum inflate_result *result, struct error *err);
/* For the start of a block, as block_finder_name. */
int gzip_name_block(const struct gzip_cursor *at, uint64_t *bit, bool *findable, struct error *err);
void gzip_seek(struct gzip_cursor *at, uint64_t bit);

extern const struct lookahead_codec gzip_lookahead;
