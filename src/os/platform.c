#include "os/platform.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef PLATFORM_LINUX
#include <sys/syscall.h>
#endif
#ifdef __APPLE__
#include <limits.h>
#include <mach-o/dyld.h>
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

struct timespec platform_mtime(const struct stat *st)
{
    return st->st_mtim;
}

struct timespec platform_ctime(const struct stat *st)
{
    return st->st_ctim;
}

uint64_t platform_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t platform_now_ms(void)
{
    return platform_now_ns() / 1000000;
}

void platform_sleep_ms(long duration_ms)
{
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000};
    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}

uint64_t platform_env_number(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    uint64_t number;
    return text && text_parse_number(text, &number) ? number : otherwise;
}

uint64_t platform_random(void)
{
    /* The clock and the process keep values apart even where /dev/urandom cannot be read. */
    uint64_t seed[5] = {platform_now_ns(), (uint64_t)getpid(), (uint64_t)(uintptr_t)&seed};
    io_read_text((char *)&seed[3], 2 * sizeof *seed, "/dev/urandom");
    return hash64(seed, sizeof seed);
}

mode_t platform_umask(void)
{
#ifdef PLATFORM_LINUX
    char status[512];
    io_read_text(status, sizeof status, "/proc/self/status");
    const char *line = strstr(status, "\nUmask:"); /* since Linux 4.7 */
    if (line)
        return (mode_t)strtoul(line + strlen("\nUmask:"), NULL, 8);
#endif
    /* Setting it is the only other way to read it. For the sake of a file that another thread
     * creates meanwhile, set it to what it was last time, and at first to the most private. */
    static mode_t last = 077;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `last` */
    pthread_mutex_lock(&lock);
    mode_t mask = last = umask(last);
    umask(mask);
    pthread_mutex_unlock(&lock);
    return mask;
}

int platform_pipe(int fds[2])
{
#ifdef PLATFORM_LINUX
    return pipe2(fds, O_CLOEXEC);
#else
    if (pipe(fds))
        return -1;
    fcntl(fds[0], F_SETFD, FD_CLOEXEC);
    fcntl(fds[1], F_SETFD, FD_CLOEXEC);
    return 0;
#endif
}

void platform_widen_pipe(int fd)
{
#ifdef PLATFORM_LINUX
    (void)fcntl(fd, F_SETPIPE_SZ, 1 << 20);
#else
    (void)fd;
#endif
}

int platform_rename_new(int from_dir, const char *from, int to_dir, const char *to)
{
#if defined(PLATFORM_LINUX) && defined(SYS_renameat2)
    enum {
        NO_REPLACE = 1
    };
    if (!syscall(SYS_renameat2, from_dir, from, to_dir, to, NO_REPLACE))
        return 0;
    /* Old container filters answer unknown calls with EPERM. */
    if (errno != ENOSYS && errno != EINVAL && errno != EOPNOTSUPP && errno != EPERM)
        return -1;
#endif
    if (!linkat(from_dir, from, to_dir, to, 0)) {
        unlinkat(from_dir, from, 0);
        return 0;
    }
    if (errno == EEXIST)
        return -1;
    struct stat st;
    if (!fstatat(to_dir, to, &st, AT_SYMLINK_NOFOLLOW))
        errno = EEXIST;
    return errno == ENOENT ? renameat(from_dir, from, to_dir, to) : -1;
}

void platform_start_writeback(int fd, uint64_t offset, size_t bytes)
{
#ifdef PLATFORM_LINUX
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t start = (offset + page - 1) / page * page, end = (offset + bytes) / page * page;
    if (start < end)
        sync_file_range(fd, (off_t)start, (off_t)(end - start), SYNC_FILE_RANGE_WRITE);
#else
    (void)fd, (void)offset, (void)bytes;
#endif
}

int platform_check_writeback(int fd)
{
#ifdef PLATFORM_LINUX
    if (!sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE))
        return 0;
    if (errno != ENOSYS)
        return -1;
#endif
    return fsync(fd);
}

bool platform_has_writer(int fd)
{
#ifdef PLATFORM_LINUX
    /* A read lease is refused while there is a writer. One that comes while we hold it would send
     * SIGIO, which kills. NFS refuses leases for reasons of its own. */
    if (fcntl(fd, F_SETSIG, SIGURG))
        return false;
    if (!fcntl(fd, F_SETLEASE, F_RDLCK)) {
        (void)fcntl(fd, F_SETLEASE, F_UNLCK);
        return false;
    }
    struct fs_info fs;
    return errno == EAGAIN && !platform_fs_info(fd, &fs) &&
           (fs.kind == FS_DISK || fs.kind == FS_MEMORY);
#else
    (void)fd;
    return false;
#endif
}

char *platform_self_path(void)
{
#ifdef __APPLE__
    char path[PATH_MAX];
    uint32_t size = sizeof path;
    return _NSGetExecutablePath(path, &size) ? NULL : realpath(path, NULL);
#else
    return realpath("/proc/self/exe", NULL);
#endif
}
