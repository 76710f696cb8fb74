#include "load/fields/field.h"

#include "base/hash.h"
#include "load/files/suffix.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MODEL_ATTEMPTS 100

static const struct field_kind *const kinds[] = {
    [HPCLOAD_KIND_AUTO] = &(const struct field_kind){0},
    [HPCLOAD_IMAGE] = &field_image,
    [HPCLOAD_TENSOR] = &field_tensor,
    [HPCLOAD_INTEGER] = &field_integer,
    [HPCLOAD_BYTES] = &field_bytes,
    [HPCLOAD_CUSTOM] = &field_custom,
    [HPCLOAD_ROWS] = &field_rows,
    [HPCLOAD_TOKENS] = &field_tokens,
    [HPCLOAD_MASK] = &field_mask,
};

const struct field_kind *field_kind(enum hpcload_kind kind)
{
    return (size_t)kind < COUNT_OF(kinds) ? kinds[kind] : NULL;
}

const char *field_suffixes(enum hpcload_kind kind)
{
    return kind == HPCLOAD_IMAGE ? codec_summary()->image_suffixes : kinds[kind]->suffixes;
}

enum hpcload_kind field_kind_of_name(const char *name, size_t len)
{
    for (enum hpcload_kind kind = HPCLOAD_IMAGE; kind < COUNT_OF(kinds); kind++)
        if (field_suffixes(kind) && suffix_last_in(name, len, field_suffixes(kind)))
            return kind;
    return HPCLOAD_BYTES;
}

/* Masks may be rows too. */
static const struct field_kind *row_of(const struct field *field)
{
    return field->is_mask ? &field_mask : field->is_raster ? &field_raster : kinds[field->kind];
}

struct workspace workspace_over(const struct file_store *store)
{
    return (struct workspace){
        .reader = {.store = store},
        .images = {.read_image = store->read_image,
                   .read_image_context = store->read_image_context},
    };
}

void workspace_free(struct workspace *space)
{
    file_reader_free(&space->reader);
    image_decoder_free(&space->images);
    buf_free(&space->scratch);
    buf_free(&space->dense);
    buf_free(&space->converted);
}

void workspace_begin_sample(struct workspace *space)
{
    space->last_files = NULL;
    buf_clear(&space->images.drawn.leads);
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
    const uint64_t facts[] = {hash64(&job->field->spec.result, sizeof job->field->spec.result),
                              column->type,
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
        .space = workspace_over(store),
        .column = {.name = field->name},
    };
    field->count = field->files.count;
    field->column = layout->count;
    job.space.images.upright = field->upright;

    int rc = row_of(field)->settle(&job, err);
    workspace_free(&job.space);
    if (!rc)
        rc = refuse_unused_options(&job, err);
    if (!rc && (rc = layout_add(layout, &job.column, err)) == ERR_REFUSED && field->model)
        error_prefix(err, "%s", file_store_name(store, field->model).text);
    if (!rc && job.extra.name)
        rc = layout_add(layout, &job.extra, err);
    return rc;
}

void field_free(struct field *field)
{
    if (!field->is_copy)
        free(field->files.items);
    recipe_free(&field->recipe);
    free(field->means);
    free(field->arrays);
}

int field_fill(const struct field *field, struct workspace *space, struct sample_target *target,
               struct error *err)
{
    const struct field_kind *row = row_of(field);
    const struct file_entry *item = field->arrays ? NULL : &field->files.items[target->sample];
    target->column = &target->layout->columns[field->column];
    target->out = column_place(target->column, target->block, target->place);

    space->is_read = field->has_copies && space->last_files == field->files.items;
    space->last_files = field->files.items;
    space->images.upright = field->upright;

    int rc = item ? check_present(field, item, err) : 0;
    if (!rc && item && !row->reads && !space->is_read)
        rc = file_store_load(&space->reader, item, err);
    if (!rc && !row->fill(field, space, target, err))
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
