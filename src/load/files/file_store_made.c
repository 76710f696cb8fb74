/* The part of load/files/file_store.h for files that lie on no disk. */
#include "load/files/file_store.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

void file_maker_free(struct file_maker *maker)
{
    if (maker)
        maker->release(maker);
    free(maker);
}

int file_store_add_memory(struct file_store *store, const char *name, struct file_source **out,
                          struct error *err)
{
    struct file_source *source = *out = malloc(sizeof *source);
    if (!source)
        return error_set(err, ERR_NOMEM, "opening %s", name);
    *source = (struct file_source){SOURCE_MEMORY, store->count, strdup(name), "", .fd = -1};
    bool named = source->path != NULL;
    int rc = file_store_add_source(store, source, err);
    return rc || named ? rc : error_set(err, ERR_NOMEM, "opening %s", name);
}

int file_store_append(struct file_store *store, struct file_source *source, const void *data,
                      uint64_t bytes, struct error *err)
{
    struct memory_span *spans =
        array_grow(source->spans, &source->span_cap, source->span_count + 1, sizeof *spans);
    if (!spans)
        return error_set(err, ERR_NOMEM, "opening %s", source->path);
    source->spans = spans;
    spans[source->span_count++] = (struct memory_span){data, source->input.bytes, bytes};
    source->input.bytes += bytes;
    mapped_files_expect(&store->mapped, data);
    return 0;
}

int file_store_append_owned(struct file_store *store, struct file_source *source, struct error *err)
{
    if (source->owned.failed)
        return error_set(err, ERR_NOMEM, "opening %s", source->path);
    return file_store_append(store, source, source->owned.data, source->owned.len, err);
}

static int compare_offset(const void *key, const void *item)
{
    const struct memory_span *span = item;
    uint64_t offset = *(const uint64_t *)key;
    return offset < span->start ? -1 : offset - span->start >= span->bytes;
}

int file_store_read_memory(const struct file_store *store, const struct file_source *source,
                           uint64_t offset, uint8_t *out, size_t bytes, struct error *err)
{
    for (size_t share; bytes; offset += share, out += share, bytes -= share) {
        const struct memory_span *span =
            bsearch(&offset, source->spans, source->span_count, sizeof *span, compare_offset);
        if (!span)
            return error_set(err, ERR_DAMAGED, "%s is cut short", source->path);
        share = MIN_OF(bytes, span->start + span->bytes - offset);
        if (mapped_files_read(&store->mapped, span->data + (offset - span->start), out, share, err))
            return err->code;
    }
    return 0;
}

static uint64_t chain(uint64_t hash, const void *data, size_t bytes)
{
    const uint64_t both[] = {hash, hash64(data, bytes)};
    return hash64(both, sizeof both);
}

/* Memory is told by its header and by where the rest lies. */
uint64_t file_store_identity(const struct file_store *store, const struct file_list *files)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < files->count; i++) {
        const struct file_source *source = store->sources[files->items[i].source];
        if (source->kind == SOURCE_MEMORY) {
            hash = chain(hash, source->owned.data, source->owned.len);
            hash = chain(hash, source->spans + 1, (source->span_count - 1) * sizeof *source->spans);
        } else {
            struct file_name name = file_store_name(store, &files->items[i]);
            hash = chain(hash, name.text, strlen(name.text));
        }
    }
    return hash;
}

static int find_or_add(struct file_store *store, struct file_maker *maker, struct file_source **out,
                       struct error *err)
{
    for (size_t i = 0; i < store->count; i++) {
        *out = store->sources[i];
        if ((*out)->kind == SOURCE_MADE && (*out)->maker->identity == maker->identity) {
            file_maker_free(maker);
            return 0;
        }
    }
    int rc = file_store_add_memory(store, "", out, err);
    if (rc) {
        file_maker_free(maker);
        return rc;
    }
    (*out)->kind = SOURCE_MADE;
    (*out)->maker = maker;
    return 0;
}

int file_store_add_maker(struct file_store *store, struct file_maker *maker, uint64_t count,
                         struct file_list *out, struct error *err)
{
    struct file_source *source;
    int rc = find_or_add(store, maker, &source, err);
    if (rc)
        return rc;
    if (count >= EXTENT_SELF)
        return error_set(err, ERR_REFUSED, "a field has over four billion samples");
    *out = (struct file_list){calloc(count, sizeof *out->items), 0, count};
    if (!out->items)
        return error_set(err, ERR_NOMEM, "listing the samples");

    const struct file_entry *models = source->maker->models;
    for (uint32_t i = 0; i < count; i++) {
        bool is_gap = models && models[i].extent == EXTENT_GAP;
        out->items[out->count++] =
            is_gap ? models[i]
                   : (struct file_entry){models ? models[i].name : "", source->number, i};
    }
    return 0;
}
