/* Making folders, and giving them their modes and mtimes once all is written. */
#include "tree/writer_private.h"

#include "base/path.h"
#include "os/io.h"
#include "os/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    STAMPS_A_JOB = 32
};

struct folder_stamp {
    const char *path;
    struct timespec mtime;
    mode_t mode;
    bool has_mode; /* mkdir gave it, and with it any default ACL, which a chmod would narrow */
    bool restored; /* the folder had this very mode, so the umask has no say */
};

static int remember(struct tree *tree, struct folder_stamp stamp, struct error *err)
{
    pthread_mutex_lock(&tree->lock);
    struct strmap_item *item = strmap_add(&tree->folders, stamp.path, strlen(stamp.path));
    if (item && !item->value)
        item->value = arena_alloc(&tree->stamps, sizeof stamp);
    struct folder_stamp *kept = item ? item->value : NULL;
    if (kept) {
        *kept = stamp;
        kept->path = item->key;
    }
    pthread_mutex_unlock(&tree->lock);
    return kept ? 0
                : error_set(err, ERR_NOMEM, "cannot make the folder %s%s", tree->name, stamp.path);
}

void place_unlock_folder(const struct place *place, mode_t mode)
{
    if ((mode & S_IRWXU) != S_IRWXU)
        fchmodat(place->dir_fd, place->name, (mode & 07777) | S_IRWXU, 0);
}

int tree_make_dir(struct tree_writer *writer, const char *path, mode_t mode, struct timespec mtime,
                  struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, path, PARENTS_ARE_MADE, &place, err);
    if (rc)
        return rc;
    struct folder_stamp stamp = {path, mtime, mode & 01777};
    if (!mkdirat(place.dir_fd, place.name, stamp.mode | S_IRWXU)) {
        stamp.has_mode = (mode & S_IRWXU) == S_IRWXU;
        bool finished = stamp.has_mode && mtime.tv_nsec == UTIME_OMIT;
        return finished && !writer->tree->moves ? 0 : remember(writer->tree, stamp, err);
    }

    int sys = errno;
    struct tree_entry found;
    if (place_stat(&place, &found, err) || found.type == ENTRY_NONE)
        return error_sys(err, sys, "cannot make the folder %s%s", place.tree->name, path);
    if (found.type != ENTRY_DIR)
        return error_set(err, ERR_CONFLICT, "cannot make the folder %s%s: a %s has that name",
                         place.tree->name, path,
                         found.type == ENTRY_SYMLINK ? "symbolic link" : "file");
    place_unlock_folder(&place, found.mode);
    return remember(writer->tree, stamp, err);
}

int tree_narrow_dir(struct tree_writer *writer, const char *path, mode_t mode, struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, path, PARENTS_MUST_EXIST, &place, err);
    if (rc)
        return rc;
    bool trusted = strmap_find(&place.tree->trusted, path, strlen(path));
    int fd = openat(place.dir_fd, place.name,
                    O_RDONLY | O_DIRECTORY | O_CLOEXEC | (trusted ? 0 : O_NOFOLLOW));
    struct stat st;
    if (fd < 0 || fstat(fd, &st) || fchmod(fd, st.st_mode & (07000 | mode)))
        rc = place_error(&place, "set the mode of", err);
    io_close(&fd);
    return rc;
}

int tree_unlock_dir(struct tree_writer *writer, const char *path, struct error *err)
{
    struct place place;
    struct tree_entry found;
    int rc = writer_locate(writer, path, PARENTS_MUST_EXIST, &place, err);
    if (!rc)
        rc = place_stat(&place, &found, err);
    if (rc || found.type != ENTRY_DIR || (found.mode & S_IRWXU) == S_IRWXU)
        return rc;
    struct folder_stamp stamp = {path, TREE_NO_MTIME, found.mode, .restored = true};
    rc = remember(writer->tree, stamp, err);
    if (!rc)
        place_unlock_folder(&place, found.mode);
    return rc;
}

/* Returns -1 with errno set. */
static int stamp_open_folder(int fd, const struct folder_stamp *stamp, mode_t umask)
{
    if (stamp->mtime.tv_nsec != UTIME_OMIT &&
        futimens(fd, (struct timespec[]){TREE_NO_MTIME, stamp->mtime}))
        return -1;
    if (stamp->has_mode)
        return 0;
    struct stat st;
    if (fstat(fd, &st))
        return -1;
    /* Project folders rely on an inherited setgid bit for their quota. */
    mode_t mode = stamp->restored ? stamp->mode : (stamp->mode & ~umask) | (st.st_mode & S_ISGID);
    return mode == (st.st_mode & 07777) ? 0 : fchmod(fd, mode);
}

static int apply(struct tree_writer *writer, const struct folder_stamp *stamp, struct error *err)
{
    struct place place;
    int rc = writer_descend(writer, stamp->path, PARENTS_MUST_EXIST, &place, err);
    if (rc)
        return writer_found_nothing(err) ? 0 : rc;
    int fd = openat(place.dir_fd, place.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || stamp_open_folder(fd, stamp, place.tree->umask)) {
        /* It has gone since, or is a trusted link, or belongs to a colleague: not ours to stamp. */
        if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != EPERM)
            rc = place_error(&place, "set the mode and time of", err);
    }
    io_close(&fd);
    return rc;
}

struct finishing {
    struct tree *tree;
    struct folder_stamp **stamps; /* in path order */
    size_t count;
};

static int compare_paths(const void *a, const void *b)
{
    return path_compare((*(struct folder_stamp *const *)a)->path,
                        (*(struct folder_stamp *const *)b)->path);
}

static bool shuts_us_out(const struct tree *tree, const struct folder_stamp *stamp)
{
    mode_t needed = S_IRUSR | S_IXUSR;
    return (stamp->mode & ~tree->umask & needed) != needed;
}

static int apply_open_ones(void *context, size_t job, struct error *err)
{
    const struct finishing *work = context;
    struct tree_writer writer = writer_for(work->tree);
    size_t stop = MIN_OF((job + 1) * STAMPS_A_JOB, work->count);
    int rc = 0;
    for (size_t i = job * STAMPS_A_JOB; i < stop && !rc; i++)
        if (!shuts_us_out(work->tree, work->stamps[i]))
            rc = apply(&writer, work->stamps[i], err);
    writer_release(&writer);
    return rc;
}

/* These go last, and contents before their folder. */
static int apply_shut_ones(const struct finishing *work, struct error *err)
{
    struct tree_writer writer = writer_for(work->tree);
    int rc = 0;
    for (size_t i = work->count; i-- && !rc;)
        if (shuts_us_out(work->tree, work->stamps[i]))
            rc = apply(&writer, work->stamps[i], err);
    writer_release(&writer);
    return rc;
}

int tree_finish(struct tree *tree, int threads, struct error *err)
{
    struct finishing work = {tree, calloc(tree->folders.count + 1, sizeof *work.stamps)};
    if (!work.stamps)
        return error_set(err, ERR_NOMEM, "cannot finish the folders of %s", tree->name);
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&tree->folders, &position));) {
        if (item->value)
            work.stamps[work.count++] = item->value;
    }
    qsort(work.stamps, work.count, sizeof *work.stamps, compare_paths);

    size_t jobs = (work.count + STAMPS_A_JOB - 1) / STAMPS_A_JOB;
    int rc = thread_team_each(threads, jobs, apply_open_ones, &work, err);
    if (!rc)
        rc = apply_shut_ones(&work, err);
    free(work.stamps);
    strmap_free(&tree->folders);
    arena_free(&tree->stamps);
    return rc;
}
