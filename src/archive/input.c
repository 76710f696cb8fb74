#include "archive/input.h"

#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int input_from_fd(int fd, const char *name, struct input *out, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st))
        return error_sys(err, errno, "cannot read %s", name);
    if (!S_ISREG(st.st_mode))
        return error_set(err, ERR_UNSUPPORTED, "%s is not a regular file", name);
    *out = (struct input){.name = name, .bytes = (uint64_t)st.st_size, .fd = fd};
    return 0;
}

static int read_file(int fd, const char *name, uint64_t offset, void *data, size_t bytes,
                     struct error *err)
{
    ssize_t got = io_pread(fd, data, bytes, offset);
    if (got < 0)
        return error_sys(err, errno, "cannot read %s", name);
    if ((size_t)got < bytes)
        return error_set(err, ERR_CONFLICT, "%s shrank while it was being read", name);
    return 0;
}

/* The last part that starts at or before `offset`, which passes over empty ones. */
static const struct input_part *part_at(const struct input *input, uint64_t offset)
{
    size_t low = 0, high = input->part_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (input->parts[middle].start <= offset)
            low = middle;
        else
            high = middle;
    }
    return &input->parts[low];
}

static int read_parts(const struct input *input, uint64_t offset, uint8_t *data, size_t bytes,
                      struct error *err)
{
    while (bytes) {
        const struct input_part *part = part_at(input, offset);
        size_t share = MIN_OF(bytes, part->start + part->bytes - offset);
        int fd = open(part->path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_sys(err, errno, "cannot open %s", part->path);
        int rc =
            read_file(fd, part->path, offset - part->start + part->lead_bytes, data, share, err);
        io_close(&fd);
        if (rc)
            return rc;
        offset += share;
        data += share;
        bytes -= share;
    }
    return 0;
}

int input_read(const struct input *input, uint64_t offset, void *data, size_t bytes,
               struct error *err)
{
    /* Subtract, because offset + bytes could wrap. */
    if (bytes > input->bytes || offset > input->bytes - bytes)
        return error_set(err, ERR_DAMAGED, "%s is cut short", input->name);
    if (input->read)
        return input->read(input->context, offset, data, bytes, err);
    if (input->memory) {
        memcpy(data, input->memory + offset, bytes);
        return 0;
    }
    if (input->part_count)
        return read_parts(input, offset, data, bytes, err);
    return read_file(input->fd, input->name, offset, data, bytes, err);
}

int input_read_scattered(const struct input *input, uint64_t offset, const struct iovec *slices,
                         int count, struct error *err)
{
    /* Whatever this call leaves undone, failure included, falls to the loop, which can word it. */
    ssize_t got = input->part_count || input->memory || input->read
                      ? 0
                      : preadv(input->fd, slices, count, (off_t)offset);
    size_t done = got > 0 ? (size_t)got : 0;

    for (int i = 0; i < count; i++) {
        size_t bytes = slices[i].iov_len;
        if (done < bytes) {
            int rc = input_read(input, offset, slices[i].iov_base, bytes, err);
            if (rc)
                return rc;
        }
        done -= MIN_OF(done, bytes);
        offset += bytes;
    }
    return 0;
}
