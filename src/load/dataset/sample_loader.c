#include "load/dataset/sample_loader.h"

#include "load/dataset/order.h"
#include "os/placement.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct sample_space {
    struct workspace space;
    void *block;
};

int sample_loader_init(struct sample_loader *loader, const struct dataset *dataset,
                       struct error *err)
{
    loader->dataset = dataset;
    loader->layout = dataset->layout;
    loader->layout.batch_size = 1;
    return layout_place(&loader->layout, err);
}

static void free_space(struct sample_space *own)
{
    if (!own)
        return;
    workspace_free(&own->space);
    free(own->block);
    free(own);
}

void sample_loader_free(struct sample_loader *loader)
{
    free_space(loader->spare);
}

static struct sample_space *take_space(struct sample_loader *loader)
{
    struct sample_space *own = atomic_exchange(&loader->spare, NULL);
    if (own || !(own = calloc(1, sizeof *own)))
        return own;
    own->space = workspace_over(&loader->dataset->store);
    if ((own->block = placement_alloc(loader->layout.staged_bytes)))
        return own;
    free(own);
    return NULL;
}

int sample_loader_load(struct sample_loader *loader, struct sample_choice choice,
                       void *const *buffers, struct error *err)
{
    const struct dataset *dataset = loader->dataset;
    const struct layout *layout = &loader->layout;
    struct sample_space *own = take_space(loader);
    if (!own)
        return error_set(err, ERR_NOMEM, "loading a sample");

    struct sample_target target = {
        .layout = layout,
        .block = own->block,
        .sample = dataset_sample(dataset, choice.i),
        .key = order_key(choice.seed, choice.epoch, dataset_sample(dataset, choice.i)),
        .repeat = choice.repeat ? choice.repeat : dataset_repeat(dataset, choice.i),
    };
    frame_cache_follow_fork(dataset->store.cache);
    int rc = dataset_fill(dataset, &own->space, &target, err);
    /* A source that has changed is the cause of whatever else went wrong. */
    if (file_reader_check(&own->space.reader, err))
        rc = err->code;

    for (size_t c = 0; !rc && c < layout->count; c++)
        if (buffers[c])
            memcpy(buffers[c], column_place(&layout->columns[c], own->block, 0),
                   layout->columns[c].sample_bytes);
    free_space(atomic_exchange(&loader->spare, own));
    return rc;
}

static const struct field *find_label_field(const struct dataset *dataset, struct error *err)
{
    const struct field *found = NULL, *rival = NULL;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const struct field *field = &dataset->fields[i];
        const struct column *column = &dataset->layout.columns[field->column];
        if (column->dims || !dtype_is_whole(column->type) || field_draws(field))
            continue;
        if (!strcmp(field->name, "label"))
            return field;
        *(found ? &rival : &found) = field;
    }
    if (rival)
        error_record(err, ERR_USAGE, 0,
                     "either of the fields '%s' and '%s' may be the label: name one 'label'",
                     found->name, rival->name);
    if (!found)
        error_record(err, ERR_USAGE, 0,
                     "the data has no labels: neither class folders nor a field of whole numbers");
    return rival ? NULL : found;
}

int sample_loader_labels(const struct dataset *dataset, int64_t *labels, struct error *err)
{
    if (dataset->labels) {
        for (uint64_t i = 0; i < dataset->count; i++)
            labels[i] = samples_label(&dataset->samples, dataset_sample(dataset, i));
        return 0;
    }
    const struct field *field = find_label_field(dataset, err);
    if (!field)
        return err->code;

    /* A layout in which the label's column is a block of its own. */
    int64_t stored;
    struct layout layout = dataset->layout;
    struct column *column = &layout.columns[field->column];
    column->staged_offset = 0;

    struct workspace space = workspace_over(&dataset->store);
    struct sample_target target = {.layout = &layout, .block = &stored};
    int rc = 0;
    frame_cache_follow_fork(dataset->store.cache);
    for (uint64_t i = 0; !rc && i < dataset->count; i++) {
        target.sample = dataset_sample(dataset, i);
        workspace_begin_sample(&space);
        if (!(rc = field_fill(field, &space, &target, err)))
            dtype_widen(column->type, &stored, &labels[i], 1);
    }
    if (file_reader_check(&space.reader, err))
        rc = err->code;
    workspace_free(&space);
    return rc;
}
