/* Bytes that can only be read in order: a pipe, a decompressor's output, an inner archive. */
#pragma once

#include "archive/input.h"
#include "archive/read_settings.h"
#include "base/buf.h"

#define BYTE_STREAM_BUFFER_BYTES ((size_t)256 << 10)

struct byte_stream;

struct byte_stream_methods {
    /* Gives at least one byte, or none at the end. */
    int (*pull)(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                struct error *err);
    void (*release)(struct byte_stream *in); /* may be NULL */
    /* In place of `pull`, for a kind that has the bytes in memory. They last until the next call.
     */
    int (*lend)(struct byte_stream *in, const uint8_t **data, size_t *bytes, struct error *err);
};

/* Each kind starts with this. */
struct byte_stream {
    const struct byte_stream_methods *methods;
    const struct read_settings *settings;
    const char *name;          /* for messages */
    struct byte_stream *below; /* what a decoder reads; closed with it */
    uint8_t *buffer;
    size_t start, end;   /* of what has been pulled and not consumed */
    const uint8_t *lent; /* and what follows that, if it was lent */
    size_t lent_bytes;
    bool ended, released;
    size_t segment_bytes; /* how much a decoder on it gives each worker; 0 but in tests */

    /* What it reads, unless it is a decoder or an inner archive. */
    int fd;
    const struct input *input;
    uint64_t offset; /* in the input, of the next pull */
};

/* For the kinds: a zeroed struct of `bytes` that starts with a byte stream. */
int byte_stream_new(const struct byte_stream_methods *methods, size_t bytes,
                    const struct read_settings *settings, const char *name,
                    struct byte_stream **out, struct error *err);
/* The same for a decoder, which takes the place of *byte stream and reads from it. */
int byte_stream_stack(const struct byte_stream_methods *methods, size_t bytes,
                      struct byte_stream **in, struct error *err);
void byte_stream_close(struct byte_stream *in);

/* These borrow their arguments. */
int byte_stream_open_input(const struct read_settings *settings, const struct input *input,
                           uint64_t offset, struct byte_stream **out, struct error *err);
int byte_stream_open_pipe(const struct read_settings *settings, int fd, struct byte_stream **out,
                          struct error *err);

/* Decoders. Each takes the place of *byte stream, which the caller closes after a failure too. A
 * stream that is cut short, fails its checksum or is followed by other bytes is ERR_DAMAGED. */
int decode_gzip(struct byte_stream **in, struct error *err);
int decode_bzip2(struct byte_stream **in, struct error *err);
bool decode_bzip2_matches(const uint8_t *head, size_t bytes); /* text too may start with "BZh" */
int decode_xz(struct byte_stream **in, struct error *err);
int decode_zstd(struct byte_stream **in, struct error *err);
/* zstd that must end with a seek table. No byte is handed on before its frame has been checked. */
int decode_pack(struct byte_stream **in, struct error *err);
/* lz4, lzip or compress, through libarchive. */
int decode_libarchive(struct byte_stream **in, struct error *err);

/* For decoders: how much memory their threads may take between them. */
uint64_t byte_stream_memory_budget(void);

/* For decoders: judges bytes that follow the compressed data. A few get a warning; more could be a
 * further archive whose start is damaged. */
#define BYTE_STREAM_JUNK_LIMIT_BYTES 64
int byte_stream_judge_junk(const struct byte_stream *in, uint64_t bytes, struct error *err);
/* Passes the zeros that may pad a stream, as on tape. Then either another starts with `magic`, or
 * what is left is judged. */
int byte_stream_find_next(struct byte_stream *in, const char *magic, bool *found,
                          struct error *err);

/* Shows the next bytes: at least `least` of them, unless the byte stream ends first. */
int byte_stream_peek(struct byte_stream *in, size_t least, const uint8_t **data, size_t *bytes,
                     struct error *err);
/* What was shown stays valid until the next peek. */
void byte_stream_consume(struct byte_stream *in, size_t bytes);
/* Copies at least one byte, or none at the end. */
int byte_stream_read(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                     struct error *err);
