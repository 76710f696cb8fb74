/* The encoding, with the integers and strings of base/buf.h:
 *
 *     svarint   the time of the manifest, in ns
 *     for each block, to the end:
 *         varints  its length, and that of the zstd frame that follows and holds it
 *
 * A block is one thread's work. It has, for the root and then each entry in order:
 *
 *     string   its path
 *     u8       its type
 *     varint   a folder's inode, or the size of anything else
 *     svarint  a folder's ctime, or the mtime of anything else, in ns */
#include "stage/publish/manifest.h"

#include "base/path.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#define TICK_LIMIT_MS 2500 /* the coarsest file systems count in steps of two seconds */
#define BLOCK_ENTRIES 512
#define BLOCK_LIMIT_BYTES ((size_t)BLOCK_ENTRIES * 2 * PATH_MAX_BYTES)
#define COMPRESS_LEVEL 1

struct manifest_row {
    const char *path;
    uint8_t type;
    uint64_t number;
    int64_t time_ns;
};

static struct manifest_row row_of(const struct tree_entry *entry)
{
    if (entry->type == ENTRY_DIR)
        return (struct manifest_row){entry->path, ENTRY_DIR, entry->inode, entry->ctime_ns};
    /* It may wrap, for it is only compared. */
    uint64_t mtime_ns = (uint64_t)entry->mtime_s * 1000000000 + entry->mtime_ns;
    return (struct manifest_row){entry->path, entry->type, entry->size, (int64_t)mtime_ns};
}

/* Looks at paths below a root. It keeps the last folder open, which spares the kernel the way. */
struct prober {
    int root_fd, dir_fd;
    const char *last; /* a path in that folder */
};

static bool probe(struct prober *prober, const char *path, struct tree_entry *out)
{
    size_t len = path_dir_len(path);
    if (len && (prober->dir_fd < 0 || path_dir_len(prober->last) != len ||
                memcmp(prober->last, path, len))) {
        io_close(&prober->dir_fd);
        char *dir = strndup(path, len);
        prober->dir_fd = dir ? io_open_at(prober->root_fd, dir, PLATFORM_O_SEARCH) : -1;
        prober->last = path;
        free(dir);
        if (prober->dir_fd < 0)
            return false;
    }
    struct stat st;
    if (fstatat(len ? prober->dir_fd : prober->root_fd, *path ? path_base(path) : ".", &st,
                AT_SYMLINK_NOFOLLOW))
        return false;
    *out = (struct tree_entry){.path = path};
    tree_entry_from_stat(out, &st);
    return true;
}

static int read_clock(const char *dir, int64_t *now_ns, struct error *err)
{
    struct stat st;
    struct tree_entry entry;
    if (utimensat(AT_FDCWD, dir, NULL, 0) || stat(dir, &st))
        return error_sys(err, errno, "cannot read the time of %s", dir);
    tree_entry_from_stat(&entry, &st);
    *now_ns = entry.ctime_ns;
    return 0;
}

int manifest_await_tick(const char *dir, int64_t *next_ns, struct error *err)
{
    int64_t first_ns;
    uint64_t start_ms = platform_now_ms();
    int rc = read_clock(dir, &first_ns, err);
    while (!rc && !(rc = read_clock(dir, next_ns, err)) && *next_ns == first_ns) {
        long waited_ms = (long)(platform_now_ms() - start_ms);
        if (waited_ms > TICK_LIMIT_MS)
            break;
        platform_sleep_ms(1 + waited_ms / 8);
    }
    return rc;
}

/* ---- Taking one ---- */

struct taking {
    const char *dir;
    int dir_fd;
    const struct tree_list *list;
    struct buf *blocks;
};

static void put_block(struct buf *out, const struct buf *rows)
{
    size_t room = ZSTD_compressBound(rows->len);
    uint8_t *frame = rows->failed ? NULL : malloc(room);
    size_t bytes = frame ? ZSTD_compress(frame, room, rows->data, rows->len, COMPRESS_LEVEL) : 0;
    out->failed |= !frame || ZSTD_isError(bytes);
    if (!out->failed) {
        buf_put_varint(out, rows->len);
        buf_put_varint(out, bytes);
        buf_put(out, frame, bytes);
    }
    free(frame);
}

static int take_block(void *context, size_t block, struct error *err)
{
    const struct taking *taking = context;
    const struct tree_list *list = taking->list;
    struct prober prober = {taking->dir_fd, -1};
    struct buf rows = {0};
    int rc = 0;
    size_t end = MIN_OF((block + 1) * BLOCK_ENTRIES, list->count + 1);
    for (size_t i = block * BLOCK_ENTRIES; !rc && i < end; i++) {
        struct tree_entry entry = i ? list->entries[i - 1] : list->root;
        uint64_t listed_inode = entry.inode;
        if (entry.type == ENTRY_DIR && !probe(&prober, entry.path, &entry)) {
            rc = error_sys(err, errno, "cannot look at %s/%s", taking->dir, entry.path);
        } else {
            struct manifest_row row = row_of(&entry);
            /* A folder that was merged into another may hold more than the list knows of. */
            if (entry.inode != listed_inode)
                row.time_ns = 0;
            buf_put_string(&rows, row.path);
            buf_put_u8(&rows, row.type);
            buf_put_varint(&rows, row.number);
            buf_put_svarint(&rows, row.time_ns);
        }
    }
    if (!rc)
        put_block(&taking->blocks[block], &rows);
    io_close(&prober.dir_fd);
    buf_free(&rows);
    return rc;
}

static int take_blocks(struct taking *taking, int threads, struct buf *out, struct error *err)
{
    size_t count = taking->list->count / BLOCK_ENTRIES + 1;
    if (!(taking->blocks = calloc(count, sizeof *taking->blocks)))
        return error_set(err, ERR_NOMEM, "cannot record %s", taking->dir);
    int rc = thread_team_each(threads, count, take_block, taking, err);
    for (struct buf *block = taking->blocks; block < taking->blocks + count; block++) {
        if (block->len)
            buf_put(out, block->data, block->len);
        out->failed |= block->failed;
        buf_free(block);
    }
    free(taking->blocks);
    return rc || !out->failed ? rc : error_set(err, ERR_NOMEM, "cannot record %s", taking->dir);
}

int manifest_write(const char *dir, const struct tree_list *list, const char *clock_dir, int cpus,
                   struct buf *out, struct error *err)
{
    int64_t now_ns;
    int rc = manifest_await_tick(clock_dir, &now_ns, err);
    if (rc)
        return rc;
    buf_put_svarint(out, now_ns);

    struct taking taking = {dir, open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), list};
    if (taking.dir_fd < 0)
        return error_sys(err, errno, "cannot open %s", dir);
    rc = take_blocks(&taking, platform_io_threads(taking.dir_fd, cpus), out, err);
    io_close(&taking.dir_fd);
    return rc;
}

/* ---- Reading one ---- */

struct reading {
    int64_t taken_ns;
    struct cursor *blocks;
    size_t count;
    void (*visit)(struct reading *reading, struct cursor *rows);
    atomic_uint findings;

    int dir_fd;                   /* for manifest_check */
    const struct tree_list *list; /* for manifest_compare */
    uint8_t *matches;
};

static bool next_row(struct cursor *rows, struct manifest_row *row)
{
    if (!rows->left)
        return false;
    row->path = cursor_string(rows);
    row->type = cursor_u8(rows);
    row->number = cursor_varint(rows);
    row->time_ns = cursor_svarint(rows);
    return !rows->failed;
}

static int read_block(void *context, size_t block, struct error *err)
{
    (void)err;
    struct reading *reading = context;
    struct cursor in = reading->blocks[block];
    uint64_t plain_bytes = cursor_varint(&in), bytes = cursor_varint(&in);
    uint8_t *plain = plain_bytes && plain_bytes <= BLOCK_LIMIT_BYTES ? malloc(plain_bytes) : NULL;
    struct cursor rows = {.failed = true};
    if (plain && ZSTD_decompress(plain, plain_bytes, in.at, bytes) == plain_bytes) {
        rows = cursor_over(plain, plain_bytes);
        reading->visit(reading, &rows);
    }
    if (rows.failed)
        reading->findings |= MANIFEST_UNKNOWN;
    free(plain);
    return 0;
}

static unsigned read_manifest(struct reading *reading, struct cursor manifest, int threads)
{
    struct error ignored;
    reading->taken_ns = cursor_svarint(&manifest);
    for (size_t cap = 0; manifest.left && !manifest.failed; reading->count++) {
        struct cursor *blocks =
            array_grow(reading->blocks, &cap, reading->count + 1, sizeof *blocks);
        if (!blocks)
            break;
        reading->blocks = blocks;
        blocks[reading->count] = manifest;
        (void)cursor_varint(&manifest);
        (void)cursor_bytes(&manifest, cursor_varint(&manifest));
    }
    if (manifest.failed || manifest.left || !reading->count ||
        thread_team_each(threads, reading->count, read_block, reading, &ignored))
        reading->findings |= MANIFEST_UNKNOWN;
    free(reading->blocks);
    return reading->findings;
}

static unsigned judge(struct manifest_row then, const struct tree_entry *entry, int64_t taken_ns)
{
    struct manifest_row now = row_of(entry);
    if (now.type != then.type)
        return MANIFEST_TOUCHED;
    if (now.type != ENTRY_DIR)
        return entry->ctime_ns >= taken_ns || now.number != then.number ? MANIFEST_TOUCHED : 0;
    /* A folder as young as the manifest may have changed since without a trace. Another folder that
     * was moved into its place brings files that only seem old enough. */
    if (now.time_ns == then.time_ns && now.time_ns < taken_ns)
        return 0;
    return now.number == then.number ? MANIFEST_ADDED : MANIFEST_TOUCHED;
}

static void check_rows(struct reading *reading, struct cursor *rows)
{
    struct prober prober = {reading->dir_fd, -1};
    unsigned findings = 0;
    struct tree_entry entry;
    for (struct manifest_row row;
         !(reading->findings & MANIFEST_TOUCHED) && next_row(rows, &row);) {
        if (probe(&prober, row.path, &entry))
            findings |= judge(row, &entry, reading->taken_ns);
        else
            findings |= errno == ENOENT ? MANIFEST_MISSING : MANIFEST_UNKNOWN;
    }
    reading->findings |= findings;
    io_close(&prober.dir_fd);
}

int64_t manifest_time_ns(struct cursor manifest)
{
    return cursor_svarint(&manifest);
}

unsigned manifest_check(const char *dir, struct cursor manifest, int cpus)
{
    struct reading reading = {.visit = check_rows,
                              .dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (reading.dir_fd < 0)
        return errno == ENOENT ? MANIFEST_MISSING : MANIFEST_UNKNOWN;
    unsigned findings =
        read_manifest(&reading, manifest, platform_io_threads(reading.dir_fd, cpus));
    io_close(&reading.dir_fd);
    return findings;
}

static void compare_rows(struct reading *reading, struct cursor *rows)
{
    for (struct manifest_row then; next_row(rows, &then);) {
        const struct tree_entry *entry = tree_list_find(reading->list, then.path);
        if (!entry || entry->type != then.type)
            continue;
        struct manifest_row now = row_of(entry);
        bool same =
            now.type == ENTRY_DIR || (now.number == then.number && now.time_ns == then.time_ns);
        reading->matches[entry - reading->list->entries] =
            same ? MANIFEST_AS_STAGED : MANIFEST_CHANGED;
    }
}

bool manifest_compare(struct cursor manifest, const struct tree_list *list, int cpus,
                      uint8_t *matches, int64_t *taken_ns)
{
    struct reading reading = {.visit = compare_rows, .list = list};
    reading.matches = matches;
    bool read = !read_manifest(&reading, manifest, cpus);
    *taken_ns = reading.taken_ns;
    return read;
}
