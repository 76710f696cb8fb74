#include "sync/plan/pulled_links.h"

#include "base/path.h"
#include "os/io.h"
#include "os/state_dir.h"
#include "sync/plan/name_folding.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIST_NAME "pulled-links"
#define LIST_MAX_BYTES ((size_t)1 << 30)

static void put_line(struct buf *out, const char *full_path, struct bytes target)
{
    uint64_t place;
    if (full_path && name_folding_key(full_path, strlen(full_path), &place))
        buf_printf(out, "%016" PRIx64 "\n",
                   hash_pair(place, content_hash(0, target.data, target.len)));
    else
        out->failed = true;
}

static int append(const struct buf *lines, struct error *err)
{
    char *list;
    if (state_dir_path(LIST_NAME, &list, err))
        return err->code;
    int fd = open(list, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool written = fd >= 0 && !io_write(fd, lines->data, lines->len);
    if (!written)
        io_close(&fd);
    int rc = written && !close(fd) ? 0 : error_sys(err, errno, "cannot write %s", list);
    free(list);
    return rc;
}

int pulled_links_note(const char *root, const struct batch *writes, struct error *err)
{
    struct buf lines = {0};
    for (size_t i = 0; i < writes->count; i++) {
        const struct op *op = &writes->ops[i];
        if (op->kind != OP_PUT || op->wanted.type != ENTRY_SYMLINK)
            continue;
        char *full = path_join(root, op->path);
        put_line(&lines, full, op->data);
        free(full);
    }
    int rc = lines.failed ? error_set(err, ERR_NOMEM, "cannot note the links that arrive")
             : lines.len  ? append(&lines, err)
                          : 0;
    buf_free(&lines);
    return rc;
}

static int is_listed(const char *full_path, struct bytes target, bool *listed, struct error *err)
{
    struct buf line = {0}, lines = {0};
    char *list;
    if (state_dir_path(LIST_NAME, &list, err))
        return err->code;
    int rc = state_dir_read(list, LIST_MAX_BYTES, &lines, err);
    put_line(&line, full_path, target);
    if (!rc && line.failed)
        rc = error_set(err, ERR_NOMEM, "cannot read %s", list);
    *listed = !rc && lines.len && memmem(lines.data, lines.len, line.data, line.len);
    buf_free(&line);
    buf_free(&lines);
    free(list);
    return rc;
}

int pulled_links_has(const char *full_path, bool *listed, struct error *err)
{
    char target[LINK_MAX_BYTES];
    ssize_t len = readlink(full_path, target, sizeof target);
    *listed = false;
    return len <= 0 ? 0 : is_listed(full_path, (struct bytes){(uint8_t *)target, len}, listed, err);
}

static int check_one(const char *full_path, bool files_too, struct error *err)
{
    struct stat st;
    bool listed;
    if (stat(full_path, &st) || !(files_too || S_ISDIR(st.st_mode)))
        return 0;
    int rc = pulled_links_has(full_path, &listed, err);
    if (rc || !listed)
        return rc;
    error_record(err, ERR_REFUSED, 0, "%s is a link that a pull made, so it is not followed",
                 full_path);
    return error_hint(err, "name the path that it leads to instead");
}

int pulled_links_check(const char *root, const char *named, bool files_too, struct error *err)
{
    char *full = path_join(root, named);
    if (!full)
        return error_set(err, ERR_NOMEM, "cannot look at %s", named);
    int rc = 0;
    for (size_t len = strlen(full); !rc && len > strlen(root); len = path_dir_len(full)) {
        full[len] = '\0';
        rc = check_one(full, files_too, err);
    }
    free(full);
    return rc;
}
