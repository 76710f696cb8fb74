#include "load/files/file_store.h"

#include "base/path.h"
#include "base/text.h"
#include "load/files/file_listing.h"
#include "load/files/suffix.h"
#include "os/platform.h"
#include "os/thread.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Files beyond these are opened for each read, so that a thousand shards fit any `ulimit -n`. */
#define HELD_DESCRIPTORS 32
#define MAX_LISTING_THREADS 16
#define SMALL_DATA_BYTES (UINT64_C(64) << 20) /* which each rank may well hold for itself */
#define FRAME_CACHE_BYTES (UINT64_C(1) << 30)
#define ZIP_HEADER_BYTES 4096 /* a guess: what lies beyond is read from the zip */

int file_store_add_source(struct file_store *store, struct file_source *source, struct error *err)
{
    struct file_source **sources =
        source ? array_grow(store->sources, &store->cap, store->count + 1, sizeof *sources) : NULL;
    if (!sources) {
        file_source_close(source);
        return error_set(err, ERR_NOMEM, "opening the data");
    }
    store->sources = sources;
    sources[store->count++] = source;
    return source->pack ? frame_cache_add_pack(store->cache, source->number, source->pack, err) : 0;
}

static int open_source(struct file_store *store, const char *path, struct error *err)
{
    struct file_source *source;
    if (file_source_open(path, store->count, store->count <= HELD_DESCRIPTORS, &source, err))
        return err->code;
    return file_store_add_source(store, source, err);
}

static int open_current_folder(struct file_store *store, struct error *err)
{
    struct file_source *source = calloc(1, sizeof *source);
    if (source) {
        /* If it cannot be opened, its files still might. */
        int fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        source->fd = fd < 0 ? AT_FDCWD : fd;
    }
    return file_store_add_source(store, source, err);
}

/* Takes `path` over, which is NULL if memory ran out. */
static int open_made_path(struct file_store *store, char *path, struct error *err)
{
    int rc = path ? open_source(store, path, err) : error_set(err, ERR_NOMEM, "opening the data");
    free(path);
    return rc;
}

static int open_path(struct file_store *store, const char *path, struct error *err)
{
    const char *brace = strrchr(path, '{');
    char first[10], last[10];
    int len = 0, rc = 0;
    if (!brace || sscanf(brace, "{%9[0-9]..%9[0-9]}%n", first, last, &len) != 2 || !len ||
        strtoul(first, NULL, 10) > strtoul(last, NULL, 10) || !access(path, F_OK))
        return open_source(store, path, err);

    for (unsigned long n = strtoul(first, NULL, 10); !rc && n <= strtoul(last, NULL, 10); n++)
        rc = open_made_path(store,
                            text_format("%.*s%0*lu%s", (int)(brace - path), path,
                                        (int)strlen(first), n, brace + len),
                            err);
    return rc;
}

static uint64_t cache_bytes_or(const struct file_store *store, uint64_t otherwise)
{
    return store->cache_bytes ? store->cache_bytes : otherwise;
}

int file_store_open(struct file_store *store, const char *const *paths, size_t path_count,
                    uint64_t cache_bytes, struct error *err)
{
    *store = (struct file_store){.cache_bytes = cache_bytes, .first_path = 1};
    store->cache = frame_cache_new(cache_bytes_or(store, FRAME_CACHE_BYTES));
    int rc = store->cache ? open_current_folder(store, err)
                          : error_set(err, ERR_NOMEM, "opening the data");
    for (size_t i = 0; !rc && i < path_count; i++)
        rc = open_path(store, paths[i], err);
    if (!rc)
        store->path_count = store->count - store->first_path;
    return rc;
}

void file_store_close(struct file_store *store)
{
    node_cache_free(store->node_cache);
    frame_cache_free(store->cache);
    free(store->pinned.items);
    for (size_t i = 0; i < store->count; i++) {
        file_maker_free(store->sources[i]->maker);
        file_source_close(store->sources[i]);
    }
    mapped_files_free(&store->mapped);
    free(store->sources);
}

static int list_source(void *store, size_t number, struct error *err)
{
    return file_listing_read(file_store_path(store, number), err);
}

/* An archive's single top folder is its root, as it is for hpcstage extract. Among several tars
 * that holds only if they agree on it, since a shard may happen to hold a single class. */
static bool tops_are_roots(const struct file_store *store)
{
    const struct file_source *first = file_store_path(store, 0);
    size_t len = file_listing_top_len(first);
    bool same = len > 0, all_packed = true;

    for (size_t i = 0; i < store->path_count; i++) {
        const struct file_source *source = file_store_path(store, i);
        bool has_top = file_listing_top_len(source) > 0;
        same = same && file_listing_top_len(source) == len &&
               !memcmp(source->list.items[0].name, first->list.items[0].name, len);
        all_packed = all_packed && (source->kind == SOURCE_FOLDER || (source->pack && has_top));
    }
    return same || all_packed;
}

int file_store_list(struct file_store *store, struct error *err)
{
    if (!store->path_count || file_store_path(store, 0)->listed)
        return 0;

    int rc = thread_team_each(MAX_LISTING_THREADS, store->path_count, list_source, store, err);
    bool below_top = !rc && tops_are_roots(store);
    for (size_t i = 0; !rc && i < store->path_count; i++)
        rc = file_listing_enter(file_store_path(store, i), below_top, err);
    return rc;
}

bool file_store_is_shard_name(const char *name)
{
    /* The compressed ones are here so that they are refused by name rather than overlooked. */
    return suffix_ends(name, "tar;tar.zst;tar.gz;tgz");
}

bool file_store_is_shard(const struct file_entry *item)
{
    return item->extent != EXTENT_DIR && *item->name != '.' && !strchr(item->name, '/') &&
           file_store_is_shard_name(item->name);
}

size_t file_store_count_shards(const struct file_source *source)
{
    size_t count = 0;
    for (size_t i = 0; source->kind == SOURCE_FOLDER && i < source->list.count; i++)
        count += file_store_is_shard(&source->list.items[i]);
    return count;
}

int file_store_enter_shards(struct file_store *store, struct error *err)
{
    const struct file_source *folder = file_store_path(store, 0);
    size_t first = store->count;
    for (size_t i = 0; i < folder->list.count; i++) {
        const struct file_entry *item = &folder->list.items[i];
        if (file_store_is_shard(item) &&
            open_made_path(store, path_join(folder->path, item->name), err))
            return err->code;
    }
    store->first_path = first;
    store->path_count = store->count - first;
    return file_store_list(store, err);
}

static int find_listed(struct file_store *store, const char *name, struct file_entry *out,
                       struct error *err)
{
    if (file_store_list(store, err))
        return err->code;
    char *tidy = strdup(name);
    if (!tidy)
        return error_set(err, ERR_NOMEM, "looking for %s", name);
    path_tidy(tidy);

    const struct file_entry *item = NULL;
    for (size_t i = 0; !item && i < store->path_count; i++)
        item = file_listing_find(file_store_path(store, i), tidy);
    free(tidy);
    if (!item || item->extent == EXTENT_DIR)
        return error_set(err, ERR_IO, "there is no file %s in %s%s", name,
                         file_store_path(store, 0)->path,
                         store->path_count > 1 ? " or the other paths" : "");
    *out = *item;
    return 0;
}

int file_store_find(struct file_store *store, const char *name, struct file_entry *out,
                    struct error *err)
{
    struct file_source *folder = store->sources[0];
    if (*name != '/' && store->path_count && file_store_path(store, 0)->kind != SOURCE_FILE) {
        folder = file_store_path(store, 0);
        if (folder->kind != SOURCE_FOLDER || store->path_count > 1)
            return find_listed(store, name, out, err);
    }
    *out =
        (struct file_entry){.name = arena_strdup(&folder->names, name), .source = folder->number};
    return out->name ? 0 : error_set(err, ERR_NOMEM, "listing the samples");
}

/* Makes a file in a folder a source of its own. */
static int open_item(struct file_store *store, struct file_entry *item, struct error *err)
{
    const struct file_source *folder = store->sources[item->source];
    if (folder->kind != SOURCE_FOLDER || item->extent == EXTENT_SELF)
        return 0;
    if (open_made_path(store, path_join(folder->path ? folder->path : "", item->name), err))
        return err->code;
    *item = (struct file_entry){item->name, store->count - 1, EXTENT_SELF};
    return 0;
}

int file_store_enter_npz(struct file_store *store, struct file_entry *item, const char *member,
                         struct error *err)
{
    if (open_item(store, item, err))
        return err->code;
    struct file_source *npz = store->sources[item->source];
    const struct zip_entry *entry;
    if (npz->kind != SOURCE_ZIP)
        return error_set(err, ERR_USAGE, "%s has no `member`: it is no .npz file", npz->path);
    if (zip_member_find_array(&npz->zip, member, &entry, err))
        return error_prefix(err, "%s", npz->path);
    item->name = entry->path;
    const struct file_extent extent = {.size = entry->size, .zip_number = entry - npz->zip.entries};
    return file_source_add_extent(npz, extent, &item->extent, err);
}

static int pin_zip_member(struct file_store *store, struct file_entry *item,
                          struct zip_member_reader *reader, struct error *err)
{
    const struct file_source *zip = store->sources[item->source];
    struct file_extent *extent = &zip->extents[item->extent];
    const struct zip_entry *entry = &zip->zip.entries[extent->zip_number];
    if (zip_member_check(entry, err))
        return err->code;
    if (entry->method == ZIP_METHOD_STORED)
        return zip_entry_locate(entry, &zip->input, &reader->window, &extent->position, err);

    struct file_source *copy;
    if (file_store_add_memory(store, file_store_name(store, item).text, &copy, err))
        return err->code;
    if (!buf_reserve(&copy->owned, entry->size + 1)) {
        error_record(err, ERR_NOMEM, 0, "decompressing its %s", text_size(entry->size).text);
        return error_hint(err, "write it without compression, as numpy.savez does");
    }
    copy->owned.len = entry->size;
    if (zip_member_read(reader, &zip->input, entry, copy->owned.data, err))
        return err->code;
    *item = (struct file_entry){item->name, copy->number, EXTENT_SELF};
    return file_store_append_owned(store, copy, err);
}

static int pin(struct file_store *store, struct file_entry *item, struct error *err)
{
    if (open_item(store, item, err))
        return err->code;
    struct file_source *source = store->sources[item->source];
    if (item->extent == EXTENT_SELF) {
        if (source->kind == SOURCE_FILE || source->kind == SOURCE_MEMORY)
            return 0;
        if (source->kind == SOURCE_ZIP && suffix_ends(source->path, "npz"))
            return file_store_enter_npz(store, item, NULL, err);
        return error_set(err, ERR_USAGE,
                         "%s is a folder or an archive, not one array: give it as the `path`, and "
                         "a name in it as the `file`",
                         source->path);
    }

    /* A part of a member has no hash of its own, so it is checked with its whole frame. */
    if (source->pack)
        return file_source_expect_parts(source, err);
    if (source->kind != SOURCE_ZIP || item->extent == EXTENT_LOST)
        return 0;

    struct zip_member_reader reader = {0};
    int rc = pin_zip_member(store, item, &reader, err);
    zip_member_reader_free(&reader);
    return rc ? error_prefix(err, "%s", file_store_name(store, item).text) : 0;
}

int file_store_pin(struct file_store *store, struct file_entry *item, struct error *err)
{
    return pin(store, item, err) ? err->code : file_list_add(&store->pinned, *item, err);
}

static int want_file(struct file_store *store, const struct file_entry *item, struct error *err)
{
    const struct file_source *source = store->sources[item->source];
    if (item->extent >= EXTENT_LOST || source->kind == SOURCE_FOLDER)
        return 0;
    if (source->kind == SOURCE_MADE)
        return source->maker->models ? want_file(store, &source->maker->models[item->extent], err)
                                     : 0;
    if (source->kind == SOURCE_FILE || item->extent == EXTENT_SELF)
        return node_cache_want(store->node_cache, source, 0, source->input.bytes, err);

    const struct file_extent *extent = &source->extents[item->extent];
    if (source->kind != SOURCE_ZIP)
        return node_cache_want(store->node_cache, source, extent->position, extent->size, err);
    const struct zip_entry *entry = &source->zip.entries[extent->zip_number];
    return node_cache_want(store->node_cache, source, entry->offset,
                           ZIP_HEADER_BYTES + entry->packed_bytes, err);
}

int file_store_keep(struct file_store *store, const struct file_list *const *lists, size_t count,
                    struct node_cache_settings settings, struct error *err)
{
    if (!(store->node_cache = node_cache_new(store->sources, store->count)))
        return error_set(err, ERR_NOMEM, "opening the data");
    for (size_t i = 0; i <= count; i++) {
        const struct file_list *list = i < count ? lists[i] : &store->pinned;
        for (size_t k = 0; k < list->count; k++)
            if (want_file(store, &list->items[k], err))
                return err->code;
    }
    settings.least_bytes = cache_bytes_or(store, SMALL_DATA_BYTES);
    settings.frame_cache_bytes = cache_bytes_or(store, FRAME_CACHE_BYTES);
    if (node_cache_start(store->node_cache, settings, err))
        return err->code;
    if (node_cache_is_used(store->node_cache))
        frame_cache_empty(store->cache);
    return 0;
}

int file_store_threads(const struct file_store *store, const struct file_entry *item, int cpus)
{
    const struct file_source *source = store->sources[item->source];
    if (source->number)
        return source->fd < 0 ? cpus : platform_io_threads(source->fd, cpus);

    int fd = openat(source->fd, item->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return cpus;
    int threads = platform_io_threads(fd, cpus);
    close(fd);
    return threads;
}

struct file_name file_store_name(const struct file_store *store, const struct file_entry *item)
{
    const struct file_source *source = store->sources[item->source];
    if (source->kind == SOURCE_MADE)
        return source->maker->name(source->maker, store, item->extent);

    struct file_name name;
    if (!source->path || source->kind == SOURCE_FILE || item->extent == EXTENT_SELF)
        snprintf(name.text, sizeof name.text, "%s", source->path ? source->path : item->name);
    else
        snprintf(name.text, sizeof name.text, "%s%s%s%s%s", source->path,
                 text_ends_with(source->path, "/") ? "" : "/", source->inner,
                 *source->inner ? "/" : "", item->name);
    return name;
}
