/* One place that files come from: a folder, a pack, a plain tar, a zip, one file, or memory. */
#pragma once

#include "archive/pack/pack_reader.h"
#include "archive/zip/zip_directory.h"
#include "base/arena.h"

#include <time.h>

enum file_source_kind {
    SOURCE_FOLDER,
    SOURCE_PACK,
    SOURCE_TAR,
    SOURCE_ZIP,
    SOURCE_FILE,
    SOURCE_MEMORY, /* one file, of `spans` */
    SOURCE_MADE,   /* the files of a `maker`, which an entry's `extent` numbers */
};

/* A file in a source. There may be millions, so it is kept small. */
struct file_entry {
    const char *name; /* below the source's root */
    uint32_t source;
    uint32_t extent; /* indexes an archive's `extents`, in its order; 0 in a folder; or: */
};

#define EXTENT_DIR UINT32_MAX
#define EXTENT_GAP (UINT32_MAX - 1)  /* a file that a sample lacks; `name` is one that it has */
#define EXTENT_LOST (UINT32_MAX - 2) /* a link that leads to no file in the source */
#define EXTENT_SELF (UINT32_MAX - 3) /* the source's own file */

#define LINK_SIZE UINT64_MAX /* of a symlink that has yet to be followed */

struct file_extent {
    union {
        uint64_t position;
        const char *target;
    };
    uint64_t size;
    union {
        uint64_t hash;
        uint64_t zip_number; /* in the directory; `position` is found when it is pinned */
    };
};

struct memory_span {
    const uint8_t *data;
    uint64_t start, bytes;
};

struct file_list {
    struct file_entry *items;
    size_t count, cap;
};

struct file_source {
    enum file_source_kind kind;
    uint32_t number;
    char *path;        /* of the folder or file, as the caller gave it */
    const char *inner; /* the folder inside an archive that the caller's path went on to, or "" */
    int fd;            /* -1 for a file that is opened for each read */
    struct input input;
    struct input_part part;
    struct pack *pack;
    struct zip_directory zip;
    uint64_t device;
    bool is_shared; /* a file on storage that is not known to be this node's */
    /* Of a pack whose members are read in parts: for each stored frame, the `good_stamp` under
     * which it passed its checksum. Forked children share it. */
    atomic_uint_least64_t *checked_frames;

    struct memory_span *spans;
    size_t span_count, span_cap;
    struct buf owned; /* the first span */
    struct file_maker *maker;

    /* How a file was at open, for file_source_check. */
    uint64_t inode, probes_hash;
    struct timespec mtime;
    atomic_uint_least64_t good_stamp; /* of the last stat under which it proved to be the same */

    bool listed;
    struct file_list list; /* files and folders, in path_compare order */
    struct file_extent *extents;
    size_t extent_count, extent_cap;
    struct file_list replaced; /* members of a tar that a later one of the same name follows */
    struct file_list whole;    /* all members by their whole paths, if there is an `inner` */
    struct arena names;
};

/* Tells the kind by content. With `hold`, a file's descriptor is kept open. */
int file_source_open(const char *path, uint32_t number, bool hold, struct file_source **out,
                     struct error *err);
void file_source_close(struct file_source *source); /* takes NULL */

static inline struct file_entry file_source_entry(const struct file_source *source)
{
    return (struct file_entry){source->path, source->number, EXTENT_SELF};
}

/* Fails with ERR_CONFLICT if what has been read from a file so far may not be what it held at open.
 * A file that was only touched or appended to passes. Any thread may call this. */
int file_source_check(struct file_source *source, struct error *err);

/* A file's content in blocks: a pack's are its frames, and any other's are all stored. */
size_t file_source_block_count(const struct file_source *source);
size_t file_source_block_at(const struct file_source *source, uint64_t position);
struct pack_frame file_source_block(const struct file_source *source, size_t number);

/* Gives a pack its `checked_frames`. */
int file_source_expect_parts(struct file_source *source, struct error *err);

int file_source_add_extent(struct file_source *source, struct file_extent extent, uint32_t *out,
                           struct error *err);

int file_list_add(struct file_list *list, struct file_entry item, struct error *err);
/* By name, then by extent. */
void file_list_sort(struct file_list *list);
/* In a sorted list, the first entry that does not come before `name`; or NULL. */
struct file_entry *file_list_seek(const struct file_list *list, const char *name);
