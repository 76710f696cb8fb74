/* Fields of whole files, padded with zeros, with their sizes in a second column. */
#include "load/fields/field.h"

#include "base/text.h"
#include "os/thread.h"

#include <stdlib.h>
#include <string.h>

struct size_scan {
    const struct field_setup *job;
    atomic_uint_least64_t longest;
};

/* A file that cannot be measured, or is too large, fails when its turn comes. */
static int measure(void *context, size_t i, struct error *err)
{
    struct size_scan *scan = context;
    const struct file_entry *file = &scan->job->field->files.items[i];
    uint64_t size, longest = scan->longest;
    if (file->extent != EXTENT_GAP && !file_store_size(scan->job->store, file, &size, err) &&
        size <= STORE_MAX_FILE_BYTES)
        while (size > longest && !atomic_compare_exchange_weak(&scan->longest, &longest, size))
            continue;
    return 0;
}

static int settle(struct field_setup *job, struct error *err)
{
    const struct file_list *files = &job->field->files;
    struct size_scan scan = {job, job->options->ndim ? job->options->shape[0] : 0};
    if (!job->options->ndim)
        thread_team_each(file_store_threads(job->store, files->items, 1), files->count, measure,
                         &scan, err);
    job->column = (struct column){job->field->name, HPCLOAD_UINT8, 1, {(int64_t)scan.longest}};

    char *name = text_format("%s_size", job->field->name);
    job->extra = (struct column){name ? arena_strdup(&job->store->sources[0]->names, name) : NULL,
                                 HPCLOAD_INT64};
    free(name);
    return job->extra.name ? 0 : error_set(err, ERR_NOMEM, "naming a field");
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    (void)field;
    const struct buf *file = &space->reader.file;
    size_t bytes = target->column->sample_bytes;
    if (file->len > bytes)
        return error_set(err, ERR_REFUSED, "it has %zu bytes, but the field has room for %zu",
                         file->len, bytes);
    memcpy(target->out, file->data, file->len);
    memset((uint8_t *)target->out + file->len, 0, bytes - file->len);
    *(int64_t *)column_place(target->column + 1, target->block, target->place) = (int64_t)file->len;
    return 0;
}

const struct field_kind field_bytes = {"bytes", .settle = settle, .fill = fill};
