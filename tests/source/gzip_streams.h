/* For the tests and the fuzzer: running a decoder over memory, and zlib as the judge of gzip. */
#pragma once

#include "source/serial/byte_stream.h"

struct decoding_setup {
    int (*decode)(struct byte_stream **in, struct error *err);
    int jobs;
    size_t segment_bytes;
    bool as_pipe; /* which gives its bytes in uneven pieces */
};

struct decoded {
    struct buf out;
    size_t bytes_from_workers;
    struct error err; /* its code is 0 after a success */
};

/* Stops with ERR_REFUSED after DECODED_LIMIT_BYTES. Free `out`. */
#define DECODED_LIMIT_BYTES ((size_t)64 << 20)
struct decoded decode_memory(const struct decoding_setup *setup, const uint8_t *data, size_t bytes);

/* Appends one member. It flushes in the given way after every `flush_bytes`. */
struct gzip_recipe {
    int level, memory_level, strategy, flush;
    size_t flush_bytes;
};
void gzip_append(struct buf *out, const struct gzip_recipe *recipe, const uint8_t *data,
                 size_t bytes);

/* Whether we give what zlib gives, or else both find damage. */
bool gzip_agrees_with_zlib(const struct decoding_setup *setup, const uint8_t *data, size_t bytes);
