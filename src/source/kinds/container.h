/* Opens an archive of whatever kind its content shows, as a catalog or else as a stream. */
#ifndef HPC_CONTAINER_H
#define HPC_CONTAINER_H

#include "source/members/sniff.h"
#include "source/serial/member_stream.h"

/* Zero-initialise it, and close it after a failure too. It must not move while it is open. */
struct container {
    enum format format;
    struct catalog *catalog;
    struct stream *stream;
    struct input spool; /* a temporary copy, where a format that seeks came as a flow */
};

/* Leaves `format` at FORMAT_NONE if the input is no archive, unless `expected`. */
int container_open(const struct context *context, const struct input *input, bool expected,
                   struct container *out, struct error *err);
/* Owns the flow from the call on. It must hold an archive. */
int container_open_flow(struct flow *flow, struct container *out, struct error *err);
/* Reads a pack without its index, as far as its frames are sound. */
int container_open_ruin(const struct context *context, const struct input *input,
                        struct container *out, struct error *err);
void container_close(struct container *container);

/* A file without a name, in $TMPDIR. */
int spool_create(const char *purpose, int *fd, struct error *err);
int spool_write(int fd, const char *purpose, const void *data, size_t bytes, struct error *err);

#endif
