/* The bytes of an archive, read at any offset by any thread: a file, parts end to end,
 * or memory. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/uio.h>

struct input_part {
    const char *path;
    uint64_t start, bytes;
    uint64_t lead_bytes; /* of the file, which come before those and do not count */
};

/* It borrows all that it points to. */
struct input {
    const char *name; /* for messages */
    uint64_t bytes;
    int fd;                         /* unless there are parts */
    const struct input_part *parts; /* opened for each read, since there may be thousands */
    size_t part_count;
    const uint8_t *memory; /* in place of both */
    /* In place of all three. It is only asked for ranges within `bytes`. */
    int (*read)(void *context, uint64_t offset, void *data, size_t bytes, struct error *err);
    void *context;
};

/* The input for an open regular file. */
int input_from_fd(int fd, const char *name, struct input *out, struct error *err);

/* Reads exactly `bytes`. A range past the end is ERR_DAMAGED. */
int input_read(const struct input *input, uint64_t offset, void *data, size_t bytes,
               struct error *err);
/* The same into several buffers, with one system call where that is possible. */
int input_read_scattered(const struct input *input, uint64_t offset, const struct iovec *slices,
                         int count, struct error *err);
