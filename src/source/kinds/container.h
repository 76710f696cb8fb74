/* Opens an archive of whatever kind its content shows, as a catalog or else as a stream. */
#pragma once

#include "source/kinds/source_format.h"

/* Zero-initialise it, and close it after a failure too. It must not move while it is open. */
struct container {
    const struct source_format *format;
    struct catalog *catalog;
    struct member_stream *stream;
    struct input spool; /* a temporary copy, where a format that seeks came as a byte stream */
};

/* Leaves `format` NULL if the input is no archive. That is an error if one is `expected`, unless
 * it is a checkpoint that is named like one. */
int container_open(const struct read_settings *settings, const struct input *input, bool expected,
                   struct container *out, struct error *err);
/* Owns the byte stream from the call on. It must hold an archive. */
int container_open_bytes(struct byte_stream *in, struct container *out, struct error *err);
/* Reads a pack without its index, as far as its frames are sound. */
int container_open_ruin(const struct read_settings *settings, const struct input *input,
                        struct container *out, struct error *err);
void container_close(struct container *container);

/* The wanted members of a finished table. */
int member_stream_catalog(struct catalog *catalog, const struct member_table *table,
                          struct member_stream **out, struct error *err);
/* `outer`, which it owns from the call on, with each member named like an archive replaced by a
 * folder of its contents. */
int member_stream_nested(const struct read_settings *settings, struct member_stream *outer,
                         struct member_stream **out, struct error *err);

/* A file without a name, in $TMPDIR. */
int spool_create(const char *purpose, int *fd, struct error *err);
int spool_write(int fd, const char *purpose, const void *data, size_t bytes, struct error *err);
