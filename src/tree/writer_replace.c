/* Replacing, moving and removing: all that could lose something. */
#include "tree/writer_private.h"

#include "base/io.h"
#include "base/path.h"
#include "base/platform.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int changed_meanwhile(const struct place *place, struct error *err)
{
    return error_set(err, ERR_CONFLICT, "%s%s changed meanwhile, so it was left alone",
                     place->tree->name, place->path);
}

int place_check(const struct place *place, const struct tree_put *put, struct tree_entry *found,
                struct error *err)
{
    int rc = place_stat(place, found, err);
    if (rc || !put->expected)
        return rc;
    /* Replacing one name of a file changes the ctime under all its names. */
    struct tree_entry expected = *put->expected;
    if (expected.hard_linked)
        expected.ctime_ns = found->ctime_ns;
    return tree_entry_unchanged(&expected, found) ? 0 : changed_meanwhile(place, err);
}

/* Keeps what stands there under the tree path `backup`. With `stay` it also keeps its own name,
 * where the file system has hard links. */
static int place_back_up(const struct place *place, const char *backup, bool stay,
                         struct error *err)
{
    struct tree_writer second = writer_for(place->tree);
    struct place to;
    int rc = writer_locate(&second, backup, PARENTS_ARE_MADE, &to, err);
    if (!rc && (!stay || linkat(place->dir_fd, place->name, to.dir_fd, to.name, 0)) &&
        platform_rename_new(place->dir_fd, place->name, to.dir_fd, to.name))
        rc =
            error_sys(err, errno, "cannot keep %s%s as %s", place->tree->name, place->path, backup);
    writer_release(&second);
    return rc;
}

static int take_free_name(const struct place *place, int dir_fd, const char *name,
                          struct error *err)
{
    if (!platform_rename_new(dir_fd, name, place->dir_fd, place->name))
        return 0;
    return errno == EEXIST ? changed_meanwhile(place, err) : place_error(place, "create", err);
}

static int take_any_name(const struct place *place, int dir_fd, const char *name,
                         const struct tree_put *put, struct error *err)
{
    struct tree_entry found;
    int rc = place_check(place, put, &found, err);
    if (!rc && found.type == ENTRY_DIR)
        rc = error_set(err, ERR_CONFLICT, "cannot replace %s%s: it is a folder", place->tree->name,
                       place->path);
    if (!rc && found.type != ENTRY_NONE && put->backup)
        rc = place_back_up(place, put->backup, true, err);
    if (!rc && renameat(dir_fd, name, place->dir_fd, place->name))
        rc = place_error(place, found.type == ENTRY_NONE ? "create" : "replace", err);
    return rc;
}

int place_take(const struct place *place, int dir_fd, const char *name, const struct tree_put *put,
               struct error *err)
{
    int rc = put->expected && put->expected->type == ENTRY_NONE
                 ? take_free_name(place, dir_fd, name, err)
                 : take_any_name(place, dir_fd, name, put, err);
    return rc || !put->result ? rc : place_stat(place, put->result, err);
}

static int move_places(const struct place *from, const struct place *to, const struct tree_put *put,
                       struct error *err)
{
    struct tree_entry moved;
    int rc = place_stat(from, &moved, err);
    if (rc)
        return rc;
    if (moved.type != ENTRY_DIR)
        return place_take(to, from->dir_fd, from->name, put, err);

    /* Moving a folder rewrites its "..", which takes leave to write in it. */
    place_unlock_folder(from, moved.mode);
    rc = place_take(to, from->dir_fd, from->name, put, err);
    const struct place *now = rc ? from : to;
    if ((moved.mode & S_IRWXU) != S_IRWXU && fchmodat(now->dir_fd, now->name, moved.mode, 0) &&
        !rc && errno != EPERM)
        rc = place_error(to, "set the mode of", err);
    to->tree->moves++;
    return rc;
}

int tree_move(struct tree_writer *writer, const char *from, const struct tree_put *put,
              struct error *err)
{
    struct tree_writer second = writer_for(writer->tree);
    struct place source, target;
    int rc = writer_locate(&second, from, PARENTS_MUST_EXIST, &source, err);
    if (!rc)
        rc = writer_locate(writer, put->path, PARENTS_ARE_MADE, &target, err);
    if (!rc)
        rc = move_places(&source, &target, put, err);
    writer_release(&second);
    return rc;
}

static int unlink_place(const struct place *place, bool is_dir, struct error *err)
{
    if (unlinkat(place->dir_fd, place->name, is_dir ? AT_REMOVEDIR : 0) && errno != ENOENT)
        return place_error(place, "remove", err);
    if (is_dir)
        place->tree->moves++;
    return 0;
}

int tree_remove(struct tree_writer *writer, const struct tree_put *put, struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, put->path, PARENTS_MUST_EXIST, &place, err);
    if (rc)
        return writer_found_nothing(err) ? 0 : rc;
    struct tree_entry found;
    rc = place_check(&place, put, &found, err);
    if (found.type == ENTRY_NONE && (!rc || rc == ERR_CONFLICT))
        return 0;
    if (rc)
        return rc;
    if (put->backup && found.type != ENTRY_DIR)
        return place_back_up(&place, put->backup, false, err);
    return unlink_place(&place, found.type == ENTRY_DIR, err);
}

/* ---- Whole trees ---- */

/* The folders found so far, each after its parent. They are emptied in this order and removed in
 * the reverse, so any depth takes the same few descriptors. */
struct doomed {
    char **paths;
    size_t count, cap;
};

static int doom(struct doomed *doomed, const char *dir, const char *name, struct error *err)
{
    char **paths = array_grow(doomed->paths, &doomed->cap, doomed->count + 1, sizeof *paths);
    if (paths)
        doomed->paths = paths;
    if (!paths || !(paths[doomed->count] = path_join(dir, name)))
        return error_set(err, ERR_NOMEM, "cannot remove %s", name);
    doomed->count++;
    return 0;
}

/* Unlinks `name`, or dooms it if it is a folder. */
static int clear_name(const struct place *folder, int fd, const char *name, struct doomed *doomed,
                      struct error *err)
{
    if (!strcmp(name, ".") || !strcmp(name, "..") || !unlinkat(fd, name, 0) || errno == ENOENT)
        return 0;
    int sys = errno;
    struct stat st;
    if (!fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) && S_ISDIR(st.st_mode))
        return doom(doomed, folder->path, name, err);
    return error_sys(err, sys, "cannot remove %s%s/%s", folder->tree->name, folder->path, name);
}

static int empty_folder(const struct place *folder, struct doomed *doomed, struct error *err)
{
    struct stat st;
    if (fstatat(folder->dir_fd, folder->name, &st, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : place_error(folder, "remove", err);
    if (!S_ISDIR(st.st_mode))
        return unlink_place(folder, false, err);
    place_unlock_folder(folder, st.st_mode);

    int fd = openat(folder->dir_fd, folder->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        io_close(&fd);
        return errno == ENOENT ? 0 : place_error(folder, "remove", err);
    }
    int rc = 0;
    for (const struct dirent *item; !rc && (errno = 0, item = readdir(dir));)
        rc = clear_name(folder, fd, item->d_name, doomed, err);
    if (!rc && errno && errno != ENOENT)
        rc = place_error(folder, "remove", err);
    closedir(dir);
    return rc;
}

int tree_remove_all(struct tree_writer *writer, const char *path, struct error *err)
{
    struct place place;
    struct doomed doomed = {0};
    int rc = writer_locate(writer, path, PARENTS_MUST_EXIST, &place, err);
    if (!rc)
        rc = doom(&doomed, "", path, err);
    /* Someone else may be removing the same tree, so a part that has gone is no error. */
    for (size_t i = 0; !rc && i < doomed.count; i++) {
        if (!writer_descend(writer, doomed.paths[i], PARENTS_MUST_EXIST, &place, err))
            rc = empty_folder(&place, &doomed, err);
        else if (!writer_found_nothing(err))
            rc = err->code;
    }
    while (doomed.count) {
        char *dir = doomed.paths[--doomed.count];
        if (!rc && !writer_descend(writer, dir, PARENTS_MUST_EXIST, &place, err))
            rc = unlink_place(&place, true, err);
        else if (!rc && !writer_found_nothing(err))
            rc = err->code;
        free(dir);
    }
    free(doomed.paths);
    return rc && writer_found_nothing(err) ? 0 : rc;
}
