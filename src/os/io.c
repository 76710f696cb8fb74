#include "os/io.h"

#include "base/cursor.h"
#include "base/text.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* macOS refuses a transfer of 2 GiB or more. */
#define LARGEST_TRANSFER_BYTES ((size_t)1 << 30)

/* `offset` is NULL for the descriptor's own position. */
static ssize_t read_fully(int fd, uint8_t *data, size_t bytes, const uint64_t *offset)
{
    size_t done = 0;
    while (done < bytes) {
        size_t want = MIN_OF(bytes - done, LARGEST_TRANSFER_BYTES);
        ssize_t got = offset ? pread(fd, data + done, want, (off_t)(*offset + done))
                             : read(fd, data + done, want);
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

static int write_fully(int fd, const uint8_t *data, size_t bytes, const uint64_t *offset)
{
    size_t done = 0;
    while (done < bytes) {
        size_t want = MIN_OF(bytes - done, LARGEST_TRANSFER_BYTES);
        ssize_t put = offset ? pwrite(fd, data + done, want, (off_t)(*offset + done))
                             : write(fd, data + done, want);
        if (put == 0)
            errno = ENOSPC;
        if (put > 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}

ssize_t io_read(int fd, void *data, size_t bytes)
{
    return read_fully(fd, data, bytes, NULL);
}

ssize_t io_pread(int fd, void *data, size_t bytes, uint64_t offset)
{
    return read_fully(fd, data, bytes, &offset);
}

int io_write(int fd, const void *data, size_t bytes)
{
    return write_fully(fd, data, bytes, NULL);
}

int io_pwrite(int fd, const void *data, size_t bytes, uint64_t offset)
{
    return write_fully(fd, data, bytes, &offset);
}

int io_open_at(int dir_fd, const char *path, int flags)
{
    int step_fd = -1;
    while (strlen(path) >= PATH_MAX) {
        char step[PATH_MAX];
        memcpy(step, path, PATH_MAX - 1);
        step[PATH_MAX - 1] = '\0';
        char *slash = strrchr(step, '/');
        if (!slash)
            break; /* openat will say that the name is too long */
        *slash = '\0';
        path += slash + 1 - step;
        dir_fd = openat(dir_fd, step, PLATFORM_O_SEARCH | O_CLOEXEC);
        io_close(&step_fd);
        step_fd = dir_fd;
        if (dir_fd < 0)
            return -1;
    }
    int fd = openat(dir_fd, path, flags | O_CLOEXEC);
    io_close(&step_fd);
    return fd;
}

void io_close(int *fd)
{
    int sys = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = sys;
}

bool io_is_same_file(const char *path, const struct stat *other)
{
    struct stat st;
    return !stat(path, &st) && st.st_dev == other->st_dev && st.st_ino == other->st_ino;
}

int io_read_all(int fd, const char *name, size_t limit_bytes, struct buf *out, struct error *err)
{
    size_t start = out->len;
    for (size_t step = 4096;; step = MIN_OF(2 * step, (size_t)1 << 20)) {
        uint8_t *space = buf_reserve(out, step);
        if (!space)
            return error_set(err, ERR_NOMEM, "cannot read %s", name);
        ssize_t got = io_read(fd, space, step);
        if (got < 0)
            return error_sys(err, errno, "cannot read %s", name);
        out->len += (size_t)got;
        if (out->len - start > limit_bytes)
            return error_set(err, ERR_REFUSED, "cannot read %s: it is over the limit of %s", name,
                             text_size(limit_bytes).text);
        if ((size_t)got < step)
            return 0;
    }
}

int io_read_file(int dir_fd, const char *path, size_t limit_bytes, struct buf *out,
                 struct error *err)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, errno, "cannot open %s", path);
    int rc = io_read_all(fd, path, limit_bytes, out, err);
    io_close(&fd);
    return rc;
}

bool io_read_text(char *out, size_t bytes, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : io_read(fd, out, bytes - 1);
    io_close(&fd);
    out[MAX_OF(got, 0)] = '\0';
    return got > 0;
}

static int write_new_file(const char *path, int (*fill)(int fd, const void *context),
                          const void *context, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -1;
    if (fill(fd, context) || (fsync(fd) && errno != EINVAL)) {
        io_close(&fd);
        return -1;
    }
    return close(fd);
}

int io_replace_file_by(const char *path, int (*fill)(int fd, const void *context),
                       const void *context, mode_t mode, struct error *err)
{
    char *temp = text_format("%s.%016" PRIx64 ".tmp", path, platform_random());
    if (!temp)
        return error_set(err, ERR_NOMEM, "cannot write %s", path);
    int rc = 0;
    if (write_new_file(temp, fill, context, mode) || rename(temp, path)) {
        rc = error_sys(err, errno, "cannot write %s", path);
        unlink(temp);
    }
    free(temp);
    return rc;
}

static int fill_with_bytes(int fd, const void *context)
{
    const struct cursor *contents = context;
    return io_write(fd, contents->at, contents->left);
}

int io_replace_file(const char *path, const void *data, size_t bytes, mode_t mode,
                    struct error *err)
{
    struct cursor contents = cursor_over(data, bytes);
    return io_replace_file_by(path, fill_with_bytes, &contents, mode, err);
}

/* An existing folder may answer mkdir with EACCES or EROFS, so look before blaming it. */
static int make_one_dir(const char *path, mode_t mode)
{
    if (!mkdir(path, mode))
        return 0;
    int sys = errno;
    struct stat st;
    if (stat(path, &st))
        return sys;
    return S_ISDIR(st.st_mode) ? 0 : ENOTDIR;
}

int io_make_dirs(const char *path, mode_t mode, struct error *err)
{
    int sys = make_one_dir(path, mode);
    if (sys != ENOENT || !*path)
        return sys ? error_sys(err, sys, "cannot make the folder %s", path) : 0;

    char *prefix = strdup(path);
    if (!prefix)
        return error_set(err, ERR_NOMEM, "cannot make the folder %s", path);
    for (char *slash = prefix; slash;) {
        slash = strchr(slash + 1, '/');
        if (slash)
            *slash = '\0';
        sys = make_one_dir(prefix, mode);
        if (sys)
            break;
        if (slash)
            *slash = '/';
    }
    int rc = sys ? error_sys(err, sys, "cannot make the folder %s", prefix) : 0;
    free(prefix);
    return rc;
}
