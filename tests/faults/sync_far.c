/* Makes an agent that the injector can reach, and whose connection breaks after CUT_READS or
 * CUT_WRITES bytes. */
#include "os/io.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

ssize_t __real_io_read(int fd, void *data, size_t bytes);
ssize_t __wrap_io_read(int fd, void *data, size_t bytes);
int __real_io_write(int fd, const void *data, size_t bytes);
int __wrap_io_write(int fd, const void *data, size_t bytes);

/* How many of `bytes` get through. The agent reads, and writes, on one thread at a time. */
static size_t allowance(const char *variable, size_t *moved, size_t bytes)
{
    const char *limit = getenv(variable);
    if (limit)
        bytes = MIN_OF(bytes, strtoul(limit, NULL, 10) - *moved);
    *moved += bytes;
    return bytes;
}

ssize_t __wrap_io_read(int fd, void *data, size_t bytes)
{
    static size_t moved;
    size_t allowed = fd == STDIN_FILENO ? allowance("CUT_READS", &moved, bytes) : bytes;
    ssize_t got = __real_io_read(fd, data, allowed);
    if (allowed < bytes)
        shutdown(fd, SHUT_RDWR);
    return got;
}

int __wrap_io_write(int fd, const void *data, size_t bytes)
{
    static size_t moved;
    size_t allowed = fd == STDOUT_FILENO ? allowance("CUT_WRITES", &moved, bytes) : bytes;
    int rc = __real_io_write(fd, data, allowed);
    if (allowed < bytes)
        shutdown(fd, SHUT_RDWR);
    return rc;
}
