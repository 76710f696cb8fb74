/* A folder as a catalog. */
#include "source/indexed/catalog.h"

#include "archive/folder_walk.h"
#include "os/io.h"
#include "os/platform.h"
#include "source/indexed/file_version.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    DANGLING_NAMED_AT_MOST = 5,
    ENTRIES_A_PART = 4096,
};

struct folder_catalog {
    struct catalog base;
    const char *path, *top;
    int fd;
    gid_t group;
    struct folder_links links;
};

/* It keeps open the folder that it read from last. */
struct folder_reader {
    struct buf dir;
    int dir_fd;
    bool has_dir;
};

struct folder_listing {
    struct folder_catalog *folder;
    struct tree_list tree;
    struct hash128 *stamps; /* one for each part */
    struct strmap inodes;   /* the first row of each file that has several names */
    size_t dangling;
};

static int report_link(struct folder_listing *listing, const struct tree_entry *link,
                       enum link_fate fate, struct error *err)
{
    const char *root = listing->folder->path;
    if (fate == LINK_LEAVES) {
        error_record(err, ERR_REFUSED, 0, "%s/%s links outside the folder, to %s", root, link->path,
                     link->target);
        return error_hint(err, "-L (--follow-links) packs what links point to, and --keep-links "
                               "packs the links themselves");
    }
    bool named = listing->dangling++ < DANGLING_NAMED_AT_MOST;
    progress_notice(listing->folder->base.settings->progress,
                    named ? NOTICE_WARNING : NOTICE_DETAIL,
                    "%s/%s links outside the folder, to %s, which does not exist", root, link->path,
                    link->target);
    return 0;
}

static void note_group(struct folder_catalog *self, const struct stat *st, mode_t for_everyone)
{
    if (st->st_gid != self->group && (st->st_mode & for_everyone) != for_everyone)
        self->base.mixed_groups = true;
}

/* The walker does not tell groups. A file's is seen when it is read. */
static void note_folder_group(struct folder_catalog *self, const struct tree_entry *folder)
{
    const mode_t for_everyone = S_IROTH | S_IXOTH;
    struct stat st;
    if (!*folder->path || (folder->mode & for_everyone) == for_everyone)
        return;
    if (fstatat(self->fd, folder->path, &st, 0))
        self->base.mixed_groups = true;
    else
        note_group(self, &st, for_everyone);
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
        entry->target ? hash64(entry->target, strlen(entry->target)) : 0,
    };
    *so_far = hash128(state, sizeof state);
}

static int add_entry(struct folder_listing *listing, const struct tree_entry *entry,
                     struct buf *name, struct member_table *table, struct error *err)
{
    enum link_fate fate =
        entry->target ? folder_links_fate(&listing->folder->links, entry->path) : LINK_KEPT;
    bool escapes = fate == LINK_LEAVES || fate == LINK_DANGLES;
    if (table->is_draft && (escapes || entry->hard_linked))
        return error_set(err, ERR_UNSUPPORTED, "%s has to be listed in its turn", entry->path);

    buf_clear(name);
    buf_puts(name, listing->folder->top);
    if (*entry->path)
        buf_put_u8(name, '/');
    buf_puts(name, entry->path);
    struct member member = folder_walk_member(entry);
    member.path = buf_text(name);
    /* Nobody needs the content's hash until the file has been read. */
    member.hash = entry->type == ENTRY_FILE ? file_version(entry) : 0;

    uint64_t key[] = {entry->device, entry->inode};
    struct strmap_item *inode =
        entry->hard_linked ? strmap_add(&listing->inodes, (const char *)key, sizeof key) : NULL;
    if (!member.path || (entry->hard_linked && !inode))
        return error_set(err, ERR_NOMEM, "listing %s", listing->folder->path);
    if (inode && inode->value) {
        member.type = MEMBER_HARDLINK;
        member.target = member_row_source_path(inode->value);
    }

    struct admission admission;
    int rc = member_table_add(table, &member, &admission, err);
    if (rc)
        return rc;
    if (inode && !inode->value)
        inode->value = admission.row;
    if (entry->type == ENTRY_DIR && table->settings->options->output)
        note_folder_group(listing->folder, entry);
    return escapes && admission.row->state == ROW_WANTED ? report_link(listing, entry, fate, err)
                                                         : 0;
}

/* The folder itself comes before its entries. */
static int add_part(void *state, size_t number, struct member_table *table, struct error *err)
{
    struct folder_listing *listing = state;
    const struct tree_list *tree = &listing->tree;
    const struct stat *output = table->settings->options->output;
    struct hash128 so_far = {0};
    struct buf name = {0};
    int rc = 0;
    size_t stop = MIN_OF((number + 1) * ENTRIES_A_PART, tree->count + 1);
    for (size_t i = number * ENTRIES_A_PART; i < stop && !rc; i++) {
        const struct tree_entry *entry = i ? &tree->entries[i - 1] : &tree->root;
        if (output && entry->inode == output->st_ino && entry->device == (uint64_t)output->st_dev)
            continue;
        stamp(&so_far, entry);
        rc = add_entry(listing, entry, &name, table, err);
    }
    listing->stamps[number] = so_far;
    buf_free(&name);
    return rc;
}

static long longest_unsettled_ms(const struct tree_list *tree)
{
    struct timespec now = {0};
    long longest_ms = 0;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    for (size_t i = 0; i < tree->count; i++)
        if (tree->entries[i].type == ENTRY_FILE)
            longest_ms = MAX_OF(longest_ms, file_version_unsettled_ms(&tree->entries[i], now));
    return longest_ms;
}

static int list(struct catalog *catalog, struct member_table *table, struct error *err)
{
    struct folder_listing listing = {.folder = (struct folder_catalog *)catalog};
    const char *root = listing.folder->path;
    struct walk_options walking = {.threads = catalog->threads};
    int rc =
        folder_walk(&listing.folder->links, root, catalog->settings, walking, &listing.tree, err);
    if (!rc && (rc = tree_list_complete(root, &listing.tree, err)) && err->sys == ELOOP)
        error_hint(err, "a link leads to a folder that holds it: leave it out with --exclude, or "
                        "keep links as they are with --keep-links");
    listing.tree.root.path = "";
    catalog->unsettled_ms = longest_unsettled_ms(&listing.tree);
    size_t parts = listing.tree.count / ENTRIES_A_PART + 1;
    if (!rc && !(listing.stamps = calloc(parts, sizeof *listing.stamps)))
        rc = error_set(err, ERR_NOMEM, "listing %s", listing.folder->path);
    if (!rc)
        rc = member_table_add_parts(table, parts, add_part, &listing,
                                    catalog->settings->options->jobs, err);
    if (!rc)
        catalog->stamp = hash128(listing.stamps, parts * sizeof *listing.stamps);
    if (listing.dangling > DANGLING_NAMED_AT_MOST)
        progress_notice(catalog->settings->progress, NOTICE_WARNING,
                        "%zu links in all lead to nothing outside %s", listing.dangling,
                        listing.folder->path);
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
    bool follow = self->base.settings->options->follow_links ||
                  folder_links_fate(&self->links, path) == LINK_FOLLOWED;
    return openat(len ? reader->dir_fd : self->fd, path_base(path),
                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | (follow ? 0 : O_NOFOLLOW));
}

static bool is_hole(int fd, const struct stat *st, const struct member_chunk *chunk)
{
#ifdef SEEK_DATA
    if (st->st_blocks < st->st_size / 512) {
        off_t data = lseek(fd, (off_t)chunk->offset, SEEK_DATA);
        return data < 0 ? errno == ENXIO : (uint64_t)data >= chunk->offset + chunk->bytes;
    }
#endif
    return false;
}

/* Returns how many bytes there are, or -1 with errno set. */
static ssize_t read_content(int fd, const struct member_chunk *chunk)
{
    struct stat st;
    if (chunk->bytes == chunk->row->member.size || fstat(fd, &st) || !is_hole(fd, &st, chunk))
        return io_pread(fd, chunk->buffer, chunk->bytes, chunk->offset);
    memset(chunk->buffer, 0, chunk->bytes);
    return (ssize_t)chunk->bytes;
}

static int read_chunk(struct catalog *catalog, void *reader, struct member_chunk *chunk,
                      struct error *err)
{
    struct folder_catalog *self = (struct folder_catalog *)catalog;
    const char *path = member_row_source_path(chunk->row) + strlen(self->top) + 1;
    int fd = open_file(self, reader, path);
    if (fd < 0)
        return error_sys(err, errno, "cannot open %s/%s", self->path, path);
    struct stat st;
    ssize_t got = read_content(fd, chunk);
    bool failed = got < 0 || fstat(fd, &st);
    int cause = errno;
    io_close(&fd);
    if (failed)
        return error_sys(err, cause, "cannot read %s/%s", self->path, path);
    if ((size_t)got != chunk->bytes || file_version_of_stat(&st) != chunk->row->member.hash)
        return file_version_conflict(self->path, path, err);
    note_group(self, &st, S_IROTH);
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
    struct folder_catalog *self = (struct folder_catalog *)catalog;
    io_close(&self->fd);
    folder_links_free(&self->links);
}

int catalog_open_folder(const struct read_settings *settings, const char *path, const char *top,
                        struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {list, sizeof(struct folder_reader), read_chunk,
                                                   release_reader, .release = release};
    int rc = catalog_new(&methods, sizeof(struct folder_catalog), settings, NULL, out, err);
    if (rc)
        return rc;
    struct folder_catalog *self = (struct folder_catalog *)*out;
    self->path = path;
    self->top = top;
    self->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat st;
    if (self->fd < 0 || fstat(self->fd, &st))
        return error_sys(err, errno, "cannot open %s", path);
    self->group = st.st_gid;
    self->base.threads = platform_io_threads(self->fd, settings->options->jobs);
    return 0;
}
