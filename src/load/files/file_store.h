/* All the sources of a loader: finding files in them at open, and reading those afterwards. */
#pragma once

#include "base/path.h"
#include "load/files/file_source.h"
#include "load/files/frame_cache.h"
#include "load/files/mapped_files.h"
#include "load/files/node_cache.h"
#include "load/files/zip_member.h"

#include <hpcload.h>

#define STORE_MAX_FILE_BYTES ((uint64_t)INT32_MAX) /* of one that is read whole */

struct file_store {
    /* Source 0 is the folder that was current at open, where lists of files start. The caller's
     * paths follow, and then the single files and the memory that fields add. */
    struct file_source **sources;
    size_t count, cap;
    size_t first_path, path_count;
    uint64_t cache_bytes; /* as the caller gave it */
    struct frame_cache *cache;
    struct node_cache *node_cache; /* NULL until file_store_keep */
    struct file_list pinned;
    hpcload_read_image_fn *read_image; /* the caller's, for whoever decodes these files */
    void *read_image_context;
    struct mapped_files mapped;
};

/* ---- At open, on one thread. ---- */

/* A path that does not exist may hold one range, as in "shard-{000..099}.tar". After a failure the
 * store must still be closed. */
int file_store_open(struct file_store *store, const char *const *paths, size_t path_count,
                    uint64_t cache_bytes, struct error *err);
void file_store_close(struct file_store *store);

static inline struct file_source *file_store_path(const struct file_store *store, size_t i)
{
    return store->sources[store->first_path + i];
}

/* Fills the `list` of each path's source, once. */
int file_store_list(struct file_store *store, struct error *err);

/* Whether a file is named like an archive of samples. */
bool file_store_is_shard_name(const char *name);
/* Whether it is such a file, not hidden, at the top of its source. */
bool file_store_is_shard(const struct file_entry *item);
/* How many of those a listed folder has; 0 for any other source. */
size_t file_store_count_shards(const struct file_source *source);
/* Makes those of the only path the paths, and lists them. There must be some. */
int file_store_enter_shards(struct file_store *store, struct error *err);

/* The file of that name. One in a folder is not looked for until it is read. */
int file_store_find(struct file_store *store, const char *name, struct file_entry *out,
                    struct error *err);

/* Makes an .npz, which is a path or lies in a folder, its `member`. */
int file_store_enter_npz(struct file_store *store, struct file_entry *item, const char *member,
                         struct error *err);

/* Readies an item for file_store_read_range. One that a zip has deflated goes to memory. */
int file_store_pin(struct file_store *store, struct file_entry *item, struct error *err);

/* Once all sources are there: has the node's scratch keep what is costly to read again of these
 * files and of the pinned ones. Of `settings` it takes the flags. */
int file_store_keep(struct file_store *store, const struct file_list *const *lists, size_t count,
                    struct node_cache_settings settings, struct error *err);

/* How many threads suit the file system of `item`. */
int file_store_threads(const struct file_store *store, const struct file_entry *item, int cpus);

/* ---- Afterwards, on any thread. ---- */

#define READER_MAX_UNCHECKED 64

/* What one thread brings. Zero-initialise it and set `store`. */
struct file_reader {
    const struct file_store *store;
    struct buf file;
    struct buf container; /* the .npz that `file` came from */
    struct frame_cache_user cache;
    struct zip_member_reader zip;
    uint64_t bytes_read, read_ns;
    uint32_t unchecked[READER_MAX_UNCHECKED]; /* the sources read since file_reader_check */
    size_t unchecked_count;
    struct buf trusted; /* the stored frames that were read since then on an earlier check's word */
};

void file_reader_free(struct file_reader *reader);
/* Gives reader->file that length. */
int file_reader_make_room(struct file_reader *reader, uint64_t bytes, struct error *err);

/* Fails if an archive or array that was read since the last call is not what it was at open. Call
 * it before the bytes are used: it costs a stat for each of those files. */
int file_reader_check(struct file_reader *reader, struct error *err);

/* These leave it to the caller to name the item in an error. */
int file_store_size(const struct file_store *store, const struct file_entry *item, uint64_t *out,
                    struct error *err);
/* Reads a whole file into reader->file. A member of a pack or a zip is checked by its hash. */
int file_store_load(struct file_reader *reader, const struct file_entry *item, struct error *err);
/* A short cut that reads a file of just the two slices' length straight into them. It returns false
 * for any other length and any trouble, and file_store_load then tells more. */
bool file_store_load_split(struct file_reader *reader, const struct file_entry *item,
                           const struct iovec slices[2]);
/* The range must lie inside the item. */
int file_store_read_range(struct file_reader *reader, const struct file_entry *item,
                          uint64_t offset, void *out, size_t bytes, struct error *err);

/* The item's path. */
struct file_name {
    char text[PATH_MAX_BYTES];
};

struct file_name file_store_name(const struct file_store *store, const struct file_entry *item);

/* ---- Files that lie on no disk. They are added at open. ---- */

/* Takes `source` over, which is NULL if memory ran out. */
int file_store_add_source(struct file_store *store, struct file_source *source, struct error *err);

/* An empty file in memory. Fill its `owned` and append that, then any memory that outlasts it. */
int file_store_add_memory(struct file_store *store, const char *name, struct file_source **out,
                          struct error *err);
int file_store_append_owned(struct file_store *store, struct file_source *source,
                            struct error *err);
int file_store_append(struct file_store *store, struct file_source *source, const void *data,
                      uint64_t bytes, struct error *err);
int file_store_read_memory(const struct file_store *store, const struct file_source *source,
                           uint64_t offset, uint8_t *out, size_t bytes, struct error *err);

/* Makes files when they are loaded, on any thread. It starts a larger structure from malloc. */
struct file_maker {
    uint64_t identity;               /* the same for two that make the same files */
    const struct file_entry *models; /* NULL, or the files that they are named after */
    int (*load)(const struct file_maker *maker, struct file_reader *reader, uint32_t number,
                struct error *err);
    int (*size)(const struct file_maker *maker, uint32_t number, uint64_t *out,
                struct error *err); /* may be NULL */
    struct file_name (*name)(const struct file_maker *maker, const struct file_store *store,
                             uint32_t number);
    void (*release)(struct file_maker *maker);
};

void file_maker_free(struct file_maker *maker); /* takes NULL */
/* Takes the maker over, after a failure too, and lists its files. */
int file_store_add_maker(struct file_store *store, struct file_maker *maker, uint64_t count,
                         struct file_list *out, struct error *err);
/* The same for two lists of the same files. */
uint64_t file_store_identity(const struct file_store *store, const struct file_list *files);
