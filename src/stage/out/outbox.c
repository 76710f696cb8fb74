#include "stage/out/outbox.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/node/own_path.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COPY_BYTES (1 << 20)
#define HEADER_BYTES 100 /* SQLite's, which has a count of changes; its log's has the salts */
#define DATABASE_TRIES 3
#define CHANGED EAGAIN

struct filling {
    const char *box, *root, *home;
    struct listing *listing;
    struct strmap listed;
    uint8_t *buffer;
};

/* The functions here return 0 or errno. */

static int list(struct filling *filling, const char *path)
{
    struct stat st;
    struct error ignored;
    struct tree_entry entry = {0};
    if (strmap_find(&filling->listed, path, strlen(path)))
        return 0;
    if (!strmap_add(&filling->listed, path, strlen(path)))
        return ENOMEM;
    if (!lstat(own_path_in(filling->box, path).text, &st))
        tree_entry_from_stat(&entry, &st);
    else if (errno != ENOENT && errno != ENOTDIR)
        return errno;
    struct path_state state = path_state_from_entry(&entry);
    return listing_add(filling->listing, path, &state, &ignored) ? ENOMEM : 0;
}

static int add_folder(struct filling *filling, const struct out_file *folder)
{
    if (!folder || strmap_find(&filling->listed, folder->path, strlen(folder->path)))
        return 0;
    struct stat st;
    int sys = add_folder(filling, folder->folder);
    if (sys)
        return sys;
    if (lstat(own_path_in(filling->root, folder->path).text, &st))
        return errno;
    if (!S_ISDIR(st.st_mode))
        return CHANGED;
    if (mkdir(own_path_in(filling->box, folder->path).text, (st.st_mode & 0777) | S_IRWXU))
        return errno;
    return list(filling, folder->path);
}

/* An open file, as it was before a copy began. */
struct original {
    int fd;
    struct stat st;
    uint8_t header[HEADER_BYTES];
};

static int open_original(const char *path, struct original *out)
{
    *out = (struct original){open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    return out->fd < 0 || fstat(out->fd, &out->st) ||
                   io_pread(out->fd, out->header, HEADER_BYTES, 0) < 0
               ? errno
               : 0;
}

static uint64_t version_of(const struct stat *st)
{
    struct tree_entry entry;
    tree_entry_from_stat(&entry, st);
    return out_version(&entry);
}

static int confirm(const struct original *before, bool may_grow)
{
    struct stat st;
    uint8_t header[HEADER_BYTES];
    size_t len = MIN_OF((uint64_t)before->st.st_size, HEADER_BYTES);
    if (fstat(before->fd, &st) || io_pread(before->fd, header, len, 0) < 0)
        return errno;
    bool same =
        may_grow ? st.st_size >= before->st.st_size : version_of(&st) == version_of(&before->st);
    return same && !memcmp(header, before->header, len) ? 0 : CHANGED;
}

static int copy(const struct filling *filling, const struct original *from, const char *to)
{
    int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, from->st.st_mode & 0777);
    int sys = fd < 0 ? errno : 0;
    for (uint64_t at = 0, size = (uint64_t)from->st.st_size; !sys && at < size; at += COPY_BYTES) {
        size_t len = MIN_OF(size - at, COPY_BYTES);
        ssize_t got = io_pread(from->fd, filling->buffer, len, at);
        if (got >= 0 && (size_t)got < len)
            sys = CHANGED;
        else if (got < 0 || io_write(fd, filling->buffer, len))
            sys = errno;
    }
    struct timespec mtime = platform_mtime(&from->st);
    if (!sys && futimens(fd, (struct timespec[]){mtime, mtime}))
        sys = errno;
    if (fd >= 0 && close(fd) && !sys)
        sys = errno;
    return sys;
}

static int copy_file(const struct filling *filling, const struct out_file *file, const char *from,
                     const char *to)
{
    struct original original;
    bool grows = file->log_name || file->held;
    int sys = open_original(from, &original);
    if (!sys &&
        (grows ? (uint64_t)original.st.st_size < file->bytes
               : version_of(&original.st) != file->version || platform_has_writer(original.fd)))
        sys = CHANGED;
    if (!sys)
        sys = copy(filling, &original, to);
    if (!sys)
        sys = confirm(&original, grows);
    io_close(&original.fd);
    if (sys)
        (void)unlink(to);
    return sys;
}

static int link_file(const struct out_file *file, const char *from, const char *to)
{
    struct stat st;
    if (link(from, to))
        return errno;
    int sys = lstat(to, &st) ? errno : version_of(&st) != file->version ? CHANGED : 0;
    if (sys)
        (void)unlink(to);
    return sys;
}

/* A link into {out} by its full path would lead nowhere at the destination. One that
 * out_likeness_complete has anchored there becomes what it was. */
static int copy_link(const struct filling *filling, const struct out_file *file, const char *from,
                     const char *to)
{
    char target[TREE_TARGET_MAX_BYTES];
    ssize_t len = readlink(from, target, sizeof target - 1);
    if (len < 0)
        return errno == EINVAL ? CHANGED : errno;
    target[len] = '\0';
    struct buf text = {0};
    const char *rest = target;
    if (path_within(target, filling->root)) {
        for (const struct out_file *up = file->folder; up; up = up->folder)
            buf_puts(&text, "../");
        rest += strlen(filling->root);
        rest = rest[strspn(rest, "/")] ? rest + strspn(rest, "/") : ".";
    }
    struct own_path anchor =
        own_path_in(filling->home ? filling->home : "", file->folder ? file->folder->path : "");
    size_t anchor_len = strlen(anchor.text);
    if (rest == target && filling->home && path_within(target, anchor.text) &&
        strstr(target + anchor_len, "/.."))
        rest += anchor_len + strspn(target + anchor_len, "/");
    buf_puts(&text, rest);
    int sys = !buf_text(&text) ? ENOMEM : symlink(buf_text(&text), to) ? errno : 0;
    buf_free(&text);
    return sys;
}

/* A database is whole between two transactions. One with a write-ahead log is whole with that log,
 * as long as it does not change and the log only grows. */
static int copy_database(const struct filling *filling, const char *from, const char *to,
                         bool abandoned)
{
    static const char *const ends[] = {"", "-wal", "-journal"};
    struct original files[COUNT_OF(ends)], *journal = &files[2];
    int sys = 0;
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        int cause = open_original(own_path("%s%s", from, ends[i]).text, &files[i]);
        sys = sys || (i && cause == ENOENT) ? sys : cause;
    }
    if (!journal->header[0])
        io_close(&journal->fd);
    if (!sys && journal->fd >= 0 && !abandoned)
        sys = CHANGED;
    for (size_t i = 0; !sys && i < COUNT_OF(ends); i++)
        sys = files[i].fd < 0 ? 0 : copy(filling, &files[i], own_path("%s%s", to, ends[i]).text);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        sys = sys || files[i].fd < 0 ? sys : confirm(&files[i], i == 1);
        io_close(&files[i].fd);
    }
    for (size_t i = 0; sys && i < COUNT_OF(ends); i++)
        (void)unlink(own_path("%s%s", to, ends[i]).text);
    return sys;
}

static int add_file(const struct filling *filling, const struct out_file *file)
{
    struct own_path from = own_path_in(filling->root, file->path),
                    to = own_path_in(filling->box, file->path);
    if (file->type == ENTRY_SYMLINK)
        return copy_link(filling, file, from.text, to.text);
    int sys = CHANGED;
    for (int tries = 0; file->database && sys == CHANGED && tries < DATABASE_TRIES; tries++)
        sys = copy_database(filling, from.text, to.text, !file->held);
    if (file->database)
        return sys;
    bool in_motion = file->log_name || file->held || (file->opened_ms && file->replaced_bytes);
    sys = in_motion ? copy_file(filling, file, from.text, to.text)
                    : link_file(file, from.text, to.text);
    if (!sys || sys == CHANGED || sys == ENOENT)
        return sys;
    /* The disk may have no room for a copy, or its file system no hard links. */
    return in_motion ? link_file(file, from.text, to.text)
                     : copy_file(filling, file, from.text, to.text);
}

/* A journal that is listed as missing is taken from the destination. */
static int list_with_journals(struct filling *filling, const struct out_file *file)
{
    int sys = list(filling, file->path);
    if (!sys && file->database)
        sys = list(filling, own_path("%s-wal", file->path).text);
    if (!sys && file->database)
        sys = list(filling, own_path("%s-journal", file->path).text);
    return sys;
}

static int add(struct filling *filling, const struct out_file *file)
{
    if (file->type == ENTRY_DIR)
        return add_folder(filling, file);
    int sys = file->type ? add_folder(filling, file->folder) : 0;
    if (!sys && file->type)
        sys = add_file(filling, file);
    return sys ? sys : list_with_journals(filling, file);
}

int outbox_fill(const char *box, struct out_table *table, enum out_fate fate, struct listing *out,
                struct error *err)
{
    struct filling filling = {box, table->root, table->home, out, .buffer = malloc(COPY_BYTES)};
    int rc = 0;
    if (!filling.buffer)
        rc = error_set(err, ERR_NOMEM, "cannot create %s", box);
    else if (mkdir(box, 0700) ||
             chmod(box, 0755)) /* the engine would keep a private one's files so */
        rc = error_sys(err, errno, "cannot create %s", box);
    FOR_EACH_PENDING (file, table) {
        int sys = !rc && file->pending && file->fate == fate ? add(&filling, file) : 0;
        file->missed = sys == CHANGED || sys == ENOENT || sys == ENOTDIR;
        if (file->missed)
            file->fate = OUT_WAIT;
        else if (sys)
            rc = error_sys(err, sys, "cannot set %s/%s aside for its delivery", table->root,
                           file->path);
    }
    listing_sort(out);
    strmap_free(&filling.listed);
    free(filling.buffer);
    return rc;
}
