/* What differs between Linux, old Linux and macOS. Building with -DHPC_PORTABLE forces the
 * fallbacks. Calls that return int return -1 with errno set on failure. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#if defined(__linux__) && !defined(HPC_PORTABLE)
#define PLATFORM_LINUX 1
#endif

/* Opens a folder only to name what is in it. O_PATH spares Lustre a request. */
#ifdef PLATFORM_LINUX
#define PLATFORM_O_SEARCH (O_PATH | O_DIRECTORY)
#else
#define PLATFORM_O_SEARCH (O_RDONLY | O_DIRECTORY)
#endif

/* How any other user, root too, looks from inside an unprivileged container. */
#define PLATFORM_UNMAPPED_UID 65534

struct timespec platform_mtime(const struct stat *st);
struct timespec platform_ctime(const struct stat *st);

uint64_t platform_now_ms(void); /* monotonic */
uint64_t platform_now_ns(void); /* monotonic */
void platform_sleep_ms(long duration_ms);

/* The whole number in an environment variable, else `otherwise`. */
uint64_t platform_env_number(const char *name, uint64_t otherwise);
/* For names that must not collide or be guessed. */
uint64_t platform_random(void);

/* Reads the umask without changing it, where the system allows. */
mode_t platform_umask(void);

/* A pipe whose ends close on exec. */
int platform_pipe(int fds[2]);
/* Lets a pipe hold a megabyte, where it is one and the system allows that. */
void platform_widen_pipe(int fd);

/* Fails with EEXIST rather than replace `to`. Where the kernel or the file system cannot promise
 * that (kernel 3.10, Lustre, NFS), it looks first and then renames. */
int platform_rename_new(int from_dir, const char *from, int to_dir, const char *to);

/* Starts writing the whole pages of a range to storage, without waiting. It is only a hint. */
void platform_start_writeback(int fd, uint64_t offset, size_t bytes);
/* Fails if writing the file's pages to a local disk has failed so far. Linux tells that without
 * writing the rest. */
int platform_check_writeback(int fd);

/* Whether a process is known to hold the file open for writing. `fd` must be read-only. Only Linux
 * tells, and only of the user's own files on a local file system. */
bool platform_has_writer(int fd);

/* The absolute path of the running program, to free; NULL if it cannot be told. */
char *platform_self_path(void);

enum fs_kind {
    FS_UNKNOWN, /* FUSE, and whatever is not listed: it may be shared */
    FS_DISK,
    FS_MEMORY,
    FS_SHARED, /* Lustre, GPFS, NFS and their kind */
};

struct fs_info {
    enum fs_kind kind;
    const char *name; /* "ext4", "lustre" */
    uint64_t block_bytes, free_bytes;
    uint64_t free_inodes; /* UINT64_MAX where they are not counted */
};

int platform_fs_info(int fd, struct fs_info *out);
/* The same, but an overlay whose writes go to memory is FS_MEMORY. To learn that, it may make and
 * remove a folder in `dir_fd`. */
int platform_fs_info_for_writing(int dir_fd, struct fs_info *out);

/* Waits until all that this host has written to the file system of `dir` has arrived there, where
 * an fsync for each file would take too long. Only Linux can do that for one file system alone. */
int platform_flush_fs(const char *dir, struct error *err);

/* Takes the room for a file's first `bytes`, where its file system can do so without writing. */
int platform_reserve(int fd, uint64_t bytes);

/* Whether it has a POSIX access list beyond its mode. False where that cannot be told. */
bool platform_has_acl(int fd);

/* How many requests to keep in flight on the file system of `fd`: `cpus` where it is local,
 * many more where each request waits on a network. It stays within the descriptor limit. */
int platform_io_threads(int fd, int cpus);
