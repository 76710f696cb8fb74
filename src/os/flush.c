#include "os/flush.h"

#include "os/io.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int flush_all(int fd)
{
#ifdef PLATFORM_LINUX
    int rc = syncfs(fd);
    if (!rc || errno != ENOSYS)
        return rc;
#endif
    sync(); /* every file system, and without a word on errors */
    return fsync(fd);
}

int flush_file_system(const char *dir, struct error *err)
{
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = fd < 0 || flush_all(fd) ? error_sys(err, errno, "cannot flush %s", dir) : 0;
    io_close(&fd);
    return rc;
}
