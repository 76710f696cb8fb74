/* The encoding, with the integers and strings of base/buf.h:
 *
 *     svarint   the time of the census, in ns
 *     for each folder, to the end:
 *         string   its path
 *         svarint  its ctime, in ns
 *         varint   its inode
 *         varints  the length of its names, and of what follows
 *         the names of its files and links as strings; if the two lengths differ, as a zstd frame
 */
#include "stage/census.h"

#include "base/io.h"
#include "base/path.h"
#include "base/platform.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#define TICK_LIMIT_MS 2500 /* the coarsest file systems count in steps of two seconds */
#define ENTRIES_A_JOB 256

/* Every reuse reads the whole census but hardly ever the names, so long lists are compressed. */
#define COMPRESS_FROM_BYTES 8192
#define COMPRESS_LEVEL 1
#define NAMES_LIMIT_BYTES INT32_MAX

static int64_t ctime_of(const struct stat *st)
{
    struct timespec time = platform_ctime(st);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* lstat below `dir_fd`, for a path that may be longer than the kernel takes at once. */
static int look_at(int dir_fd, const char *path, struct stat *st)
{
    if (strlen(path) < PATH_MAX)
        return fstatat(dir_fd, *path ? path : ".", st, AT_SYMLINK_NOFOLLOW);

    char *head = strndup(path, path_dir_len(path));
    int fd = head ? io_open_at(dir_fd, head, O_DIRECTORY) : -1;
    int rc = fd < 0 ? -1 : fstatat(fd, path_base(path), st, AT_SYMLINK_NOFOLLOW);
    int sys = errno;
    io_close(&fd);
    free(head);
    errno = sys;
    return rc;
}

static int read_clock(const char *dir, int64_t *now_ns, struct error *err)
{
    struct stat st;
    if (utimensat(AT_FDCWD, dir, NULL, 0) || stat(dir, &st))
        return error_sys(err, errno, "cannot read the time of %s", dir);
    *now_ns = ctime_of(&st);
    return 0;
}

/* Timestamps move in steps: milliseconds on a disk, seconds on Lustre. A change within the step of
 * our last one would go unseen, so we outwait that step. Returns a time in the next. */
static int await_tick(const char *dir, int64_t *next_ns, struct error *err)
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

static void put_names(struct buf *out, const struct buf *names)
{
    uint8_t *packed = names->len >= COMPRESS_FROM_BYTES ? malloc(names->len) : NULL;
    size_t bytes =
        packed ? ZSTD_compress(packed, names->len - 1, names->data, names->len, COMPRESS_LEVEL) : 0;
    bool plain = !packed || ZSTD_isError(bytes);
    buf_put_varint(out, names->len);
    buf_put_varint(out, plain ? names->len : bytes);
    if (names->len)
        buf_put(out, plain ? names->data : packed, plain ? names->len : bytes);
    free(packed);
}

struct taking {
    const char *dir;
    int dir_fd;
    const struct tree_list *list;
    struct buf *parts; /* one for each job */
};

/* The first entry from `low` on that does not lie in `folder`. */
static size_t end_of(const struct tree_list *list, const char *folder, size_t low)
{
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (path_within(list->entries[middle].path, folder))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Its contents start at entry `first`. */
static int take_folder(const struct taking *taking, const char *folder, size_t first,
                       struct buf *out, struct error *err)
{
    struct stat st;
    if (look_at(taking->dir_fd, folder, &st)) /* an archive may shut its own folders */
        return errno == EACCES ? 0
                               : error_sys(err, errno, "cannot look at %s/%s", taking->dir, folder);

    struct buf names = {0};
    for (size_t i = first, end = end_of(taking->list, folder, first); i < end;) {
        const struct tree_entry *entry = &taking->list->entries[i++];
        if (entry->type == ENTRY_DIR)
            i = end_of(taking->list, entry->path, i);
        else
            buf_put_string(&names, path_base(entry->path));
    }
    buf_put_string(out, folder);
    buf_put_svarint(out, ctime_of(&st));
    buf_put_varint(out, st.st_ino);
    put_names(out, &names);
    out->failed |= names.failed;
    buf_free(&names);
    return 0;
}

static int take_part(void *context, size_t job, struct error *err)
{
    const struct taking *taking = context;
    const struct tree_entry *entries = taking->list->entries;
    size_t stop = MIN_OF((job + 1) * ENTRIES_A_JOB, taking->list->count);
    int rc = job ? 0 : take_folder(taking, "", 0, taking->parts, err);
    for (size_t i = job * ENTRIES_A_JOB; !rc && i < stop; i++)
        if (entries[i].type == ENTRY_DIR)
            rc = take_folder(taking, entries[i].path, i + 1, &taking->parts[job], err);
    return rc;
}

static int take_parts(struct taking *taking, int threads, struct buf *out, struct error *err)
{
    size_t jobs = taking->list->count / ENTRIES_A_JOB + 1;
    if (!(taking->parts = calloc(jobs, sizeof *taking->parts)))
        return error_set(err, ERR_NOMEM, "cannot record %s", taking->dir);
    int rc = thread_team_each(threads, jobs, take_part, taking, err);
    for (struct buf *part = taking->parts; part < taking->parts + jobs; part++) {
        buf_put(out, part->data, part->len);
        out->failed |= part->failed;
        buf_free(part);
    }
    free(taking->parts);
    return rc || !out->failed ? rc : error_set(err, ERR_NOMEM, "cannot record %s", taking->dir);
}

int census_take(const char *dir, const struct tree_list *list, const char *clock_dir, int cpus,
                struct buf *out, struct error *err)
{
    int64_t now_ns;
    int rc = await_tick(clock_dir, &now_ns, err);
    if (rc)
        return rc;
    buf_put_svarint(out, now_ns);

    struct taking taking = {dir, open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), list};
    if (taking.dir_fd < 0)
        return error_sys(err, errno, "cannot open %s", dir);
    rc = take_parts(&taking, platform_io_threads(taking.dir_fd, cpus), out, err);
    io_close(&taking.dir_fd);
    return rc;
}

static bool files_hold(int dir_fd, const char *folder, struct cursor names, uint64_t plain_bytes,
                       int64_t taken_ns)
{
    uint8_t *plain = NULL;
    bool holds = true;
    if (plain_bytes != names.left) {
        plain = plain_bytes && plain_bytes <= NAMES_LIMIT_BYTES ? malloc(plain_bytes) : NULL;
        holds = plain && ZSTD_decompress(plain, plain_bytes, names.at, names.left) == plain_bytes;
        names = cursor_over(plain, plain_bytes);
    }
    while (holds && names.left) {
        char *path = path_join(folder, cursor_string(&names));
        struct stat st;
        holds = path && !names.failed && !look_at(dir_fd, path, &st) && ctime_of(&st) < taken_ns;
        free(path);
    }
    free(plain);
    return holds;
}

bool census_holds(const char *dir, struct cursor census)
{
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int64_t taken_ns = cursor_svarint(&census);
    bool holds = dir_fd >= 0 && !census.failed && census.left;
    while (holds && census.left) {
        const char *folder = cursor_string(&census);
        int64_t ctime_ns = cursor_svarint(&census);
        uint64_t inode = cursor_varint(&census);
        uint64_t plain_bytes = cursor_varint(&census);
        uint64_t bytes = cursor_varint(&census);
        const uint8_t *names = cursor_bytes(&census, bytes);

        struct stat st;
        holds = !census.failed && !look_at(dir_fd, folder, &st) && S_ISDIR(st.st_mode);
        /* A folder as young as the census may have changed since without a trace. Another
         * folder that was moved into its place brings files that only seem old enough. */
        if (holds && (ctime_of(&st) != ctime_ns || ctime_ns >= taken_ns))
            holds = st.st_ino == inode &&
                    files_hold(dir_fd, folder, cursor_over(names, bytes), plain_bytes, taken_ns);
    }
    io_close(&dir_fd);
    return holds;
}
