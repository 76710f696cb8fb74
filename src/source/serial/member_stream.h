/* A source whose members can only be read one after another: a compressed tar, a 7z, a pipe, or
 * anything with inner archives. One thread uses it at a time, though not always the same one. */
#ifndef HPC_MEMBER_STREAM_H
#define HPC_MEMBER_STREAM_H

#include "source/indexed/catalog.h"
#include "source/serial/byte_stream.h"

struct stream;

struct stream_methods {
    /* Skips what is left of the last member. At the end, by when every checksum has been checked,
     * it sets `path` to NULL. The strings last until the next call. */
    int (*next)(struct stream *stream, struct member *member, struct error *err);
    /* Reads exactly `bytes` of the current file. */
    int (*read)(struct stream *stream, uint8_t *data, size_t bytes, struct error *err);
    void (*release)(struct stream *stream);
};

/* Each kind starts with this. */
struct stream {
    const struct stream_methods *methods;
};

/* Each of these owns its flow or stream argument from the call on, and borrows the others.
 * Close the stream after a failure too. */
int stream_open_tar(struct flow *flow, struct stream **out, struct error *err);
int stream_open_7z(const struct context *context, const struct input *input, struct stream **out,
                   struct error *err);
/* The zip member whose local header starts the flow, ready to read. */
int stream_open_zip_member(struct flow *flow, struct stream **out, struct error *err);
/* The wanted members of a finished roster. */
int stream_open_catalog(struct catalog *catalog, const struct roster *roster, struct stream **out,
                        struct error *err);
/* `outer`, with each member named like an archive replaced by a folder of its contents. */
int stream_open_nested(const struct context *context, struct stream *outer, struct stream **out,
                       struct error *err);
void stream_close(struct stream *stream);

#endif
