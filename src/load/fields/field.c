#include "load/fields/field.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MODEL_ATTEMPTS 100
#define MAX_INTEGER_DIGITS 18

void workspace_free(struct workspace *space)
{
    file_reader_free(&space->reader);
    image_decoder_free(space->images);
    buf_free(&space->scratch);
    buf_free(&space->offsets);
}

static int check_present(const struct field *field, const struct file_entry *item,
                         struct error *err)
{
    if (item->extent != EXTENT_GAP)
        return 0;
    return error_set(err, ERR_DAMAGED, "its sample has no file for the field '%s'", field->name);
}

static int learn_from(struct field_setup *job, size_t sample, field_learn_fn *learn,
                      struct error *err)
{
    const struct file_entry *item = &job->field->files.items[sample];
    if (check_present(job->field, item, err) || file_store_load(&job->space.reader, item, err) ||
        learn(job, err))
        return error_prefix(err, "%s", file_store_name(job->store, item).text);
    job->field->model = item;
    return 0;
}

/* The same for samples from which the same was learnt, and never 0. */
static uint64_t shape_hash(const struct field_setup *job)
{
    const struct column *column = &job->column;
    const uint64_t facts[] = {job->field->spec.width, job->field->spec.height, column->type,
                              hash64(column->shape, column->dims * sizeof *column->shape)};
    return hash64(facts, sizeof facts) | 1;
}

/* With substitutes, an odd first sample would make all the others bad and then stand in for them.
 * So a shape counts once two samples have it, and only failing that is it the first good one's. */
int field_learn(struct field_setup *job, field_learn_fn *learn, struct error *err)
{
    uint64_t shapes[MAX_MODEL_ATTEMPTS] = {0};
    size_t attempts = job->tolerant ? MIN_OF(job->field->count, MAX_MODEL_ATTEMPTS) : 0;

    for (size_t i = 0; i < attempts; i++) {
        int rc = learn_from(job, i, learn, err);
        if (rc == ERR_NOMEM)
            return rc;
        shapes[i] = rc ? 0 : shape_hash(job);
        for (size_t j = 0; !rc && j < i; j++)
            if (shapes[j] == shapes[i])
                return 0;
    }
    for (size_t i = 0; i < attempts; i++)
        if (shapes[i])
            return learn_from(job, i, learn, err);
    return learn_from(job, 0, learn, err);
}

/* ---- BYTES ---- */

struct size_scan {
    const struct field_setup *job;
    atomic_size_t next;
    atomic_uint_least64_t longest;
};

/* A file that cannot be measured, or is too large, fails when its turn comes. */
static void measure_files(void *context)
{
    struct size_scan *all = context;
    const struct file_list *files = &all->job->field->files;
    struct error ignored;

    for (size_t i; (i = all->next++) < files->count;) {
        uint64_t size, longest = all->longest;
        if (files->items[i].extent == EXTENT_GAP ||
            file_store_size(all->job->store, &files->items[i], &size, &ignored) ||
            size > STORE_MAX_FILE_BYTES)
            continue;
        while (size > longest && !atomic_compare_exchange_weak(&all->longest, &longest, size))
            continue;
    }
}

static void settle_bytes(struct field_setup *job)
{
    struct size_scan all = {.job = job};
    if (job->options->ndim)
        all.longest = job->options->shape[0];
    else
        thread_team_run(file_store_threads(job->store, job->field->files.items, 1), measure_files,
                        &all);
    job->column.type = HPCLOAD_UINT8;
    job->column.dims = 1;
    job->column.shape[0] = (int64_t)all.longest;
}

static int add_size_column(const struct field_setup *job, struct layout *layout, struct error *err)
{
    char *name = text_format("%s_size", job->field->name);
    const char *kept = name ? arena_strdup(&job->store->sources[0]->names, name) : NULL;
    free(name);
    if (!kept)
        return error_set(err, ERR_NOMEM, "naming a field");
    return layout_add(layout, &(struct column){.name = kept, .type = HPCLOAD_INT64}, err);
}

static int fill_bytes(const struct column *column, const struct buf *file,
                      const struct sample_target *target, struct error *err)
{
    if (file->len > column->sample_bytes)
        return error_set(err, ERR_REFUSED, "it has %zu bytes, but the field has room for %zu",
                         file->len, column->sample_bytes);
    uint8_t *out = column_place(column, target->block, target->place);
    memcpy(out, file->data, file->len);
    memset(out + file->len, 0, column->sample_bytes - file->len);
    *(int64_t *)column_place(column + 1, target->block, target->place) = (int64_t)file->len;
    return 0;
}

/* ---- INTEGER ---- */

static int fill_integer(struct buf *file, int64_t *out, struct error *err)
{
    static const char spaces[] = " \t\r\n";
    const char *text = buf_text(file);
    if (!text)
        return error_set(err, ERR_NOMEM, "reading a number");

    const char *number = text + strspn(text, spaces);
    const char *digits = number + (*number == '-');
    size_t len = strspn(digits, "0123456789");
    if (!len || len > MAX_INTEGER_DIGITS ||
        digits + len + strspn(digits + len, spaces) != text + file->len)
        return error_set(err, ERR_DAMAGED, "it does not hold one whole number");
    *out = strtoll(number, NULL, 10);
    return 0;
}

/* ---- CUSTOM ---- */

static int settle_custom(struct field_setup *job, struct error *err)
{
    const struct hpcload_field_options *options = job->options;
    if (!options->decode || !options->dtype)
        return error_set(err, ERR_USAGE, "the field '%s' needs `decode`, `dtype` and a shape",
                         job->field->name);
    job->field->decode = options->decode;
    job->field->context = options->context;
    job->column.type = options->dtype;
    job->column.dims = options->ndim;
    memcpy(job->column.shape, options->shape, sizeof options->shape);
    return 0;
}

static int fill_custom(const struct field *field, const struct workspace *space,
                       const struct sample_target *target, struct error *err)
{
    const struct file_reader *reader = &space->reader;
    const struct column *column = &target->layout->columns[field->column];
    struct file_name name = field_sample_name(field, reader->store, target->sample);
    char why[256] = "";
    const struct hpcload_sample sample = {
        .name = name.text,
        .data = reader->file.data,
        .bytes = reader->file.len,
        .index = target->sample,
        .random = space->draws[field->view].key,
        .error = why,
        .error_bytes = sizeof why,
    };

    void *out = column_place(column, target->block, target->place);
    if (!field->decode(field->context, &sample, out, column->sample_bytes))
        return 0;
    return error_set(err, ERR_DAMAGED, "%.*s", (int)sizeof why,
                     *why ? why : "the callback refused it");
}

/* ---- All kinds ---- */

static int settle_kind(struct field_setup *job, struct error *err)
{
    if (job->field->is_mask)
        return field_mask_settle(job, err);
    switch (job->field->kind) {
    case HPCLOAD_IMAGE:
        return field_image_settle(job, err);
    case HPCLOAD_TENSOR:
        return field_tensor_settle(job, err);
    case HPCLOAD_ROWS:
    case HPCLOAD_TOKENS:
        return field_array_settle(job, err);
    case HPCLOAD_CUSTOM:
        return settle_custom(job, err);
    case HPCLOAD_BYTES:
        settle_bytes(job);
        return 0;
    default:
        job->column.type = HPCLOAD_INT64;
        return 0;
    }
}

/* Names an option that the field, as it was settled, neither follows nor bears out; else NULL. */
static const char *find_unused_option(const struct field_setup *job)
{
    const struct hpcload_field_options *options = job->options;
    const struct column *column = &job->column;
    const struct field *field = job->field;
    bool tokens = field->kind == HPCLOAD_TOKENS;

    if (!tokens && (options->window || options->stride))
        return options->window ? "window" : "stride";
    if (options->decode && field->kind != HPCLOAD_CUSTOM)
        return "decode";
    if (options->view && (!field_draws(field) || options->view != field->view + 1))
        return "view";
    bool names_stored_type = tokens && options->dtype == field->arrays->view.type;
    if (options->dtype && options->dtype != column->type && !names_stored_type)
        return "dtype";
    bool same_shape = options->ndim == column->dims &&
                      !memcmp(options->shape, column->shape, column->dims * sizeof *column->shape);
    return options->ndim && !same_shape ? "shape" : NULL;
}

static int refuse_unused_options(const struct field_setup *job, struct error *err)
{
    const char *option = find_unused_option(job);
    if (!option)
        return 0;
    error_record(err, ERR_USAGE, 0, "`%s` would have no effect on the field '%s'", option,
                 job->field->name);
    return error_hint(err,
                      "`window` and `stride` cut tokens, a transform sets an image's size, a "
                      "mask has an image's `view`, and `dtype` converts only images and masks");
}

int field_settle(struct field *field, const struct hpcload_field_options *options, bool tolerant,
                 struct file_store *store, struct layout *layout, struct error *err)
{
    struct field_setup job = {
        .field = field,
        .options = options,
        .tolerant = tolerant,
        .store = store,
        .space = {.reader = {.store = store}},
        .column = {.name = field->name},
    };
    field->count = field->files.count;
    field->column = layout->count;

    int rc = settle_kind(&job, err);
    workspace_free(&job.space);
    if (!rc)
        rc = refuse_unused_options(&job, err);
    if (!rc && (rc = layout_add(layout, &job.column, err)) == ERR_REFUSED && field->model)
        error_prefix(err, "%s", file_store_name(store, field->model).text);
    if (!rc && field->kind == HPCLOAD_BYTES)
        rc = add_size_column(&job, layout, err);
    return rc;
}

void field_free(struct field *field)
{
    free(field->files.items);
    free(field->arrays);
}

static int fill_kind(const struct field *field, struct workspace *space,
                     const struct sample_target *target, struct error *err)
{
    if (field->arrays)
        return (field->is_mask ? field_mask_fill : field_array_fill)(field, space, target, err);

    const struct file_entry *item = &field->files.items[target->sample];
    if (check_present(field, item, err))
        return err->code;
    if (field->kind == HPCLOAD_TENSOR)
        return field_tensor_fill(field, space, target, err);
    if (file_store_load(&space->reader, item, err))
        return err->code;

    const struct column *column = &target->layout->columns[field->column];
    switch (field->kind) {
    case HPCLOAD_IMAGE:
        return field_image_fill(field, space, target, err);
    case HPCLOAD_MASK:
        return field_mask_fill(field, space, target, err);
    case HPCLOAD_CUSTOM:
        return fill_custom(field, space, target, err);
    case HPCLOAD_BYTES:
        return fill_bytes(column, &space->reader.file, target, err);
    default:
        return fill_integer(&space->reader.file, column_place(column, target->block, target->place),
                            err);
    }
}

int field_fill(const struct field *field, struct workspace *space,
               const struct sample_target *target, struct error *err)
{
    if (!fill_kind(field, space, target, err))
        return 0;
    return error_prefix(err, "%s",
                        field_sample_name(field, space->reader.store, target->sample).text);
}

struct file_name field_sample_name(const struct field *field, const struct file_store *store,
                                   uint64_t sample)
{
    if (!field->arrays)
        return file_store_name(store, &field->files.items[sample]);

    uint64_t number;
    struct file_name name = file_store_name(store, &field_array_of(field, sample, &number)->item);
    size_t len = strlen(name.text);
    snprintf(name.text + len, sizeof name.text - len, "[%" PRIu64 "]", number);
    return name;
}
