#include "os/node/birth_time.h"

#include <fcntl.h>
#include <sys/stat.h>

uint64_t birth_time_ns(const char *path)
{
#ifdef STATX_BTIME
    struct statx st;
    if (!statx(AT_FDCWD, path, 0, STATX_BTIME, &st) && st.stx_mask & STATX_BTIME)
        return (uint64_t)st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;
#endif
    (void)path;
    return 0;
}
