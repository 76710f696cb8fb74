/* A folder as a catalog. */
#include "stage/source/catalog.h"

#include "base/io.h"
#include "base/platform.h"
#include "tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ESCAPES_NAMED_AT_MOST = 5,
    ENTRIES_A_PART = 4096,
};

struct folder_catalog {
    struct catalog base;
    const char *path, *top;
    int fd;
};

/* It keeps open the folder that it read from last. */
struct folder_reader {
    struct buf dir;
    int dir_fd;
    bool has_dir;
};

struct listing {
    struct folder_catalog *folder;
    struct tree_list tree;
    struct hash128 *stamps; /* one for each part */
    struct strmap inodes;   /* the first item of each file that has several names */
    size_t escapes;
};

/* Judged by the text alone. */
static bool leaves_root(const struct tree_entry *link)
{
    long depth = 0;
    for (const char *at = link->path; *at; at++)
        depth += *at == '/';
    for (const char *at = link->target; *at && depth >= 0; at += strspn(at, "/")) {
        size_t len = strcspn(at, "/");
        if (len == 2 && !memcmp(at, "..", 2))
            depth--;
        else if (len > 1 || *at != '.')
            depth++;
        at += len;
    }
    return *link->target == '/' || depth < 0;
}

static void warn_of_escape(struct listing *listing, const struct tree_entry *link)
{
    const struct context *context = listing->folder->base.context;
    bool named = listing->escapes++ < ESCAPES_NAMED_AT_MOST;
    progress_notice(context->progress, named ? NOTICE_WARNING : NOTICE_DETAIL,
                    context->options->follow_links
                        ? "%s/%s links to %s, which does not exist"
                        : "%s/%s links outside the folder, to %s; -L takes what it points to",
                    listing->folder->path, link->path, link->target);
}

/* A folder's own times are left out: its entries show what changed, and a staged copy must not go
 * stale over an ignored file. */
static void stamp(struct hash128 *so_far, const struct tree_entry *entry)
{
    bool is_dir = entry->type == ENTRY_DIR;
    uint64_t state[] = {
        so_far->low,
        so_far->high,
        hash64(entry->path, strlen(entry->path)),
        entry->mode,
        is_dir ? 0 : entry->inode,
        entry->size,
        is_dir ? 0 : (uint64_t)entry->mtime_s,
        is_dir ? 0 : (uint64_t)entry->ctime_ns,
    };
    *so_far = hash128(state, sizeof state);
}

static int add_entry(struct listing *listing, const struct tree_entry *entry, struct buf *name,
                     struct roster *roster, struct error *err)
{
    static const uint8_t types[] = {[ENTRY_FILE] = MEMBER_FILE,
                                    [ENTRY_DIR] = MEMBER_DIR,
                                    [ENTRY_SYMLINK] = MEMBER_SYMLINK,
                                    [ENTRY_OTHER] = MEMBER_OTHER};
    bool escapes = entry->type == ENTRY_SYMLINK && leaves_root(entry);
    if (roster->is_draft && (escapes || entry->hard_linked))
        return error_set(err, ERR_UNSUPPORTED, "%s has to be listed in its turn", entry->path);

    buf_clear(name);
    buf_puts(name, listing->folder->top);
    if (*entry->path)
        buf_put_u8(name, '/');
    buf_puts(name, entry->path);
    struct member member = {
        .path = buf_text(name),
        .target = entry->target,
        .size = entry->size,
        .mtime_s = entry->mtime_s,
        .mode = entry->mode,
        .type = types[entry->type],
    };

    uint64_t key[] = {entry->device, entry->inode};
    struct strmap_item *inode =
        entry->hard_linked ? strmap_add(&listing->inodes, (const char *)key, sizeof key) : NULL;
    if (!member.path || (entry->hard_linked && !inode))
        return error_set(err, ERR_NOMEM, "listing %s", listing->folder->path);
    if (inode && inode->value) {
        member.type = MEMBER_HARDLINK;
        member.target = item_source_path(inode->value);
    }

    struct admission admission;
    int rc = roster_add(roster, &member, &admission, err);
    if (rc)
        return rc;
    if (inode && !inode->value)
        inode->value = admission.item;
    if (escapes && admission.item->state == ITEM_WANTED)
        warn_of_escape(listing, entry);
    return 0;
}

/* The folder itself comes before its entries. */
static int add_part(void *state, size_t number, struct roster *roster, struct error *err)
{
    struct listing *listing = state;
    const struct tree_list *tree = &listing->tree;
    const struct stat *output = roster->context->options->output;
    struct hash128 so_far = {0};
    struct buf name = {0};
    int rc = 0;
    size_t stop = MIN_OF((number + 1) * ENTRIES_A_PART, tree->count + 1);
    for (size_t i = number * ENTRIES_A_PART; i < stop && !rc; i++) {
        const struct tree_entry *entry = i ? &tree->entries[i - 1] : &tree->root;
        if (output && entry->inode == output->st_ino && entry->device == (uint64_t)output->st_dev)
            continue;
        stamp(&so_far, entry);
        rc = add_entry(listing, entry, &name, roster, err);
    }
    listing->stamps[number] = so_far;
    buf_free(&name);
    return rc;
}

static int walk(const struct folder_catalog *self, struct tree_list *tree, struct error *err)
{
    const struct source_options *options = self->base.context->options;
    struct walk_options walking = {
        .threads = self->base.threads,
        .follow_links = options->follow_links,
        .cancel = options->cancel,
    };
    int rc = selection_new(self->path, SELECTION_DATASET, self->base.context->progress,
                           &walking.selection, err);
    /* The roster would drop these anyway, but an excluded folder may be huge or unreadable. */
    for (const char *const *pattern = options->excludes; !rc && pattern && *pattern; pattern++)
        rc = selection_exclude(walking.selection, *pattern, err);
    if (!rc)
        rc = tree_walk(self->path, &walking, tree, err);
    selection_free(walking.selection);
    return rc ? rc : tree_list_complete(self->path, tree, err);
}

static int list(struct catalog *catalog, struct roster *roster, struct error *err)
{
    struct listing listing = {.folder = (struct folder_catalog *)catalog};
    int rc = walk(listing.folder, &listing.tree, err);
    listing.tree.root.path = "";
    size_t parts = listing.tree.count / ENTRIES_A_PART + 1;
    if (!rc && !(listing.stamps = calloc(parts, sizeof *listing.stamps)))
        rc = error_set(err, ERR_NOMEM, "listing %s", listing.folder->path);
    if (!rc)
        rc = roster_add_parts(roster, parts, add_part, &listing, catalog->context->options->jobs,
                              err);
    if (!rc)
        catalog->stamp = hash128(listing.stamps, parts * sizeof *listing.stamps);
    if (listing.escapes > ESCAPES_NAMED_AT_MOST)
        progress_notice(catalog->context->progress, NOTICE_WARNING,
                        "%zu links in all lead outside %s", listing.escapes, listing.folder->path);
    tree_list_free(&listing.tree);
    strmap_free(&listing.inodes);
    free(listing.stamps);
    return rc;
}

static void close_dir(struct folder_reader *reader)
{
    if (reader->has_dir)
        close(reader->dir_fd);
    reader->has_dir = false;
}

/* Returns a descriptor, or -1 with errno set. */
static int open_file(const struct folder_catalog *self, struct folder_reader *reader,
                     const char *path)
{
    size_t len = path_dir_len(path);
    if (len &&
        !(reader->has_dir && reader->dir.len == len && !memcmp(reader->dir.data, path, len))) {
        close_dir(reader);
        buf_clear(&reader->dir);
        buf_put(&reader->dir, path, len);
        char *dir = buf_text(&reader->dir);
        errno = ENOMEM;
        if (!dir || (reader->dir_fd = io_open_at(self->fd, dir, PLATFORM_O_SEARCH)) < 0)
            return -1;
        reader->has_dir = true;
    }
    int follow = self->base.context->options->follow_links ? 0 : O_NOFOLLOW;
    return openat(len ? reader->dir_fd : self->fd, path_base(path),
                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | follow);
}

/* Asking for one byte too many shows that the file has not grown, with no further call. Returns
 * how many bytes there are, or -1 with errno set. */
static ssize_t read_whole(int fd, const struct catalog_request *request)
{
    uint8_t extra;
    struct iovec slices[] = {{request->room, request->bytes}, {&extra, 1}};
    ssize_t got = readv(fd, slices, COUNT_OF(slices));
    return got >= (ssize_t)request->bytes ? got : io_pread(fd, request->room, request->bytes, 0);
}

static bool is_hole(int fd, const struct stat *st, const struct catalog_request *request)
{
#ifdef SEEK_DATA
    if (st->st_blocks < st->st_size / 512) {
        off_t data = lseek(fd, (off_t)request->offset, SEEK_DATA);
        return data < 0 ? errno == ENXIO : (uint64_t)data >= request->offset + request->bytes;
    }
#endif
    return false;
}

/* The same for a piece of a larger file, which must look as it did when it was listed. */
static ssize_t read_part(int fd, const struct catalog_request *request)
{
    const struct member *member = &request->item->member;
    struct stat st;
    if (fstat(fd, &st))
        return -1;
    if ((uint64_t)st.st_size != member->size || st.st_mtime != member->mtime_s)
        return 0;
    if (!is_hole(fd, &st, request))
        return io_pread(fd, request->room, request->bytes, request->offset);
    memset(request->room, 0, request->bytes);
    return (ssize_t)request->bytes;
}

static int read_piece(struct catalog *catalog, void *reader, const struct catalog_request *request,
                      const uint8_t **data, struct error *err)
{
    const struct folder_catalog *self = (const struct folder_catalog *)catalog;
    const char *path = item_source_path(request->item) + strlen(self->top) + 1;
    int fd = open_file(self, reader, path);
    if (fd < 0)
        return error_sys(err, errno, "cannot open %s/%s", self->path, path);
    ssize_t got = request->bytes == request->item->member.size ? read_whole(fd, request)
                                                               : read_part(fd, request);
    int cause = errno;
    io_close(&fd);
    if (got < 0)
        return error_sys(err, cause, "cannot read %s/%s", self->path, path);
    if ((size_t)got != request->bytes) {
        error_record(err, ERR_CONFLICT, 0, "%s/%s changed while it was being read", self->path,
                     path);
        return error_hint(err, "try again once nothing writes to it");
    }
    *data = request->room;
    return 0;
}

static void release_reader(void *state)
{
    struct folder_reader *reader = state;
    close_dir(reader);
    buf_free(&reader->dir);
}

static void release(struct catalog *catalog)
{
    io_close(&((struct folder_catalog *)catalog)->fd);
}

int catalog_open_folder(const struct context *context, const char *path, const char *top,
                        struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {list, sizeof(struct folder_reader), read_piece,
                                                   release_reader, .release = release};
    int rc = catalog_new(&methods, sizeof(struct folder_catalog), context, NULL, out, err);
    if (rc)
        return rc;
    struct folder_catalog *self = (struct folder_catalog *)*out;
    self->path = path;
    self->top = top;
    self->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->fd < 0)
        return error_sys(err, errno, "cannot open %s", path);
    self->base.threads = platform_io_threads(self->fd, context->options->jobs);
    return 0;
}
