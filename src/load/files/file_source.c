#include "load/files/file_source.h"

#include "archive/tar/tar_scan.h"
#include "base/hash.h"
#include "base/path.h"
#include "load/files/foreign_formats.h"
#include "load/files/suffix.h"
#include "os/io.h"
#include "os/node/free_space.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PROBE_BYTES 4096
#define PROBES 4
#define BLOCK_BYTES (UINT64_C(1) << 20) /* one request to a parallel file system */

/* Opens the longest start of the path that exists as a file, and leaves the rest in `inner`. */
static int open_outer(struct file_source *source, struct error *err)
{
    char *end = source->path + strlen(source->path);
    source->inner = end;

    while ((source->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0) {
        char *slash = strrchr(source->path, '/');
        if (errno != ENOTDIR || !slash)
            return error_sys(err, errno, "cannot open %s", source->path);
        if (source->inner != end)
            slash[strlen(slash)] = '/';
        *slash = '\0';
        path_tidy(slash + 1);
        source->inner = slash + 1;
    }
    return 0;
}

static int detect_kind(struct file_source *source, struct error *err)
{
    bool is_pack;
    if (pack_detect(&source->input, &is_pack, err))
        return err->code;
    if (is_pack) {
        source->kind = SOURCE_PACK;
        return 0;
    }

    uint8_t block[TAR_BLOCK_BYTES] = {0};
    size_t bytes = MIN_OF(source->input.bytes, sizeof block);
    if (input_read(&source->input, 0, block, bytes, err))
        return err->code;
    source->kind = tar_is_header(block) ? SOURCE_TAR : SOURCE_FILE;

    /* Raw tokens may start with anything, and what torch.save writes is no archive to its users. */
    if (source->kind == SOURCE_FILE && !suffix_ends(source->path, "pt;pth") &&
        (suffix_ends(source->path, "zip;npz")
             ? !memcmp(block, "PK", 2)
             : !memcmp(block, "PK\3\4", 4) && zip_directory_exists(&source->input)))
        source->kind = SOURCE_ZIP;
    return 0;
}

/* The path is made absolute, because the host may change its folder later. */
static int drop_descriptor(struct file_source *source, struct error *err)
{
    char *absolute = realpath(source->path, NULL);
    if (!absolute)
        return error_sys(err, errno, "cannot resolve %s", source->path);
    source->part = (struct input_part){.path = absolute, .bytes = source->input.bytes};
    io_close(&source->fd);
    source->input.fd = -1;
    source->input.parts = &source->part;
    source->input.part_count = 1;
    return 0;
}

static uint64_t stamp_of(const struct stat *st)
{
    struct timespec mtime = platform_mtime(st);
    const uint64_t facts[] = {st->st_ino, st->st_size, mtime.tv_sec, mtime.tv_nsec, st->st_ctime};
    return hash64(facts, sizeof facts);
}

/* A few stretches of a file; of a pack or a zip its end, where its index is summed up. */
static int hash_probes(const struct file_source *source, uint64_t *out, struct error *err)
{
    uint8_t probes[PROBES * PROBE_BYTES];
    uint64_t size = source->input.bytes;
    bool has_index = source->kind == SOURCE_PACK || source->kind == SOURCE_ZIP;
    size_t len = 0;
    for (int i = 0; i < (has_index ? 1 : PROBES); i++) {
        uint64_t at = has_index ? size - MIN_OF(size, PROBE_BYTES) : size / PROBES * i;
        size_t bytes = MIN_OF(size - at, PROBE_BYTES);
        if (input_read(&source->input, at, probes + len, bytes, err))
            return err->code;
        len += bytes;
    }
    *out = hash64(probes, len);
    return 0;
}

int file_source_check(struct file_source *source, struct error *err)
{
    struct stat st;
    if (source->fd < 0 ? stat(source->part.path, &st) : fstat(source->fd, &st))
        return error_sys(err, errno, "cannot read %s any more", source->path);
    if (stamp_of(&st) == source->good_stamp)
        return 0;

    /* People touch their files to keep a purge away, and some mounts number their inodes anew. */
    struct timespec mtime = platform_mtime(&st);
    bool same_time = mtime.tv_sec == source->mtime.tv_sec && mtime.tv_nsec == source->mtime.tv_nsec;
    uint64_t size = st.st_size, probes_hash;
    if (st.st_ino == source->inode ? size >= source->input.bytes
                                   : same_time && size == source->input.bytes) {
        if (hash_probes(source, &probes_hash, err))
            return err->code;
        if (probes_hash == source->probes_hash) {
            source->good_stamp = stamp_of(&st);
            return 0;
        }
    }
    error_record(err, ERR_CONFLICT, 0, "%s was replaced or changed after the loader opened it",
                 source->path);
    return error_hint(err, "give new data a new name, or open the loader again");
}

static int examine(struct file_source *source, bool hold, struct error *err)
{
    struct stat st;
    if (open_outer(source, err))
        return err->code;
    if (fstat(source->fd, &st))
        return error_sys(err, errno, "cannot read %s", source->path);
    if (S_ISDIR(st.st_mode)) {
        source->kind = SOURCE_FOLDER;
        return 0;
    }
    if (!S_ISREG(st.st_mode))
        return error_set(err, ERR_UNSUPPORTED, "%s is neither a folder nor a file", source->path);

    if (input_from_fd(source->fd, source->path, &source->input, err) || detect_kind(source, err))
        return err->code;
    if (source->kind == SOURCE_FILE && *source->inner) {
        error_record(err, ERR_UNSUPPORTED, 0,
                     "cannot open %s/%s: %s is neither a folder, a pack, a plain tar nor a zip",
                     source->path, source->inner, source->path);
        return foreign_formats_hint(source->path, err);
    }
    struct fs_info fs;
    source->is_shared = platform_fs_info(source->fd, &fs) || !free_space_is_local(&fs);
    source->device = st.st_dev;
    source->inode = st.st_ino;
    source->mtime = platform_mtime(&st);
    source->good_stamp = stamp_of(&st);
    if (hash_probes(source, &source->probes_hash, err) || (!hold && drop_descriptor(source, err)))
        return err->code;
    if (source->kind == SOURCE_ZIP)
        return zip_directory_load(&source->input, &source->zip, err);
    return source->kind == SOURCE_PACK ? pack_open_input(&source->input, &source->pack, err) : 0;
}

int file_source_open(const char *path, uint32_t number, bool hold, struct file_source **out,
                     struct error *err)
{
    struct file_source *source = malloc(sizeof *source);
    if (!source)
        return error_set(err, ERR_NOMEM, "opening %s", path);
    *source = (struct file_source){.number = number, .fd = -1, .path = strdup(path)};

    int rc =
        source->path ? examine(source, hold, err) : error_set(err, ERR_NOMEM, "opening %s", path);
    if (rc) {
        file_source_close(source);
        return rc;
    }
    *out = source;
    return 0;
}

size_t file_source_block_count(const struct file_source *source)
{
    return source->pack ? pack_info(source->pack)->frame_count
                        : (source->input.bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

size_t file_source_block_at(const struct file_source *source, uint64_t position)
{
    return source->pack ? pack_frame_at(source->pack, position) : position / BLOCK_BYTES;
}

struct pack_frame file_source_block(const struct file_source *source, size_t number)
{
    if (source->pack)
        return pack_frame(source->pack, number);
    uint64_t position = number * BLOCK_BYTES;
    size_t bytes = MIN_OF(BLOCK_BYTES, source->input.bytes - position);
    return (struct pack_frame){position, bytes, true, position, bytes};
}

static size_t checked_frames_bytes(const struct file_source *source)
{
    return file_source_block_count(source) * sizeof *source->checked_frames;
}

int file_source_expect_parts(struct file_source *source, struct error *err)
{
    if (source->checked_frames || !pack_info(source->pack)->stored_bytes)
        return 0;
    void *table = mmap(NULL, checked_frames_bytes(source), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return error_set(err, ERR_NOMEM, "opening %s", source->path);
    source->checked_frames = table;
    return 0;
}

void file_source_close(struct file_source *source)
{
    if (!source)
        return;
    if (source->checked_frames)
        munmap((void *)source->checked_frames, checked_frames_bytes(source));
    pack_close(source->pack);
    zip_directory_free(&source->zip);
    free(source->spans);
    buf_free(&source->owned);
    io_close(&source->fd);
    arena_free(&source->names);
    free(source->list.items);
    free(source->replaced.items);
    free(source->whole.items);
    free(source->extents);
    free((char *)source->part.path);
    free(source->path);
    free(source);
}

int file_source_add_extent(struct file_source *source, struct file_extent extent, uint32_t *out,
                           struct error *err)
{
    if (source->extent_count == EXTENT_SELF)
        return error_set(err, ERR_REFUSED, "%s has over four billion members", source->path);
    struct file_extent *extents =
        array_grow(source->extents, &source->extent_cap, source->extent_count + 1, sizeof extent);
    if (!extents)
        return error_set(err, ERR_NOMEM, "listing %s", source->path);
    source->extents = extents;
    *out = source->extent_count++;
    extents[*out] = extent;
    return 0;
}

int file_list_add(struct file_list *list, struct file_entry item, struct error *err)
{
    struct file_entry *items = array_grow(list->items, &list->cap, list->count + 1, sizeof item);
    if (!items)
        return error_set(err, ERR_NOMEM, "listing the samples");
    list->items = items;
    items[list->count++] = item;
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    const struct file_entry *x = a, *y = b;
    int order = path_compare(x->name, y->name);
    return order ? order : (x->extent > y->extent) - (x->extent < y->extent);
}

void file_list_sort(struct file_list *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_entries);
}

struct file_entry *file_list_seek(const struct file_list *list, const char *name)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(list->items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->count ? &list->items[low] : NULL;
}
