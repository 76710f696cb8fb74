/* A stand-in for Lustre: a read-only FUSE view of a folder in which each request takes a round
 * trip. Requests overlap freely, and no contents are cached from one open to the next.
 *
 *   slow_mount FOLDER MOUNT_POINT DELAY_US        (stays in the foreground; SIGTERM unmounts)
 */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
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
    int fd = answer(open(request(path), O_RDONLY));
    file->fh = (uint64_t)fd;
    return fd < 0 ? fd : 0;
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
    char *words[] = {argv[0], "-f", "-o", "ro,max_threads=256,max_idle_threads=256", argv[2], NULL};
    return fuse_main(5, words, &operations, NULL);
}
