/* Trees, writers, and the safe route from the root down to a name. */
#include "tree/writer_private.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int tree_open(const char *root, bool create, struct tree **out, struct error *err)
{
    return tree_open_as(root, root, create, out, err);
}

int tree_open_as(const char *root, const char *shown, bool create, struct tree **out,
                 struct error *err)
{
    int fd = open(root, PLATFORM_O_SEARCH | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && create) {
        int rc = io_make_dirs(root, 0777, err);
        if (rc)
            return rc;
        fd = open(root, PLATFORM_O_SEARCH | O_CLOEXEC);
    }
    if (fd < 0)
        return error_sys(err, errno, "cannot open the folder %s", shown);

    struct tree *tree = calloc(1, sizeof *tree);
    char *name = text_format("%s%s", shown, text_ends_with(shown, "/") ? "" : "/");
    if (!tree || !name) {
        free(tree);
        free(name);
        io_close(&fd);
        return error_set(err, ERR_NOMEM, "cannot open the folder %s", shown);
    }
    tree->fd = fd;
    tree->name = name;
    tree->umask = platform_umask();
    struct fs_info fs;
    tree->on_disk = !platform_fs_info(fd, &fs) && fs.kind == FS_DISK;
    tree->next_temp = platform_random();
    pthread_mutex_init(&tree->lock, NULL);
    *out = tree;
    return 0;
}

void tree_close(struct tree *tree)
{
    if (!tree)
        return;
    io_close(&tree->fd);
    strmap_free(&tree->trusted);
    strmap_free(&tree->folders);
    arena_free(&tree->stamps);
    pthread_mutex_destroy(&tree->lock);
    free(tree->name);
    free(tree);
}

int tree_trust_path(struct tree *tree, const char *path, struct error *err)
{
    for (size_t len = strlen(path); len;) {
        const struct strmap_item *item = strmap_add(&tree->trusted, path, len);
        if (!item)
            return error_set(err, ERR_NOMEM, "cannot open %s%s", tree->name, path);
        len = path_dir_len(item->key);
    }
    return 0;
}

void tree_trust_files(struct tree *tree)
{
    tree->trusts_files = true;
}

static bool is_trusted(const struct tree *tree, const char *path, size_t len)
{
    return strmap_find(&tree->trusted, path, len);
}

int tree_writer_new(struct tree *tree, struct tree_writer **out, struct error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return error_set(err, ERR_NOMEM, "cannot write to %s", tree->name);
    **out = writer_for(tree);
    return 0;
}

struct tree_writer writer_for(struct tree *tree)
{
    return (struct tree_writer){.tree = tree, .dir_fd = -1};
}

void writer_release(struct tree_writer *writer)
{
    io_close(&writer->dir_fd);
    buf_free(&writer->dir);
}

void tree_writer_free(struct tree_writer *writer)
{
    if (writer)
        writer_release(writer);
    free(writer);
}

/* Opens the component of `path` that runs from `start` to `end`. */
static int step_down(const struct tree *tree, int dir_fd, const char *path, size_t start,
                     size_t end, enum parents parents, int *out, struct error *err)
{
    char name[PATH_NAME_MAX_BYTES + 1];
    if (end - start >= sizeof name)
        return error_sys(err, ENAMETOOLONG, "cannot reach %s%s", tree->name, path);
    memcpy(name, path + start, end - start);
    name[end - start] = '\0';

    bool trusted = is_trusted(tree, path, end);
    int flags = PLATFORM_O_SEARCH | O_CLOEXEC | (trusted ? 0 : O_NOFOLLOW);
    *out = openat(dir_fd, name, flags);
    if (*out < 0 && errno == ENOENT && parents == PARENTS_ARE_MADE) {
        if (mkdirat(dir_fd, name, 0777) && errno != EEXIST)
            return error_sys(err, errno, "cannot make the folder %s%.*s", tree->name, (int)end,
                             path);
        *out = openat(dir_fd, name, flags);
    }
    if (*out >= 0)
        return 0;

    int sys = errno;
    struct stat st;
    if (!trusted && sys != ENOENT && !fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) &&
        S_ISLNK(st.st_mode))
        return error_set(err, ERR_REFUSED, "will not reach %s%s through the symbolic link %.*s",
                         tree->name, path, (int)end, path);
    return error_sys(err, sys, "cannot reach %s%s through %.*s", tree->name, path, (int)end, path);
}

/* Drops the cached folder unless it is on the way to the first `len` bytes of `path`. */
static void keep_cache_if_useful(struct tree_writer *writer, const char *path, size_t len)
{
    size_t cached = writer->dir.len;
    unsigned moves = writer->tree->moves;
    if (cached && writer->moves == moves && cached <= len && path[cached] == '/' &&
        !memcmp(writer->dir.data, path, cached))
        return;
    io_close(&writer->dir_fd);
    buf_clear(&writer->dir);
    writer->moves = moves;
}

int writer_descend(struct tree_writer *writer, const char *path, enum parents parents,
                   struct place *out, struct error *err)
{
    struct tree *tree = writer->tree;
    size_t len = path_dir_len(path);
    *out = (struct place){tree, path, path + (len ? len + 1 : 0), tree->fd};
    if (!len)
        return 0;

    keep_cache_if_useful(writer, path, len);
    while (writer->dir.len < len) {
        size_t done = writer->dir.len, start = done ? done + 1 : 0;
        size_t end = start + strcspn(path + start, "/");
        if (!buf_reserve(&writer->dir, end - done)) {
            io_close(&writer->dir_fd);
            buf_clear(&writer->dir);
            return error_set(err, ERR_NOMEM, "cannot reach %s%s", tree->name, path);
        }
        int fd, rc = step_down(tree, done ? writer->dir_fd : tree->fd, path, start, end, parents,
                               &fd, err);
        if (rc)
            return rc;
        io_close(&writer->dir_fd);
        writer->dir_fd = fd;
        buf_put(&writer->dir, path + done, end - done);
    }
    out->dir_fd = writer->dir_fd;
    return 0;
}

int writer_locate(struct tree_writer *writer, const char *path, enum parents parents,
                  struct place *out, struct error *err)
{
    const char *fault = path_fault(path);
    if (fault)
        return error_set(err, ERR_REFUSED, "will not use the name '%s' in %s: it %s", path,
                         writer->tree->name, fault);
    return writer_descend(writer, path, parents, out, err);
}

bool writer_found_nothing(const struct error *err)
{
    return err->code == ERR_IO && (err->sys == ENOENT || err->sys == ENOTDIR);
}

int place_stat(const struct place *place, struct tree_entry *out, struct error *err)
{
    struct stat st;
    *out = (struct tree_entry){.path = place->path, .type = ENTRY_NONE};
    if (fstatat(place->dir_fd, place->name, &st, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : place_error(place, "examine", err);
    struct stat target;
    if (S_ISLNK(st.st_mode) && is_trusted(place->tree, place->path, strlen(place->path)) &&
        !fstatat(place->dir_fd, place->name, &target, 0) &&
        (S_ISDIR(target.st_mode) || (place->tree->trusts_files && S_ISREG(target.st_mode))))
        st = target;
    tree_entry_from_stat(out, &st);
    return 0;
}

int tree_stat(struct tree_writer *writer, const char *path, struct tree_entry *out,
              struct error *err)
{
    struct place place;
    *out = (struct tree_entry){.path = path, .type = ENTRY_NONE};
    int rc = writer_locate(writer, path, PARENTS_MUST_EXIST, &place, err);
    if (rc)
        return writer_found_nothing(err) ? 0 : rc;
    return place_stat(&place, out, err);
}

int tree_open_file(struct tree_writer *writer, const char *path, int *fd, struct tree_entry *seen,
                   struct error *err)
{
    struct place place;
    *fd = -1;
    int rc = writer_locate(writer, path, PARENTS_MUST_EXIST, &place, err);
    if (rc)
        return rc;
    bool follow = place.tree->trusts_files && is_trusted(place.tree, path, strlen(path));
    /* O_NONBLOCK, or a FIFO put in the file's place would hold us for ever. */
    *fd = openat(place.dir_fd, place.name,
                 O_RDONLY | O_NONBLOCK | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    struct stat st;
    if (*fd < 0 || fstat(*fd, &st))
        rc = place_error(&place, "open", err);
    else if (!S_ISREG(st.st_mode))
        rc = error_set(err, ERR_CONFLICT, "cannot open %s%s: it is not a regular file",
                       place.tree->name, path);
    if (rc) {
        io_close(fd);
    } else if (seen) {
        *seen = (struct tree_entry){.path = path};
        tree_entry_from_stat(seen, &st);
    }
    return rc;
}

int tree_read_link(struct tree_writer *writer, const char *path, struct buf *target,
                   struct tree_entry *seen, struct error *err)
{
    struct place place;
    int rc = writer_locate(writer, path, PARENTS_MUST_EXIST, &place, err);
    if (!rc && seen)
        rc = place_stat(&place, seen, err);
    if (rc)
        return rc;
    buf_clear(target);
    char *space = (char *)buf_reserve(target, TREE_TARGET_MAX_BYTES);
    if (!space)
        return error_set(err, ERR_NOMEM, "cannot read the link %s%s", place.tree->name, path);
    ssize_t len = readlinkat(place.dir_fd, place.name, space, TREE_TARGET_MAX_BYTES);
    if (len == TREE_TARGET_MAX_BYTES)
        errno = ENAMETOOLONG;
    if (len < 0 || len == TREE_TARGET_MAX_BYTES)
        return place_error(&place, "read the link", err);
    space[len] = '\0';
    target->len = (size_t)len;
    return 0;
}
