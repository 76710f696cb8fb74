/* Keeping what is about to be replaced or removed. */
#include "tree/writer_private.h"

#include "os/io.h"
#include "os/platform.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* A link mostly leads from a small home to a large scratch, whose files must not use up its quota.
 */
#define COPIED_MAX_BYTES ((uint64_t)1 << 30)
#define COPY_STEP_BYTES ((size_t)1 << 20)

static int cannot_keep(const struct place *place, int sys, const char *backup, struct error *err)
{
    return error_sys(err, sys, "cannot keep %s%s as %s", place->tree->name, place->path, backup);
}

static int copy_contents(const struct place *place, int fd, struct tree_file *file, uint8_t *space,
                         struct error *err)
{
    uint64_t offset = 0;
    for (ssize_t got; (got = io_pread(fd, space, COPY_STEP_BYTES, offset));
         offset += (uint64_t)got) {
        if (got < 0)
            return place_error(place, "read", err);
        if (tree_file_write(file, offset, space, (size_t)got, err))
            return err->code;
    }
    return 0;
}

static int copy_file(struct tree_writer *writer, const struct place *place,
                     const struct tree_put *put, struct buf *scratch, struct error *err)
{
    uint8_t *space = buf_reserve(scratch, COPY_STEP_BYTES);
    if (!space)
        return error_set(err, ERR_NOMEM, "cannot keep %s%s", place->tree->name, place->path);
    int fd;
    struct tree_file *file = NULL;
    int rc = tree_open_file(writer, place->path, &fd, NULL, err);
    if (!rc)
        rc = tree_file_begin(writer, put, &file, err);
    if (!rc)
        rc = copy_contents(place, fd, file, space, err);
    io_close(&fd);
    if (!rc)
        return tree_file_commit(writer, file, put, err);
    tree_file_discard(writer, file);
    return rc;
}

/* For a backup on another file system. It is forced to disk, since it is to be the only copy. */
static int copy_across(struct tree_writer *writer, const struct place *place,
                       const struct tree_entry *found, const char *backup, struct error *err)
{
    if (found->type == ENTRY_OTHER || found->size > COPIED_MAX_BYTES ||
        atomic_fetch_add(&place->tree->copied_bytes, found->size) + found->size > COPIED_MAX_BYTES)
        return cannot_keep(place, EXDEV, backup, err);
    struct tree_put put = {
        backup, found->mode, {found->mtime_s, found->mtime_ns}, TREE_DIRECT, .sync = true};
    struct buf scratch = {0};
    int rc;
    if (found->type == ENTRY_FILE)
        rc = copy_file(writer, place, &put, &scratch, err);
    else if (!(rc = tree_read_link(writer, place->path, &scratch, NULL, err)))
        rc = tree_put_symlink(writer, &put, (const char *)scratch.data, err);
    buf_free(&scratch);

    struct error ignored;
    struct tree_entry after;
    if (!rc && (rc = place_check(place, &(struct tree_put){.expected = found}, &after, err)))
        tree_remove(writer, &put, &ignored);
    return rc;
}

/* A rename takes whatever has the name by then, so what is not `found` is put back. */
static int move_checked(const struct place *place, const struct tree_entry *found,
                        const struct place *to, struct error *err)
{
    struct tree_entry there;
    if (place_stat(to, &there, err))
        return err->code;
    if (there.type != ENTRY_NONE)
        return cannot_keep(place, EEXIST, to->path, err);
    if (renameat(place->dir_fd, place->name, to->dir_fd, to->name))
        return cannot_keep(place, errno, to->path, err);
    if (place_stat(to, &there, err))
        return err->code;
    if (tree_entry_alike(found, &there))
        return 0;
    if (platform_rename_new(to->dir_fd, to->name, place->dir_fd, place->name))
        return error_sys(err, errno, "%s%s changed on its way to %s, and cannot be put back",
                         place->tree->name, place->path, to->path);
    return place_changed(place, err);
}

int place_back_up(const struct place *place, const struct tree_entry *found, const char *backup,
                  bool stay, struct error *err)
{
    struct tree_writer second = writer_for(place->tree);
    struct place to;
    int rc = writer_locate(&second, backup, PARENTS_ARE_MADE, &to, err);
    if (!rc && (!stay || linkat(place->dir_fd, place->name, to.dir_fd, to.name, 0)))
        rc = move_checked(place, found, &to, err);
    if (rc == ERR_IO && err->sys == EXDEV) {
        rc = copy_across(&second, place, found, backup, err);
        if (!rc && !stay && unlinkat(place->dir_fd, place->name, 0))
            rc = place_error(place, "remove", err);
    }
    writer_release(&second);
    return rc;
}
