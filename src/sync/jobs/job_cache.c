#include "sync/jobs/job_cache.h"

#include "base/hash.h"
#include "os/io.h"
#include "os/state_dir.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CACHE_MAX_BYTES ((size_t)8 << 20) /* a larger one starts anew */

static char *cache_file(const char *root, const char *suffix)
{
    char name[32], *path;
    struct error ignored;
    snprintf(name, sizeof name, "%016" PRIx64 ".%s", hash64(root, strlen(root)), suffix);
    return state_dir_path(name, &path, &ignored) ? NULL : path;
}

static void load(const char *root, const char *suffix, struct buf *out)
{
    char *path = cache_file(root, suffix);
    struct error ignored;
    if (path && state_dir_read(path, CACHE_MAX_BYTES, out, &ignored))
        buf_clear(out);
    free(path);
}

static void save_and_free(const char *root, const char *suffix, struct buf *contents)
{
    char *path = cache_file(root, suffix);
    struct error ignored;
    if (path && !contents->failed)
        (void)io_replace_file(path, contents->data, contents->len, 0600, &ignored);
    free(path);
    buf_free(contents);
}

void job_cache_read_ids(const char *root, struct buf *ids)
{
    load(root, "jobs", ids);
}

void job_cache_keep_ids(const char *root, const struct job_list *jobs, bool all)
{
    struct buf ids = {0};
    if (!all)
        load(root, "jobs", &ids);
    for (size_t i = 0; i < jobs->count; i++)
        buf_printf(&ids, "%" PRIu64 "\n", jobs->items[i].id);
    save_and_free(root, "jobs", &ids);
}

static uint64_t result_key(const struct job_file *file)
{
    return hash_pair(hash64(file->path, strlen(file->path)), file->hash);
}

void job_cache_read_results(const char *root, struct strmap *results)
{
    struct buf keys = {0};
    load(root, "results", &keys);
    for (size_t at = 0; at + sizeof(uint64_t) <= keys.len; at += sizeof(uint64_t))
        strmap_add(results, (const char *)keys.data + at, sizeof(uint64_t));
    buf_free(&keys);
}

bool job_cache_is_result(const struct strmap *results, const struct job_file *file)
{
    uint64_t key = result_key(file);
    return strmap_find(results, (const char *)&key, sizeof key);
}

void job_cache_add_results(const char *root, const struct job_files *files)
{
    struct strmap results = {0};
    struct buf keys = {0};
    job_cache_read_results(root, &results);
    for (size_t i = 0; i < files->count; i++)
        strmap_add(&results, (const char *)&(uint64_t){result_key(&files->items[i])},
                   sizeof(uint64_t));
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&results, &position));)
        buf_put(&keys, item->key, item->len);
    strmap_free(&results);
    save_and_free(root, "results", &keys);
}
