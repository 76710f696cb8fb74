/* Preloaded into one of our programs, this makes the nth call of a kind go wrong.
 *
 *   FAULT_PROGRAM   how the name of the program starts; others that it starts are left alone
 *   FAULT_KIND      ENOSPC, EDQUOT   a call that changes a file system fails, close included
 *                   EIO              the same, or a call that reads one
 *                   short            a read or a write moves half of what was asked
 *                   kill             SIGKILL comes just before a change
 *                   memory           an allocation fails
 *   FAULT_AT        n, from 1
 *   FAULT_NOTE      a file that gets the call's name, if there was an nth
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    CHANGES = 1,
    READS = 2,
    MOVES_BYTES = 4,
    ALLOCATES = 8
};

static struct {
    unsigned calls; /* the kinds that count */
    int sys;        /* 0 for a short transfer, -1 for a kill */
    atomic_long left;
    const char *note;
} fault;

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) static void arm(void)
{
    static const struct {
        const char *name;
        unsigned calls;
        int sys;
    } kinds[] = {
        {"ENOSPC", CHANGES, ENOSPC}, {"EDQUOT", CHANGES, EDQUOT}, {"EIO", CHANGES | READS, EIO},
        {"short", MOVES_BYTES, 0},   {"kill", CHANGES, -1},       {"memory", ALLOCATES, ENOMEM},
    };
    const char *program = getenv("FAULT_PROGRAM"), *kind = getenv("FAULT_KIND");
    const char *at = getenv("FAULT_AT");
    fault.note = getenv("FAULT_NOTE");
    if (!program || !kind || !at || !fault.note ||
        strncmp(program_invocation_short_name, program, strlen(program)))
        return;
    fault.left = strtol(at, NULL, 10);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (!strcmp(kind, kinds[i].name)) {
            fault.sys = kinds[i].sys;
            fault.calls = kinds[i].calls;
        }
    }
}

/* Whether this is the call to spoil. If so, errno is set. */
static bool strikes(unsigned kind, const char *name)
{
    if (!(fault.calls & kind) || --fault.left != 0)
        return false;
    int fd = REAL(open)(fault.note, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || REAL(write)(fd, name, strlen(name)) < 0 || REAL(close)(fd))
        abort();
    if (fault.sys < 0)
        raise(SIGKILL);
    errno = fault.sys;
    return true;
}

/* Pipes, sockets, the standard streams and /proc are not a file system's to fail. */
static bool is_file(int fd)
{
    struct stat st;
    struct statfs fs;
    return fd > 2 && !REAL(fstat)(fd, &st) && S_ISREG(st.st_mode) && !fstatfs(fd, &fs) &&
           fs.f_type != PROC_SUPER_MAGIC;
}

static unsigned unless_proc(unsigned kind, const char *path)
{
    return strncmp(path, "/proc", strlen("/proc")) ? kind : 0;
}

#define INTERPOSE(kind, name, parameters, ...)                      \
    int name parameters                                             \
    {                                                               \
        return strikes(kind, #name) ? -1 : REAL(name)(__VA_ARGS__); \
    }

/* clang-format off */
INTERPOSE(CHANGES, mkdir, (const char *path, mode_t mode), path, mode)
INTERPOSE(CHANGES, mkdirat, (int dir, const char *path, mode_t mode), dir, path, mode)
INTERPOSE(CHANGES, rename, (const char *from, const char *to), from, to)
INTERPOSE(CHANGES, renameat, (int a, const char *from, int b, const char *to), a, from, b, to)
INTERPOSE(CHANGES, linkat, (int a, const char *from, int b, const char *to, int flags), a, from, b, to, flags)
INTERPOSE(CHANGES, symlinkat, (const char *target, int dir, const char *path), target, dir, path)
INTERPOSE(CHANGES, unlink, (const char *path), path)
INTERPOSE(CHANGES, unlinkat, (int dir, const char *path, int flags), dir, path, flags)
INTERPOSE(CHANGES, fchmod, (int fd, mode_t mode), fd, mode)
INTERPOSE(CHANGES, futimens, (int fd, const struct timespec times[2]), fd, times)
INTERPOSE(CHANGES, ftruncate, (int fd, off_t bytes), fd, bytes)
INTERPOSE(CHANGES, fsync, (int fd), fd)
INTERPOSE(READS, fstatat, (int dir, const char *path, struct stat *st, int flags), dir, path, st, flags)
INTERPOSE(CHANGES, rmdir, (const char *path), path)
INTERPOSE(CHANGES, fchmodat, (int dir, const char *path, mode_t mode, int flags), dir, path, mode, flags)
INTERPOSE(CHANGES, utimensat, (int dir, const char *path, const struct timespec times[2], int flags), dir, path, times, flags)
INTERPOSE(CHANGES, syncfs, (int fd), fd)
INTERPOSE(READS, flock, (int fd, int operation), fd, operation)
INTERPOSE(unless_proc(READS, path), stat, (const char *path, struct stat *st), path, st)
INTERPOSE(READS, lstat, (const char *path, struct stat *st), path, st)
INTERPOSE(READS, fstat, (int fd, struct stat *st), fd, st)
/* clang-format on */

ssize_t readlinkat(int dir, const char *path, char *target, size_t bytes)
{
    return strikes(READS, "readlinkat") ? -1 : REAL(readlinkat)(dir, path, target, bytes);
}

char *realpath(const char *path, char *out)
{
    return strikes(READS, "realpath") ? NULL : REAL(realpath)(path, out);
}

DIR *opendir(const char *path)
{
    return strikes(unless_proc(READS, path), "opendir") ? NULL : REAL(opendir)(path);
}

DIR *fdopendir(int fd)
{
    return strikes(READS, "fdopendir") ? NULL : REAL(fdopendir)(fd);
}

/* renameat2 has no wrapper in an old C library. */
long syscall(long number, ...)
{
    long words[6];
    va_list args;
    va_start(args, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(args, long);
    va_end(args);
    if (number == SYS_renameat2 && strikes(CHANGES, "renameat2"))
        return -1;
    return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

struct dirent *readdir(DIR *dir)
{
    return strikes(READS, "readdir") ? NULL : REAL(readdir)(dir);
}

static int open_or_fail(int dir, const char *path, int flags, va_list args)
{
    mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
    return strikes(unless_proc(flags & O_CREAT ? CHANGES : READS, path), "open")
               ? -1
               : REAL(openat)(dir, path, flags, mode);
}

int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    int fd = open_or_fail(AT_FDCWD, path, flags, args);
    va_end(args);
    return fd;
}

int openat(int dir, const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    int fd = open_or_fail(dir, path, flags, args);
    va_end(args);
    return fd;
}

/* As on a network file system: the descriptor is gone, and so is some of what was written. */
int close(int fd)
{
    struct stat st;
    bool written = fault.calls & CHANGES && is_file(fd) &&
                   (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY && !REAL(fstat)(fd, &st) &&
                   st.st_size;
    if (!written || !strikes(CHANGES, "close"))
        return REAL(close)(fd);
    if (REAL(ftruncate)(fd, st.st_size / 2) || REAL(close)(fd))
        abort();
    errno = fault.sys;
    return -1;
}

/* Returns false if the transfer is to fail, and may shorten it. */
static bool may_move(unsigned kind, const char *name, int fd, size_t *bytes)
{
    if (!fault.calls || !is_file(fd) || !strikes(kind | MOVES_BYTES, name))
        return true;
    *bytes -= *bytes / 2;
    return !fault.sys;
}

ssize_t read(int fd, void *data, size_t bytes)
{
    return may_move(READS, "read", fd, &bytes) ? REAL(read)(fd, data, bytes) : -1;
}

ssize_t pread(int fd, void *data, size_t bytes, off_t offset)
{
    return may_move(READS, "pread", fd, &bytes) ? REAL(pread)(fd, data, bytes, offset) : -1;
}

ssize_t readv(int fd, const struct iovec *slices, int count)
{
    struct iovec first = *slices;
    if (!may_move(READS, "readv", fd, &first.iov_len))
        return -1;
    return first.iov_len < slices->iov_len ? REAL(readv)(fd, &first, 1)
                                           : REAL(readv)(fd, slices, count);
}

ssize_t preadv(int fd, const struct iovec *slices, int count, off_t offset)
{
    struct iovec first = *slices;
    if (!may_move(READS, "preadv", fd, &first.iov_len))
        return -1;
    return first.iov_len < slices->iov_len ? REAL(preadv)(fd, &first, 1, offset)
                                           : REAL(preadv)(fd, slices, count, offset);
}

ssize_t write(int fd, const void *data, size_t bytes)
{
    return may_move(CHANGES, "write", fd, &bytes) ? REAL(write)(fd, data, bytes) : -1;
}

ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    return may_move(CHANGES, "pwrite", fd, &bytes) ? REAL(pwrite)(fd, data, bytes, offset) : -1;
}

/* libgomp, librsync and libarchive end the process when they get no memory, so their calls do not
 * count. */
static bool allocation_fails(const void *caller, const char *name)
{
    Dl_info module;
    if (!(fault.calls & ALLOCATES) || !dladdr(caller, &module) ||
        strstr(module.dli_fname, "libgomp") || strstr(module.dli_fname, "librsync") ||
        strstr(module.dli_fname, "libarchive") || strstr(module.dli_fname, "/ld-"))
        return false;
    return strikes(ALLOCATES, name);
}

void *malloc(size_t bytes)
{
    return allocation_fails(__builtin_return_address(0), "malloc") ? NULL : __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    return allocation_fails(__builtin_return_address(0), "calloc") ? NULL
                                                                   : __libc_calloc(count, bytes);
}

void *realloc(void *old, size_t bytes)
{
    return allocation_fails(__builtin_return_address(0), "realloc") ? NULL
                                                                    : __libc_realloc(old, bytes);
}
