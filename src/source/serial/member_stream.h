/* A source whose members can only be read one after another: a compressed tar, a 7z, a pipe, or
 * anything with inner archives. One thread uses it at a time, though not always the same one. */
#pragma once

#include "archive/member.h"
#include "source/serial/byte_stream.h"

struct member_stream;

struct member_stream_methods {
    /* Skips what is left of the last member. At the end, by when every checksum has been checked,
     * it sets `path` to NULL. The strings last until the next call. */
    int (*next)(struct member_stream *stream, struct member *member, struct error *err);
    /* Reads exactly `bytes` of the current file. */
    int (*read)(struct member_stream *stream, uint8_t *data, size_t bytes, struct error *err);
    void (*release)(struct member_stream *stream);
};

/* Each kind starts with this. */
struct member_stream {
    const struct member_stream_methods *methods;
};

/* These own `in` from the call on; a 7z's must be an input's. Close them after a failure too. */
int member_stream_7z(struct byte_stream *in, struct member_stream **out, struct error *err);
/* A tar needs no end blocks if it ends within `vouched_bytes`: see struct source_format. */
int member_stream_tar(struct byte_stream *in, uint64_t vouched_bytes, struct member_stream **out,
                      struct error *err);
/* The zip member whose local header starts the byte stream, ready to read. */
int member_stream_zip_member(struct byte_stream *in, struct member_stream **out, struct error *err);
void member_stream_close(struct member_stream *stream);
