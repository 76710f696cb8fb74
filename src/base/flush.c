#include "base/flush.h"

#include "base/io.h"
#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int flush_file_system(const char *dir, struct error *err)
{
#ifdef PLATFORM_LINUX
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool failed = fd < 0 || (syncfs(fd) && errno != ENOSYS);
    int rc = failed ? error_sys(err, errno, "cannot flush %s", dir) : 0;
    io_close(&fd);
    return rc;
#else
    (void)dir, (void)err;
    return 0;
#endif
}
