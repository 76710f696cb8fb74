#include "load/dataset/dataset.h"

#include "load/dataset/data_hash.h"
#include "load/dataset/order.h"
#include "load/dataset/pairing.h"
#include "load/dataset/saved_state.h"
#include "load/dataset/views.h"
#include "load/fields/field_origin.h"
#include "load/files/suffix.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool path_is_array(const struct file_store *store)
{
    return store->path_count && file_store_path(store, 0)->kind == SOURCE_FILE &&
           suffix_ends(file_store_path(store, 0)->path, "npy");
}

static bool path_is_npz(const struct file_store *store)
{
    return store->path_count && file_store_path(store, 0)->kind == SOURCE_ZIP &&
           suffix_ends(file_store_path(store, 0)->path, "npz");
}

/* Whether the samples are the rows of a few arrays, if the field's kind can take them so. */
static bool names_arrays(const struct hpcload_field_options *options,
                         const struct file_store *store)
{
    return options->file || options->array ||
           (!options->file_count && !options->suffix && !options->arrow &&
            (path_is_array(store) || (options->member && path_is_npz(store))));
}

static const char *first_suffix(const char *list, size_t *len)
{
    list += strspn(list, ";. ");
    *len = strcspn(list, ";");
    return list;
}

/* AUTO is left for samples.h to decide. */
static enum hpcload_kind choose_kind(const struct hpcload_field_options *options,
                                     const struct file_store *store)
{
    if (options->kind == HPCLOAD_MASK && names_arrays(options, store))
        return HPCLOAD_ROWS;
    if (options->kind)
        return options->kind;
    if (options->decode)
        return HPCLOAD_CUSTOM;
    if (options->window)
        return HPCLOAD_TOKENS;
    if (names_arrays(options, store))
        return HPCLOAD_ROWS;
    if (options->member)
        return HPCLOAD_TENSOR;
    if (options->file_count)
        return field_kind_of_name(options->files[0], strlen(options->files[0]));
    if (options->suffix) {
        size_t len;
        const char *suffix = first_suffix(options->suffix, &len);
        return field_kind_of_name(suffix, len);
    }
    return HPCLOAD_KIND_AUTO;
}

static int name_field(struct dataset *dataset, struct field *field, const char *name,
                      const char *suffix, struct error *err)
{
    size_t len;
    if (name)
        len = strlen(name);
    else
        name = first_suffix(suffix ? suffix : field_kind(field->kind)->name, &len);
    field->name = arena_strndup(&dataset->samples.strings, name, len);
    return field->name ? 0 : error_set(err, ERR_NOMEM, "naming a field");
}

static int add_named_files(struct file_store *store, const char *const *names, size_t count,
                           struct file_list *out, struct error *err)
{
    if (!count)
        return error_set(err, ERR_DAMAGED, "a field's list of files is empty");
    for (size_t i = 0; i < count; i++) {
        struct file_entry item;
        if (file_store_find(store, names[i], &item, err) || file_list_add(out, item, err))
            return err->code;
    }
    return 0;
}

static int add_path_files(const struct file_store *store, struct file_list *out, struct error *err)
{
    if (!store->path_count)
        return error_set(err, ERR_USAGE, "rows and tokens need a `path` or a `file`");
    for (size_t i = 0; i < store->path_count; i++) {
        const struct file_source *source = file_store_path(store, i);
        if (source->kind != SOURCE_FILE && source->kind != SOURCE_ZIP)
            return error_set(err, ERR_USAGE, "%s is not one array: name a `file` in it",
                             source->path);
        if (file_list_add(out, file_source_entry(source), err))
            return err->code;
    }
    return 0;
}

/* Finds a field's files, or asks samples.h for them and leaves the list empty. */
static int find_files(struct dataset *dataset, struct field *field,
                      const struct hpcload_field_options *options, struct error *err)
{
    struct file_store *store = &dataset->store;
    field->kind = choose_kind(options, store);
    field->has_rows = field_kind(field->kind)->has_arrays ||
                      (field->kind == HPCLOAD_IMAGE && names_arrays(options, store));
    if (field->has_rows ? options->suffix != NULL : options->file || options->array)
        return error_set(err, ERR_USAGE,
                         "`file` and `array` are for rows, tokens, images and masks, and `suffix` "
                         "for a file in each sample");

    if (options->array)
        return field_origin_array(field, options, store, err);
    if (options->arrow)
        return field_origin_arrow(field, options, store, err);
    if (options->files)
        return add_named_files(store, options->files, options->file_count, &field->files, err);
    if (options->file)
        return add_named_files(store, &options->file, 1, &field->files, err);
    if (field->has_rows)
        return add_path_files(store, &field->files, err);

    struct samples *samples = &dataset->samples;
    const char *usual = options->member ? "npz" : field->kind == HPCLOAD_MASK ? "png" : NULL;
    const char *suffix = options->suffix ? options->suffix : usual;
    samples->picks[samples->pick_count++] = (struct file_pick){field->kind, suffix};
    return 0;
}

/* Whether the field's files have names to be paired by. */
static bool is_named(const struct hpcload_field_options *options)
{
    return !options->array && !options->arrow;
}

/* Each list of files is held against the files that samples.h has picked, which keep their order
 * (`picked` has a bit for each such field), or else against the first list that is like it. */
static int pair_fields(struct dataset *dataset, uint64_t picked,
                       const struct hpcload_options *options, struct error *err)
{
    /* Groups are paired by name. */
    bool paired = options->pair_by == HPCLOAD_PAIR_BY_NAME && __builtin_popcountll(picked) > 1;
    for (size_t i = 0; i < dataset->field_count; i++) {
        struct field *field = &dataset->fields[i];
        const struct field *model = dataset->fields;
        if (!is_named(&options->fields[i]))
            continue;
        if (picked && !field->has_rows)
            model += __builtin_ctzll(picked);
        else
            while (model->has_rows != field->has_rows ||
                   !is_named(&options->fields[model - dataset->fields]))
                model++;
        if (model == field || picked >> i & 1)
            continue;
        paired |= !options->fields[i].file;
        if (model->files.count == field->files.count &&
            pairing_align(model, field, options->pair_by, &dataset->store, err))
            return err->code;
    }

    /* Whatever has no names goes by position. */
    if (options->pair_by == HPCLOAD_PAIR_BY_POSITION)
        paired |= dataset->field_count > MAX_OF((size_t)__builtin_popcountll(picked), 1);
    if (!options->pair_by || paired)
        return 0;
    return error_set(err, ERR_USAGE, "`pair_by` would have no effect: it pairs lists of files");
}

/* After pairing, which goes by the names of the real files. */
static int enter_files(struct dataset *dataset, const struct hpcload_options *options,
                       struct error *err)
{
    for (size_t i = 0; i < dataset->field_count; i++) {
        struct field *field = &dataset->fields[i];
        const char *member = options->fields[i].member;
        if (member && field_origin_npz(field, member, &dataset->store, err))
            return err->code;
        if (!field->has_rows)
            continue;
        field->rows_identity = file_store_identity(&dataset->store, &field->files);
        if (field->kind == HPCLOAD_IMAGE && field_origin_rows(field, &dataset->store, err))
            return err->code;
    }
    return 0;
}

/* With lists of files, FILES is at least true. */
static int refuse_idle_sorting(const struct hpcload_options *options, struct error *err)
{
    bool has_lists = false;
    for (size_t i = 0; i < options->field_count; i++)
        has_lists |= options->fields[i].files != NULL;
    if (options->classes)
        return error_set(err, ERR_USAGE,
                         "`classes` is for class folders, not for lists of files or arrays");
    if (!options->format || (options->format == HPCLOAD_FILES && has_lists))
        return 0;
    error_record(err, ERR_USAGE, 0,
                 "`format` would have no effect: it sorts the files under `path` into samples");
    return error_hint(err, "leave it out, and give any labels as a field");
}

static int find_samples(struct dataset *dataset, const struct hpcload_options *options,
                        struct error *err)
{
    struct samples *samples = &dataset->samples;
    samples->format = options->format;
    samples->allow_gaps = options->substitute;
    samples->foreign_suffixes = options->read_image ? options->read_image_suffixes : NULL;
    if (dataset->field_count && !samples->pick_count)
        return refuse_idle_sorting(options, err);
    if (!options->format && path_is_npz(&dataset->store)) {
        struct file_entry npz = file_source_entry(file_store_path(&dataset->store, 0));
        return file_store_enter_npz(&dataset->store, &npz, NULL, err);
    }
    if (options->classes &&
        samples_set_classes(samples, options->classes, options->class_count, err))
        return err->code;
    return samples_build(samples, &dataset->store, err);
}

static int find_fields(struct dataset *dataset, const struct hpcload_options *options,
                       struct error *err)
{
    struct samples *samples = &dataset->samples;
    dataset->field_count =
        options->field_count ? options->field_count : path_is_array(&dataset->store);
    for (size_t i = 0; i < dataset->field_count; i++)
        if (find_files(dataset, &dataset->fields[i], &options->fields[i], err))
            return err->code;

    if (find_samples(dataset, options, err))
        return err->code;
    if (!dataset->field_count)
        dataset->field_count = samples->pick_count;

    struct file_pick *pick = samples->picks;
    uint64_t picked = 0;
    for (size_t i = 0; i < dataset->field_count; i++) {
        struct field *field = &dataset->fields[i];
        const struct hpcload_field_options *given = &options->fields[i];
        const char *name = given->name;
        if (!field->files.count) {
            picked |= UINT64_C(1) << i;
            field->kind = pick->kind;
            field->files = pick->files;
            name = name ? name : pick->name;
            pick++->files = (struct file_list){0};
        }
        if (name_field(dataset, field, name, given->suffix, err))
            return err->code;
    }
    int rc = pair_fields(dataset, picked, options, err);
    return rc ? rc : enter_files(dataset, options, err);
}

static int refuse_idle_max_pixels(const struct dataset *dataset,
                                  const struct hpcload_options *options, struct error *err)
{
    for (size_t i = 0; i < dataset->field_count; i++)
        if (dataset->fields[i].kind == HPCLOAD_IMAGE || dataset->fields[i].kind == HPCLOAD_MASK)
            return 0;
    const struct hpcload_image_options *image = options->image;
    if (!(image->view_count ? image->views : image)->max_pixels)
        return 0;
    return error_set(err, ERR_USAGE, "`max_pixels` would have no effect: this data has no images");
}

static int add_int64_column(struct layout *layout, const char *name, const struct column **out,
                            struct error *err)
{
    *out = &layout->columns[layout->count];
    return layout_add(layout, &(struct column){.name = name, .type = HPCLOAD_INT64}, err);
}

static int settle_fields(struct dataset *dataset, const struct hpcload_options *options,
                         struct error *err)
{
    struct layout *layout = &dataset->layout;
    const struct field *first = dataset->fields;
    layout->batch_size = options->batch_size;

    struct hpcload_field_options given[HPCLOAD_MAX_FIELDS];
    struct views views = {dataset->fields, memcpy(given, options->fields, sizeof given),
                          dataset->field_count, options->image, &dataset->store};
    int rc = views_make_fields(&views, &dataset->samples.strings, err);
    dataset->field_count = views.count;
    if (rc || views_plan(&views, err))
        return err->code;
    views_order(&views, dataset->fill_order);

    for (size_t i = 0; i < dataset->field_count; i++) {
        struct field *field = &dataset->fields[i];
        if (field_settle(field, &given[i], options->substitute, &dataset->store, layout, err))
            return err->code;
        if (field->count != first->count)
            return error_set(err, ERR_DAMAGED,
                             "the field '%s' has %" PRIu64 " samples, but '%s' has %" PRIu64,
                             field->name, field->count, first->name, first->count);
        if (field_draws(field))
            dataset->view_count = MAX_OF(dataset->view_count, field->view + 1);
    }
    if (views_refuse_ambiguous(&views, layout, err))
        return err->code;
    dataset->total = dataset->count = first->count;

    if (dataset->samples.class_count && add_int64_column(layout, "label", &dataset->labels, err))
        return err->code;
    return options->return_index ? add_int64_column(layout, "index", &dataset->indices, err) : 0;
}

static int find_repeats(struct dataset *dataset, struct error *err)
{
    uint8_t *seen = calloc(dataset->total / 8 + 1, 1);
    dataset->repeats = seen ? calloc(dataset->count, sizeof *dataset->repeats) : NULL;
    for (size_t i = 0; dataset->repeats && i < dataset->count; i++) {
        uint64_t sample = dataset->subset[i];
        dataset->repeats[i] = seen[sample / 8] >> sample % 8 & 1;
        seen[sample / 8] |= 1 << sample % 8;
    }
    free(seen);
    return dataset->repeats ? 0 : error_set(err, ERR_NOMEM, "copying the subset");
}

static int copy_subset(struct dataset *dataset, const struct hpcload_options *options,
                       struct error *err)
{
    if (!options->indices)
        return 0;
    dataset->count = options->index_count;
    dataset->subset = calloc(options->index_count, sizeof *dataset->subset);
    if (!dataset->subset)
        return error_set(err, ERR_NOMEM, "copying the subset");

    for (size_t i = 0; i < options->index_count; i++)
        if ((dataset->subset[i] = options->indices[i]) >= dataset->total)
            return error_set(err, ERR_USAGE,
                             "the subset names sample %" PRIu64 ", but there are only %" PRIu64,
                             options->indices[i], dataset->total);
    return dataset->view_count ? find_repeats(dataset, err) : 0;
}

/* Ranks may each have a subset of their own, so the room is for all samples. */
static int keep_on_node(struct dataset *dataset, const struct hpcload_options *options,
                        struct error *err)
{
    const struct file_list *lists[HPCLOAD_MAX_FIELDS];
    size_t count = 0;
    for (size_t i = 0; i < dataset->field_count; i++)
        if (!dataset->fields[i].is_copy)
            lists[count++] = &dataset->fields[i].files;
    const struct node_cache_settings settings = {
        .in_order = !(options->shuffle || options->weights || options->balanced || options->fed),
        .fill_ahead = dataset->count >= dataset->total / 2,
    };
    return file_store_keep(&dataset->store, lists, count, settings, err);
}

int dataset_open(struct dataset *dataset, const struct hpcload_options *options, struct error *err)
{
    dataset->fields = calloc(HPCLOAD_MAX_FIELDS, sizeof *dataset->fields);
    if (!dataset->fields)
        return error_set(err, ERR_NOMEM, "opening the data");

    if (file_store_open(&dataset->store, options->paths, options->path_count, options->cache_bytes,
                        err))
        return err->code;
    dataset->store.read_image = options->read_image;
    dataset->store.read_image_context = options->read_image_context;
    if (find_fields(dataset, options, err) || refuse_idle_max_pixels(dataset, options, err) ||
        settle_fields(dataset, options, err) || copy_subset(dataset, options, err) ||
        keep_on_node(dataset, options, err))
        return err->code;
    return data_hash_compute(dataset, SAVED_STATE_FORMAT, &dataset->data_hash, err);
}

void dataset_close(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->field_count; i++)
        field_free(&dataset->fields[i]);
    free(dataset->fields);
    free(dataset->subset);
    free(dataset->repeats);
    samples_free(&dataset->samples);
    file_store_close(&dataset->store);
}

/* The target's layout has the data set's columns, but may place them otherwise. */
static int64_t *int64_place(const struct dataset *dataset, const struct column *column,
                            const struct sample_target *target)
{
    return column_place(&target->layout->columns[column - dataset->layout.columns], target->block,
                        target->place);
}

int dataset_fill(const struct dataset *dataset, struct workspace *space,
                 struct sample_target *target, struct error *err)
{
    uint64_t key = order_repeat_key(target->key, target->repeat);
    workspace_begin_sample(space);
    for (unsigned view = 0; view < dataset->view_count; view++)
        space->draws[view] = (struct image_draw){.key = order_view_key(key, view)};

    for (size_t i = 0; i < dataset->field_count; i++)
        if (field_fill(&dataset->fields[dataset->fill_order[i]], space, target, err))
            return err->code;

    if (dataset->labels)
        *int64_place(dataset, dataset->labels, target) =
            samples_label(&dataset->samples, target->sample);
    if (dataset->indices)
        *int64_place(dataset, dataset->indices, target) = (int64_t)target->sample;
    return 0;
}
