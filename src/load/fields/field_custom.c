/* Fields that the caller's function decodes. */
#include "load/fields/field.h"

#include <string.h>

static int settle(struct field_setup *job, struct error *err)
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

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct file_reader *reader = &space->reader;
    const struct column *column = target->column;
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

    if (!field->decode(field->context, &sample, target->out, column->sample_bytes))
        return 0;
    return error_set(err, ERR_DAMAGED, "%.*s", (int)sizeof why,
                     *why ? why : "the callback refused it");
}

const struct field_kind field_custom = {"data", .draws = true, .settle = settle, .fill = fill};
