#include "stage/publish/shard_fold.h"

#include "os/io.h"
#include "os/platform.h"
#include "tree/entry.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct shard_fold {
    const char *name;
    bool later_wins;
    struct buf path; /* of the entry in hand */
    char blocks[2][4 * TREE_TARGET_MAX_BYTES];
};

static const char *shown(struct shard_fold *fold)
{
    return buf_text(&fold->path) && fold->path.len ? buf_text(&fold->path) + 1 : ".";
}

static int failed(struct shard_fold *fold, struct error *err)
{
    int cause = errno;
    return error_sys(err, cause, "cannot move %s of %s into place", shown(fold), fold->name);
}

/* What cannot be read counts as different. */
static bool is_same(struct shard_fold *fold, const int dirs[2], const char *name,
                    const struct stat st[2])
{
    if (S_ISLNK(st[0].st_mode) != S_ISLNK(st[1].st_mode) || st[0].st_size != st[1].st_size)
        return false;
    bool is_link = S_ISLNK(st[0].st_mode), same;
    int fds[2];
    ssize_t got[2];
    for (int i = 0; i < 2; i++)
        fds[i] = is_link ? -1 : openat(dirs[i], name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    do {
        for (int i = 0; i < 2; i++)
            got[i] = is_link ? readlinkat(dirs[i], name, fold->blocks[i], sizeof *fold->blocks)
                             : io_read(fds[i], fold->blocks[i], sizeof *fold->blocks);
        same = got[0] >= 0 && got[0] == got[1] &&
               !memcmp(fold->blocks[0], fold->blocks[1], (size_t)got[0]);
    } while (same && got[0] && !is_link);
    io_close(&fds[0]);
    io_close(&fds[1]);
    return same;
}

static int refuse(struct shard_fold *fold, const char *how, struct error *err)
{
    error_record(err, ERR_REFUSED, 0, "%s and an earlier source both have %s, %s", fold->name,
                 shown(fold), how);
    return error_hint(err, "leave it out with --exclude, or stage the sources apart%s",
                      fold->later_wins ? "" : ", without --merge");
}

static int fold_folder(struct shard_fold *fold, int from_parent, const char *name, int to,
                       struct error *err);

/* Both folders are made writable, and the result gets the later one's mode and time. */
static int enter(struct shard_fold *fold, const int dirs[2], const char *name,
                 const struct stat st[2], struct error *err)
{
    bool locked = !(st[0].st_mode & st[1].st_mode & S_IWUSR);
    for (int i = 0; i < 2; i++)
        if (locked && fchmodat(dirs[i], name, (st[i].st_mode & 07777) | S_IWUSR, 0))
            return failed(fold, err);
    int to = openat(dirs[1], name, FOLDER_FLAGS);
    int rc = to < 0 ? failed(fold, err) : fold_folder(fold, dirs[0], name, to, err);
    /* Never wider than either asked for: a shard that only implies a folder says nothing of it. */
    mode_t mode = st[0].st_mode & st[1].st_mode & 07777;
    if (!rc && (((locked || mode != (st[1].st_mode & 07777)) && fchmod(to, mode)) ||
                futimens(to, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, platform_mtime(&st[0])})))
        rc = failed(fold, err);
    io_close(&to);
    return rc;
}

/* `dirs` are where the entry is and where it belongs. */
static int fold_entry(struct shard_fold *fold, const int dirs[2], const char *name,
                      struct error *err)
{
    struct stat st[2];
    bool is_free = fstatat(dirs[1], name, &st[1], AT_SYMLINK_NOFOLLOW);
    if (is_free && errno == ENOENT && !renameat(dirs[0], name, dirs[1], name))
        return 0;
    if ((is_free && errno != EACCES) || fstatat(dirs[0], name, &st[0], AT_SYMLINK_NOFOLLOW))
        return failed(fold, err);
    /* Only a folder that may be written can change its parent. */
    if (is_free)
        return !S_ISDIR(st[0].st_mode) || fchmodat(dirs[0], name, S_IRWXU, 0) ||
                       renameat(dirs[0], name, dirs[1], name) ||
                       fchmodat(dirs[1], name, st[0].st_mode & 07777, 0)
                   ? failed(fold, err)
                   : 0;

    if (S_ISDIR(st[0].st_mode) != S_ISDIR(st[1].st_mode))
        return refuse(fold, "and only one as a folder", err);
    if (S_ISDIR(st[0].st_mode))
        return enter(fold, dirs, name, st, err);
    if (!fold->later_wins && !is_same(fold, dirs, name, st))
        return refuse(fold, "with different contents", err);
    return renameat(dirs[0], name, dirs[1], name) ? failed(fold, err) : 0;
}

static int fold_folder(struct shard_fold *fold, int from_parent, const char *name, int to,
                       struct error *err)
{
    int from = openat(from_parent, name, FOLDER_FLAGS);
    DIR *listing = from < 0 ? NULL : fdopendir(from);
    int rc = listing ? 0 : failed(fold, err);
    size_t path_len = fold->path.len;
    /* Some file systems pass over entries while others are being moved out. */
    for (bool moved = true; !rc && moved; rewinddir(listing)) {
        moved = false;
        for (const struct dirent *entry; !rc && (entry = readdir(listing));) {
            if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
                continue;
            buf_put_u8(&fold->path, '/');
            buf_puts(&fold->path, entry->d_name);
            rc = fold_entry(fold, (int[]){from, to}, entry->d_name, err);
            fold->path.len = path_len;
            moved = true;
        }
    }
    if (listing)
        closedir(listing);
    else
        io_close(&from);
    return rc || !unlinkat(from_parent, name, AT_REMOVEDIR) ? rc : failed(fold, err);
}

int shard_fold(const char *dir, const char *folder, const char *name, bool later_wins,
               struct error *err)
{
    struct shard_fold fold = {name, later_wins};
    int fd = open(dir, FOLDER_FLAGS);
    int rc = fd < 0 ? failed(&fold, err) : fold_folder(&fold, fd, folder, fd, err);
    io_close(&fd);
    buf_free(&fold.path);
    return rc;
}
