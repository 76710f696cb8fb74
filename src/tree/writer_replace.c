/* Replacing, moving and removing: all that could lose something. */
#include "tree/writer_private.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int place_changed(const struct place *place, struct error *err)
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
    return tree_entry_unchanged(&expected, found) ? 0 : place_changed(place, err);
}

static int take_free_name(const struct place *place, int dir_fd, const char *name,
                          struct error *err)
{
    if (!platform_rename_new(dir_fd, name, place->dir_fd, place->name))
        return 0;
    return errno == EEXIST ? place_changed(place, err) : place_error(place, "create", err);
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
        rc = place_back_up(place, &found, put->backup, true, err);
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

/* No file system renames on condition that the target is unchanged, and Lustre may have no locks.
 * So a finished file first takes a lock, the name tree_lock_name, by a rename that replaces
 * nothing. Its holder checks the old file and renames the lock onto it.
 *
 * A lock that looked abandoned may have been taken from us, and have become someone else's. So it
 * is what ends up under the name that tells who has won. */
static int take_under_lock(const struct place *place, const char *temp, const struct tree_put *put,
                           struct error *err)
{
    struct tree_entry made, after;
    if (place_stat(&(struct place){place->tree, place->path, temp, place->dir_fd}, &made, err))
        return err->code;
    struct tree_lock_name lock = tree_lock_name_for(place->name);
    if (platform_rename_new(place->dir_fd, temp, place->dir_fd, lock.name)) {
        if (errno != EEXIST)
            return place_error(place, "replace", err);
        error_record(err, ERR_CONFLICT, EBUSY, "cannot replace %s%s", place->tree->name,
                     place->path);
        return ERR_CONFLICT;
    }
    if (take_any_name(place, place->dir_fd, lock.name, put, err)) {
        unlinkat(place->dir_fd, lock.name, 0);
        return err->code;
    }
    if (place_stat(place, &after, err))
        return err->code;
    if (put->result)
        *put->result = after;
    return tree_entry_alike(&made, &after) ? 0 : place_changed(place, err);
}

static int take_guarded(const struct place *place, const char *temp, const struct tree_put *put,
                        struct error *err)
{
    return put->expected->type == ENTRY_NONE ? place_take(place, place->dir_fd, temp, put, err)
                                             : take_under_lock(place, temp, put, err);
}

int place_take_temp(const struct place *place, const char *temp, const struct tree_put *put,
                    struct error *err)
{
    if (!put->expected)
        return place_take(place, place->dir_fd, temp, put, err);
    if (!text_starts_with(temp, TREE_PARTIAL_PREFIX))
        return take_guarded(place, temp, put, err);

    /* A rename that replaces nothing may link and then unlink. Were it stopped between the two, the
     * finished file would still be the partial one of the next attempt. */
    char other[sizeof TREE_TEMP_PREFIX + 16];
    snprintf(other, sizeof other, TREE_TEMP_PREFIX "%016" PRIx64, place->tree->next_temp++);
    if (renameat(place->dir_fd, temp, place->dir_fd, other))
        return place_error(place, "create", err);
    int rc = take_guarded(place, other, put, err);
    if (rc)
        unlinkat(place->dir_fd, other, 0);
    return rc;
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
        return place_back_up(&place, &found, put->backup, false, err);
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
