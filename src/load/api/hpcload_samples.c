/* The public calls about single samples. */
#include "load/api/handle.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int hpcload_describe_sample(const struct hpcload *loader, uint64_t index, char *name,
                            size_t name_bytes, int64_t *label)
{
    if (!loader)
        return handle_refuse_null();
    const struct dataset *dataset = &loader->dataset;
    if (index >= dataset->total)
        return status_refuse(HPCLOAD_ERROR_USAGE, "there is no sample with that index");
    if (name)
        snprintf(name, name_bytes, "%s",
                 field_sample_name(dataset->fields, &dataset->store, index).text);
    if (label)
        *label = samples_label(&dataset->samples, index);
    return 0;
}

int hpcload_describe_field(const struct hpcload *loader, size_t index,
                           struct hpcload_field_meaning *meaning)
{
    if (!loader || !meaning)
        return handle_refuse_null();
    const struct dataset *dataset = &loader->dataset;
    if (meaning->size < sizeof *meaning || index >= dataset->layout.count)
        return status_refuse(HPCLOAD_ERROR_USAGE, "there is no such field, or `size` is not set");

    const struct column *column = &dataset->layout.columns[index];
    struct hpcload_field_meaning all = {
        .size = meaning->size,
        .kind = HPCLOAD_INTEGER,
        .layout = column->image_layout,
        .image = -1,
        .scale = {1, 1, 1},
    };
    for (const struct field *field = dataset->fields;
         field < dataset->fields + dataset->field_count; field++) {
        if (field->column != index)
            continue;
        all.kind = field->is_mask ? HPCLOAD_MASK : field->kind;
        all.image = field->image ? (int)field->image->column : -1;
    }
    const struct normalizer *normalizer = column->normalizer;
    for (size_t c = 0; normalizer && c < normalizer->channels; c++) {
        double full = normalizer->scales ? 255 : 1;
        all.scale[c] = full * normalizer->std[c];
        all.offset[c] = full * normalizer->mean[c];
    }
    memset(meaning, 0, all.size);
    *meaning = all;
    return 0;
}

static int load_one(struct hpcload *loader, struct sample_choice choice, void *const *buffers,
                    size_t buffer_count)
{
    if (buffer_count != loader->one_by_one.layout.count)
        return status_refuse(HPCLOAD_ERROR_USAGE, "a sample needs one buffer for each field");
    struct error err;
    return sample_loader_load(&loader->one_by_one, choice, buffers, &err) ? status_fail(&err) : 0;
}

int hpcload_load_sample(struct hpcload *loader, uint64_t index, uint64_t seed, void *const *buffers,
                        size_t buffer_count)
{
    int status = loader && buffers ? handle_check_index(loader, index) : handle_refuse_null();
    return status ? status
                  : load_one(loader, (struct sample_choice){index, seed}, buffers, buffer_count);
}

int hpcload_peek_sample(struct hpcload *loader, uint64_t ahead, void *const *buffers,
                        size_t buffer_count)
{
    int status = buffers ? handle_check_own_order(loader) : handle_refuse_null();
    if (status)
        return status;
    const struct sample_order *order = &loader->order;
    struct order_position at = loader->at;
    if (!order_steps_left(order, at))
        at = (struct order_position){.epoch = at.epoch + 1};
    if (ahead >= order_samples_left(order, at))
        return 0;

    struct order_step step;
    for (; ahead >= (step = order_step(order, at)).samples; at = step.next)
        ahead -= step.samples;
    struct sample_choice choice = {order_sample(order, at, ahead), order->seed, at.epoch,
                                   order_repeat(order, at, ahead)};
    status = load_one(loader, choice, buffers, buffer_count);
    return status ? status : 1;
}

int hpcload_get_labels(const struct hpcload *loader, int64_t *labels, size_t count)
{
    if (!loader || !labels)
        return handle_refuse_null();
    if (count != loader->dataset.count)
        return status_refuse(HPCLOAD_ERROR_USAGE,
                             "hpcload_get_labels needs room for one label for each sample");
    struct error err;
    return sample_loader_labels(&loader->dataset, labels, &err) ? status_fail(&err) : 0;
}
