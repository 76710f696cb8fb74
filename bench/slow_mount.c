/* A stand-in for Lustre: a FUSE view of a folder in which each request takes a round trip.
 * Requests overlap freely, and no contents are cached from one open to the next. Writes cost no
 * trip, because Lustre sends them in the background.
 *
 *   slow_mount FOLDER MOUNT_POINT DELAY_US        (stays in the foreground; SIGTERM unmounts)
 */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <fuse3/fuse.h>

#define MOST_REQUESTS 256

static int folder_fd;
static struct timespec round_trip;

/* Pays for one request, and gives its path relative to the folder, which is our current one. */
static const char *request(const char *path)
{
    nanosleep(&round_trip, NULL);
    return path[1] ? path + 1 : ".";
}

static int answer(ssize_t result)
{
    return result < 0 ? -errno : (int)result;
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->max_background = connection->congestion_threshold = MOST_REQUESTS;
    config->use_ino = 1;
    if (fchdir(folder_fd)) /* libfuse has moved to the root by now */
        abort();
    return NULL;
}

/* An open file's attributes came with the open. */
static int on_getattr(const char *path, struct stat *st, struct fuse_file_info *file)
{
    return answer(file ? fstat((int)file->fh, st) : lstat(request(path), st));
}

static int on_readlink(const char *path, char *target, size_t room)
{
    int len = answer(readlink(request(path), target, room - 1));
    if (len >= 0)
        target[len] = '\0';
    return len < 0 ? len : 0;
}

static int on_readdir(const char *path, void *listing, fuse_fill_dir_t add, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    (void)offset, (void)file, (void)flags;
    DIR *dir = opendir(request(path));
    if (!dir)
        return -errno;
    for (const struct dirent *item; (item = readdir(dir));)
        add(listing, item->d_name,
            &(struct stat){.st_ino = item->d_ino, .st_mode = DTTOIF(item->d_type)}, 0, 0);
    return answer(closedir(dir));
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    int fd = answer(open(request(path), file->flags));
    file->fh = (uint64_t)fd;
    return fd < 0 ? fd : 0;
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fd = answer(open(request(path), file->flags, mode));
    file->fh = (uint64_t)fd;
    return fd < 0 ? fd : 0;
}

static int on_write(const char *path, const char *data, size_t bytes, off_t offset,
                    struct fuse_file_info *file)
{
    (void)path;
    return answer(pwrite((int)file->fh, data, bytes, offset));
}

static int on_mkdir(const char *path, mode_t mode)
{
    return answer(mkdir(request(path), mode));
}

static int on_symlink(const char *target, const char *path)
{
    return answer(symlink(target, request(path)));
}

static int on_rename(const char *from, const char *to, unsigned flags)
{
    return answer(renameat2(AT_FDCWD, request(from), AT_FDCWD, to + 1, flags));
}

static int on_unlink(const char *path)
{
    return answer(unlink(request(path)));
}

static int on_rmdir(const char *path)
{
    return answer(rmdir(request(path)));
}

static int on_truncate(const char *path, off_t bytes, struct fuse_file_info *file)
{
    const char *name = request(path);
    return answer(file ? ftruncate((int)file->fh, bytes) : truncate(name, bytes));
}

static int on_chmod(const char *path, mode_t mode, struct fuse_file_info *file)
{
    (void)file;
    return answer(chmod(request(path), mode));
}

static int on_chown(const char *path, uid_t user, gid_t group, struct fuse_file_info *file)
{
    (void)file;
    return answer(lchown(request(path), user, group));
}

static int on_utimens(const char *path, const struct timespec times[2], struct fuse_file_info *file)
{
    (void)file;
    return answer(utimensat(AT_FDCWD, request(path), times, AT_SYMLINK_NOFOLLOW));
}

static int on_read(const char *path, char *data, size_t bytes, off_t offset,
                   struct fuse_file_info *file)
{
    request(path);
    return answer(pread((int)file->fh, data, bytes, offset));
}

static int on_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return answer(close((int)file->fh));
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = on_init,
        .getattr = on_getattr,
        .readlink = on_readlink,
        .readdir = on_readdir,
        .open = on_open,
        .read = on_read,
        .release = on_release,
        .create = on_create,
        .write = on_write,
        .mkdir = on_mkdir,
        .symlink = on_symlink,
        .rename = on_rename,
        .unlink = on_unlink,
        .rmdir = on_rmdir,
        .truncate = on_truncate,
        .chmod = on_chmod,
        .chown = on_chown,
        .utimens = on_utimens,
    };
    if (argc != 4) {
        fputs("usage: slow_mount FOLDER MOUNT_POINT DELAY_US\n", stderr);
        return 2;
    }
    folder_fd = open(argv[1], O_RDONLY | O_DIRECTORY);
    if (folder_fd < 0) {
        perror(argv[1]);
        return 1;
    }
    long delay_us = strtol(argv[3], NULL, 10);
    round_trip = (struct timespec){delay_us / 1000000, delay_us % 1000000 * 1000};
    char *words[] = {argv[0], "-f", "-o", "max_threads=256,max_idle_threads=256", argv[2], NULL};
    return fuse_main(5, words, &operations, NULL);
}
