/* Preloaded into hpcstage, to make happen what a test cannot arrange from outside.
 *
 *     SHIM_LUSTRE=DIR      what lies in DIR claims to be on Lustre
 *     SHIM_NO_FLOCK=1      flock is refused, as on Lustre without the flock option
 *     SHIM_NO_FLUSH=1      syncfs fails; else it succeeds without a wait for the whole disk
 *     SHIM_BEEGFS=1        a rename onto a folder fails with EEXIST, even if that is empty
 *     SHIM_HASTE=N         the monotonic clock runs N times as fast, and sleeps with it
 *     SHIM_SIGNAL=N        raises signal N before one step, a close or a change to a folder:
 *     SHIM_STEP=N          the Nth step,
 *     SHIM_NAME=TEXT       or the first folder to be made whose name holds TEXT */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define LUSTRE_MAGIC 0x0bd00bd0
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static void step(const char *folder)
{
    static atomic_long steps;
    static atomic_flag raised = ATOMIC_FLAG_INIT;
    const char *name = getenv("SHIM_NAME");
    if ((++steps == setting("SHIM_STEP") || (name && folder && strstr(folder, name))) &&
        !atomic_flag_test_and_set(&raised))
        (void)raise((int)setting("SHIM_SIGNAL"));
}

int mkdir(const char *path, mode_t mode)
{
    step(NULL);
    return REAL(mkdir)(path, mode);
}

int mkdirat(int dir_fd, const char *path, mode_t mode)
{
    step(path);
    return REAL(mkdirat)(dir_fd, path, mode);
}

static bool is_refused(int to_fd, const char *to)
{
    struct stat st;
    if (!setting("SHIM_BEEGFS") || fstatat(to_fd, to, &st, AT_SYMLINK_NOFOLLOW) ||
        !S_ISDIR(st.st_mode))
        return false;
    errno = EEXIST;
    return true;
}

int rename(const char *from, const char *to)
{
    step(NULL);
    return is_refused(AT_FDCWD, to) ? -1 : REAL(rename)(from, to);
}

int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    step(NULL);
    return is_refused(to_fd, to) ? -1 : REAL(renameat)(from_fd, from, to_fd, to);
}

int unlinkat(int dir_fd, const char *path, int flags)
{
    step(NULL);
    return REAL(unlinkat)(dir_fd, path, flags);
}

int close(int fd)
{
    step(NULL);
    return REAL(close)(fd);
}

static struct timespec scaled(struct timespec time, long times, long over)
{
    const long long second_ns = 1000000000;
    long long ns = (time.tv_sec * second_ns + time.tv_nsec) * times / over;
    return (struct timespec){ns / second_ns, ns % second_ns};
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int rc = REAL(clock_gettime)(clock, now);
    if (!rc && clock == CLOCK_MONOTONIC && setting("SHIM_HASTE"))
        *now = scaled(*now, setting("SHIM_HASTE"), 1);
    return rc;
}

int nanosleep(const struct timespec *wanted, struct timespec *left)
{
    long haste = setting("SHIM_HASTE");
    struct timespec time = haste ? scaled(*wanted, 1, haste) : *wanted;
    return REAL(nanosleep)(&time, left);
}

int flock(int fd, int operation)
{
    if (!setting("SHIM_NO_FLOCK"))
        return REAL(flock)(fd, operation);
    errno = ENOSYS;
    return -1;
}

int syncfs(int fd)
{
    (void)fd;
    errno = EIO;
    return setting("SHIM_NO_FLUSH") ? -1 : 0;
}

/* What stands in for syncfs on other systems. */
static bool synced;

void sync(void)
{
    synced = true;
}

int fsync(int fd)
{
    return synced ? syncfs(fd) : REAL(fsync)(fd);
}

int fstatfs(int fd, struct statfs *fs)
{
    const char *lustre = getenv("SHIM_LUSTRE");
    char link[64], path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int rc = REAL(fstatfs)(fd, fs);
    if (!rc && lustre && readlink(link, path, sizeof path - 1) > 0 &&
        !strncmp(path, lustre, strlen(lustre)))
        fs->f_type = LUSTRE_MAGIC;
    return rc;
}
