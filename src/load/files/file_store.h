/* All the sources of a loader: finding files in them at open, and reading those afterwards. */
#ifndef HPC_FILE_STORE_H
#define HPC_FILE_STORE_H

#include "base/path.h"
#include "load/files/file_source.h"
#include "load/files/frame_cache.h"

#define STORE_MAX_FILE_BYTES ((uint64_t)INT32_MAX) /* of one that is read whole */

struct store {
    /* Source 0 is the folder that was current at open, where lists of files start. The caller's
     * paths follow, and then the single files that store_pin adds. */
    struct source **sources;
    size_t count, cap;
    size_t first_path, path_count;
    struct cache *cache;
};

/* ---- At open, on one thread. ---- */

/* A path that does not exist may hold one range, as in "shard-{000..099}.tar". After a failure the
 * store must still be closed. */
int store_open(struct store *store, const char *const *paths, size_t path_count,
               uint64_t cache_bytes, struct error *err);
void store_close(struct store *store);

static inline struct source *store_path(const struct store *store, size_t i)
{
    return store->sources[store->first_path + i];
}

/* Fills the `list` of each path's source, once. */
int store_list(struct store *store, struct error *err);

/* Whether a file is named like an archive of samples. */
bool store_is_shard_name(const char *name);
/* Whether it is such a file, not hidden, at the top of its source. */
bool store_is_shard(const struct item *item);
/* How many of those a listed folder has; 0 for any other source. */
size_t store_count_shards(const struct source *source);
/* Makes those of the only path the paths, and lists them. There must be some. */
int store_enter_shards(struct store *store, struct error *err);

/* The file of that name. One in a folder is not looked for until it is read. */
int store_find(struct store *store, const char *name, struct item *out, struct error *err);

/* Readies an item for store_read_range. */
int store_pin(struct store *store, struct item *item, struct error *err);

/* How many threads suit the file system of `item`. */
int store_threads(const struct store *store, const struct item *item, int cpus);

/* ---- Afterwards, on any thread. ---- */

#define READER_MAX_UNCHECKED 64

/* What one thread brings. Zero-initialise it and set `store`. */
struct reader {
    const struct store *store;
    struct buf file;
    struct cache_user cache;
    uint64_t bytes_read, read_ns;
    uint32_t unchecked[READER_MAX_UNCHECKED]; /* the sources read since reader_check */
    size_t unchecked_count;
};

void reader_free(struct reader *reader);

/* Fails if an archive or array that was read since the last call is not what it was at open. Call
 * it before the bytes are used: it costs a stat for each of those files. */
int reader_check(struct reader *reader, struct error *err);

/* These leave it to the caller to name the item in an error. */
int store_size(const struct store *store, const struct item *item, uint64_t *out,
               struct error *err);
/* Reads a whole file into reader->file. A member of a pack is checked against its hash. */
int store_load(struct reader *reader, const struct item *item, struct error *err);
/* A short cut that reads a file of just the two slices' length straight into them. It returns false
 * for any other length and any trouble, and store_load then tells more. */
bool store_load_split(struct reader *reader, const struct item *item, const struct iovec slices[2]);
/* The range must lie inside the item. */
int store_read_range(struct reader *reader, const struct item *item, uint64_t offset, void *out,
                     size_t bytes, struct error *err);

/* The item's path. */
struct item_name {
    char text[PATH_MAX_BYTES];
};

struct item_name store_name(const struct store *store, const struct item *item);

#endif
