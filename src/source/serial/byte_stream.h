/* Bytes that can only be read in order: a pipe, a decompressor's output, an inner archive. */
#ifndef HPC_BYTE_STREAM_H
#define HPC_BYTE_STREAM_H

#include "archive/input.h"
#include "source/members/read_settings.h"

#define FLOW_BUFFER_BYTES ((size_t)256 << 10)

struct flow;

struct flow_methods {
    /* Gives at least one byte, or none at the end. */
    int (*pull)(struct flow *flow, uint8_t *data, size_t bytes, size_t *got, struct error *err);
    void (*release)(struct flow *flow); /* may be NULL */
};

/* Each kind starts with this. */
struct flow {
    const struct flow_methods *methods;
    const struct context *context;
    const char *name;   /* for messages */
    struct flow *below; /* what a decoder reads; closed with it */
    uint8_t *buffer;
    size_t start, end; /* of what has been pulled and not consumed */
    bool ended;
};

/* For the kinds: a zeroed struct of `bytes` that starts with a flow. */
int flow_new(const struct flow_methods *methods, size_t bytes, const struct context *context,
             const char *name, struct flow **out, struct error *err);
/* The same for a decoder, which takes the place of *flow and reads from it. */
int flow_stack(const struct flow_methods *methods, size_t bytes, struct flow **flow,
               struct error *err);
void flow_close(struct flow *flow);

/* These borrow their arguments. */
int flow_open_input(const struct context *context, const struct input *input, uint64_t offset,
                    struct flow **out, struct error *err);
int flow_open_pipe(const struct context *context, int fd, struct flow **out, struct error *err);

/* Decoders. Each takes the place of *flow, which the caller closes after a failure too. A stream
 * that is cut short, fails its checksum or is followed by other bytes is ERR_DAMAGED. */
int flow_decode_gzip(struct flow **flow, struct error *err);
int flow_decode_zstd(struct flow **flow, struct error *err);
/* zstd that must end with a seek table. No byte is handed on before its frame has been checked. */
int flow_decode_pack(struct flow **flow, struct error *err);
/* xz, bzip2, lz4, lzip or compress, through libarchive. */
int flow_decode_other(struct flow **flow, struct error *err);

/* For decoders: judges bytes that follow the compressed data. A few get a warning; more could be a
 * further archive whose start is damaged. */
#define FLOW_JUNK_LIMIT_BYTES 64
int flow_judge_junk(const struct flow *flow, uint64_t bytes, struct error *err);

/* Shows the next bytes: at least `least` of them, unless the flow ends first. */
int flow_peek(struct flow *flow, size_t least, const uint8_t **data, size_t *bytes,
              struct error *err);
/* What was shown stays valid until the next peek. */
void flow_consume(struct flow *flow, size_t bytes);

#endif
