/* Creating files and links, each whole under its name or not at all. */
#include "tree/writer_private.h"

#include "base/hash.h"
#include "os/io.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEMP_NAME_BYTES (sizeof TREE_PARTIAL_PREFIX + 16)
#define FILE_MODE_BITS 0777

struct tree_file {
    struct tree *tree;
    const char *path;
    int fd;
    enum tree_route route;
    char temp[TEMP_NAME_BYTES];
};

/* The name that something is made under: its own, or a temporary one written to `temp`. */
static const char *first_name(const struct place *place, const struct tree_put *put,
                              char temp[TEMP_NAME_BYTES])
{
    if (put->route == TREE_DIRECT)
        return place->name;
    if (put->route == TREE_RESUMABLE)
        snprintf(temp, TEMP_NAME_BYTES, TREE_PARTIAL_PREFIX "%016" PRIx64,
                 hash64(place->name, strlen(place->name)) ^ put->resume_key);
    else if (put->temp_tag)
        snprintf(temp, TEMP_NAME_BYTES, TREE_TEMP_PREFIX "%08" PRIx32 "%08" PRIx32, put->temp_tag,
                 (uint32_t)place->tree->next_temp++);
    else
        snprintf(temp, TEMP_NAME_BYTES, TREE_TEMP_PREFIX "%016" PRIx64, place->tree->next_temp++);
    return temp;
}

/* Gives what was made as `name` its place, unless `rc` says that making it failed. */
static int conclude(int rc, const struct place *place, const char *name, const struct tree_put *put,
                    struct error *err)
{
    if (!rc && name != place->name)
        rc = place_take_temp(place, name, put, err);
    else if (!rc && put->result)
        rc = place_stat(place, put->result, err);
    if (rc)
        unlinkat(place->dir_fd, name, 0);
    return rc;
}

/* ---- Files ---- */

/* A resumable name can be foreseen, so someone else may have made it first. */
static int check_resumed(const struct place *place, int fd, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st))
        return place_error(place, "create", err);
    if (!S_ISREG(st.st_mode) || st.st_nlink > 1 || (st.st_size && st.st_uid != geteuid()))
        return error_set(err, ERR_REFUSED, "cannot resume %s%s: its unfinished file is not ours",
                         place->tree->name, place->path);
    return 0;
}

static int begin(const struct place *place, const struct tree_put *put, struct tree_file *file,
                 struct error *err)
{
    *file = (struct tree_file){place->tree, put->path, -1, put->route};
    bool resumable = put->route == TREE_RESUMABLE;
    int flags =
        O_RDWR | O_CLOEXEC | (put->only_resumes ? 0 : O_CREAT) | (resumable ? O_NOFOLLOW : O_EXCL);
    file->fd = openat(place->dir_fd, first_name(place, put, file->temp), flags,
                      resumable ? S_IRUSR | S_IWUSR : put->mode & FILE_MODE_BITS);
    if (file->fd < 0)
        return place_error(place, put->only_resumes ? "write" : "create", err);
    int rc = resumable ? check_resumed(place, file->fd, err) : 0;
    if (rc)
        io_close(&file->fd);
    return rc;
}

static const char *current_name(const struct tree_file *file, const struct place *place)
{
    return file->route == TREE_DIRECT ? place->name : file->temp;
}

static int file_error(const struct tree_file *file, struct error *err)
{
    return error_sys(err, errno, "cannot write %s%s", file->tree->name, file->path);
}

/* Network file systems report a full disk or quota as late as the close. */
static int close_checked(struct tree_file *file, struct error *err)
{
    int fd = file->fd;
    file->fd = -1;
    return close(fd) ? file_error(file, err) : 0;
}

static int seal(struct tree_file *file, const struct tree_put *put, struct error *err)
{
    bool failed = put->sync && fsync(file->fd) && errno != EINVAL;
    if (!failed && file->route == TREE_RESUMABLE) /* some mounts have no modes */
        failed =
            fchmod(file->fd, put->mode & FILE_MODE_BITS & ~file->tree->umask) && errno != EPERM;
    if (!failed && put->mtime.tv_nsec != UTIME_OMIT)
        failed = futimens(file->fd, (struct timespec[]){TREE_NO_MTIME, put->mtime});
    return failed ? file_error(file, err) : close_checked(file, err);
}

int tree_put_file(struct tree_writer *writer, const struct tree_put *put, const void *data,
                  size_t bytes, struct error *err)
{
    struct place place;
    struct tree_file file;
    int rc = writer_locate(writer, put->path, PARENTS_ARE_MADE, &place, err);
    if (!rc)
        rc = begin(&place, put, &file, err);
    if (rc)
        return rc;
    rc = tree_file_write(&file, 0, data, bytes, err);
    if (!rc && put->route == TREE_RESUMABLE)
        rc = tree_file_resize(&file, bytes, err);
    if (!rc)
        rc = seal(&file, put, err);
    io_close(&file.fd);
    return conclude(rc, &place, current_name(&file, &place), put, err);
}

int tree_file_begin(struct tree_writer *writer, const struct tree_put *put, struct tree_file **out,
                    struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, put->path, PARENTS_ARE_MADE, &place, err);
    if (rc)
        return rc;
    size_t path_bytes = strlen(put->path) + 1;
    struct tree_file *file = malloc(sizeof *file + path_bytes);
    if (!file)
        return error_set(err, ERR_NOMEM, "cannot create %s%s", place.tree->name, put->path);
    rc = begin(&place, put, file, err);
    if (rc) {
        free(file);
        return rc;
    }
    file->path = memcpy(file + 1, put->path, path_bytes);
    *out = file;
    return 0;
}

int tree_file_write(struct tree_file *file, uint64_t offset, const void *data, size_t bytes,
                    struct error *err)
{
    return io_pwrite(file->fd, data, bytes, offset) ? file_error(file, err) : 0;
}

int tree_file_write_out(struct tree_file *file, uint64_t offset, const void *data, size_t bytes,
                        struct error *err)
{
    int rc = tree_file_write(file, offset, data, bytes, err);
    /* A network file system does better by gathering large requests. */
    if (!rc && file->tree->on_disk)
        platform_start_writeback(file->fd, offset, bytes);
    return rc;
}

int tree_file_check_storage(struct tree_file *file, struct error *err)
{
    bool failed = file->tree->on_disk ? platform_check_writeback(file->fd) : fsync(file->fd);
    return failed && errno != EINVAL ? file_error(file, err) : 0;
}

int tree_file_resize(struct tree_file *file, uint64_t bytes, struct error *err)
{
    return ftruncate(file->fd, (off_t)bytes) ? file_error(file, err) : 0;
}

int tree_file_fd(const struct tree_file *file)
{
    return file->fd;
}

int tree_file_commit(struct tree_writer *writer, struct tree_file *file, const struct tree_put *put,
                     struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, file->path, PARENTS_MUST_EXIST, &place, err);
    if (rc) {
        tree_file_discard(writer, file);
        return rc;
    }
    rc = conclude(seal(file, put, err), &place, current_name(file, &place), put, err);
    if (!rc && put->result)
        put->result->path = put->path;
    io_close(&file->fd);
    free(file);
    return rc;
}

void tree_file_discard(struct tree_writer *writer, struct tree_file *file)
{
    if (!file)
        return;
    struct place place;
    struct error ignored;
    io_close(&file->fd);
    if (!writer_locate(writer, file->path, PARENTS_MUST_EXIST, &place, &ignored))
        unlinkat(place.dir_fd, current_name(file, &place), 0);
    free(file);
}

int tree_file_suspend(struct tree_file *file, struct error *err)
{
    int rc = close_checked(file, err);
    free(file);
    return rc;
}

int tree_restamp(struct tree_writer *writer, const struct tree_put *put, struct error *err)
{
    struct place place;
    struct tree_entry found;
    int rc = writer_locate(writer, put->path, PARENTS_MUST_EXIST, &place, err);
    if (!rc)
        rc = place_check(&place, put, &found, err);
    if (rc)
        return rc;
    /* By descriptor, because chmod by name would follow a link put there meanwhile. */
    int fd;
    rc = tree_open_file(writer, put->path, &fd, NULL, err);
    if (rc)
        return rc;
    mode_t mode = put->mode & FILE_MODE_BITS & ~writer->tree->umask;
    if ((mode != found.mode && fchmod(fd, mode)) ||
        futimens(fd, (struct timespec[]){TREE_NO_MTIME, put->mtime}))
        rc = place_error(&place, "set the mode and time of", err);
    io_close(&fd);
    return rc || !put->result ? rc : tree_stat(writer, put->path, put->result, err);
}

/* ---- Links ---- */

int tree_put_symlink(struct tree_writer *writer, const struct tree_put *put, const char *target,
                     struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, put->path, PARENTS_ARE_MADE, &place, err);
    if (rc)
        return rc;
    char temp[TEMP_NAME_BYTES];
    const char *name = first_name(&place, put, temp);
    if (symlinkat(target, place.dir_fd, name))
        return place_error(&place, "create the link", err);
    if (utimensat(place.dir_fd, name, (struct timespec[]){TREE_NO_MTIME, put->mtime},
                  AT_SYMLINK_NOFOLLOW) &&
        errno != EOPNOTSUPP && errno != ENOSYS && errno != EPERM)
        rc = place_error(&place, "set the time of", err);
    return conclude(rc, &place, name, put, err);
}

static int link_places(const struct place *from, const struct place *to, const struct tree_put *put,
                       struct error *err)
{
    char temp[TEMP_NAME_BYTES];
    const char *name = first_name(to, put, temp);
    if (linkat(from->dir_fd, from->name, to->dir_fd, name, 0))
        return error_sys(err, errno, "cannot link %s%s to %s", to->tree->name, to->path,
                         from->path);
    int rc = conclude(0, to, name, put, err);
    /* Renaming one name of a file onto another of its names succeeds, and leaves both. */
    if (!rc && name == temp)
        unlinkat(to->dir_fd, temp, 0);
    return rc;
}

int tree_put_hardlink(struct tree_writer *writer, const struct tree_put *put, const char *existing,
                      struct error *err)
{
    struct tree_writer second = writer_for(writer->tree);
    struct place from, to;
    int rc = writer_locate(&second, existing, PARENTS_MUST_EXIST, &from, err);
    if (!rc)
        rc = writer_locate(writer, put->path, PARENTS_ARE_MADE, &to, err);
    if (!rc)
        rc = link_places(&from, &to, put, err);
    writer_release(&second);
    return rc;
}
