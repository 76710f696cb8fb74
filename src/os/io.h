/* Whole reads and writes, and the files that we keep for ourselves (state, leases, records).
 * Files in a user's tree go through tree/writer.h instead. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <sys/stat.h>
#include <sys/types.h>

/* These retry short transfers and EINTR, and return -1 with errno set on failure.
 * A read returns fewer than `bytes` only at the end of the file; a write returns 0. */
ssize_t io_read(int fd, void *data, size_t bytes);
ssize_t io_pread(int fd, void *data, size_t bytes, uint64_t offset);
int io_write(int fd, const void *data, size_t bytes);
int io_pwrite(int fd, const void *data, size_t bytes, uint64_t offset);

/* openat for reading, with O_CLOEXEC, that also takes a path longer than the kernel's limit. */
int io_open_at(int dir_fd, const char *path, int flags);

/* Closes *fd unless it is negative, and sets it to -1. For descriptors that were only read. */
void io_close(int *fd);
/* Whether `path`, with its links followed, is that file or folder. */
bool io_is_same_file(const char *path, const struct stat *other);

/* Appends the rest of `fd` to `out`, refusing more than `limit_bytes`. `name` is for messages. */
int io_read_all(int fd, const char *name, size_t limit_bytes, struct buf *out, struct error *err);
/* The same for a path, relative to `dir_fd` or AT_FDCWD. If it is missing, err->sys is ENOENT. */
int io_read_file(int dir_fd, const char *path, size_t limit_bytes, struct buf *out,
                 struct error *err);
/* Fills `out` with the start of a file such as those of /proc, and a NUL. Returns false, with ""
 * there, if it is empty or cannot be read. */
bool io_read_text(char *out, size_t bytes, const char *path_format, ...) PRINTF_LIKE(3);

/* Replaces `path` in one step, through a synced temporary file beside it. */
int io_replace_file(const char *path, const void *data, size_t bytes, mode_t mode,
                    struct error *err);
/* The same, for contents that `fill` writes. It returns as io_write does. */
int io_replace_file_by(const char *path, int (*fill)(int fd, const void *context),
                       const void *context, mode_t mode, struct error *err);
/* Like mkdir -p. */
int io_make_dirs(const char *path, mode_t mode, struct error *err);
