/* Fields of tensors: a file for each sample. */
#include "load/fields/field.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* "float32 [3, 64, 64]" */
struct shape_text {
    char text[24 * (TENSOR_MAX_DIMS + 1)];
};

static struct shape_text describe(const struct column *column)
{
    struct shape_text out;
    int len = snprintf(out.text, sizeof out.text, "%s [", dtype_name(column->type));
    for (int i = 0; i < column->dims; i++)
        len += snprintf(out.text + len, sizeof out.text - len, "%s%" PRId64, i ? ", " : "",
                        column->shape[i]);
    snprintf(out.text + len, sizeof out.text - len, "]");
    return out;
}

static void set_shape(struct column *column, const struct tensor_view *view)
{
    column->type = view->type;
    column->dims = (int)view->dims;
    for (uint32_t i = 0; i < view->dims; i++)
        column->shape[i] = (int64_t)view->shape[i];
}

int field_check_shape(const struct tensor_view *view, const struct column *wanted,
                      struct error *err)
{
    struct column found = {0};
    set_shape(&found, view);
    if (found.type == wanted->type && found.dims == wanted->dims &&
        !memcmp(found.shape, wanted->shape, found.dims * sizeof *found.shape))
        return 0;
    return error_set(err, ERR_DAMAGED, "it holds %s, but the field '%s' is %s",
                     describe(&found).text, wanted->name, describe(wanted).text);
}

int field_adopt_shape(struct field_setup *job, const struct tensor_view *view, struct error *err)
{
    struct column *column = &job->column;
    if (view->dims >= HPCLOAD_MAX_DIMS)
        return error_set(err, ERR_UNSUPPORTED, "a sample has at most %d dimensions, not %u",
                         HPCLOAD_MAX_DIMS - 1, view->dims);
    set_shape(column, view);
    if (job->options->dtype)
        column->type = job->options->dtype;
    if (job->options->ndim) {
        column->dims = job->options->ndim;
        memcpy(column->shape, job->options->shape, sizeof column->shape);
    }
    return field_check_shape(view, column, err);
}

static int learn_tensor(struct field_setup *job, struct error *err)
{
    const struct buf *file = &job->space.reader.file;
    struct tensor_view view;
    if (tensor_parse(file->data, file->len, &view, err) || field_adopt_shape(job, &view, err))
        return err->code;

    /* A .npy header says everything about its file, so the same bytes mean the same view. */
    job->field->header_bytes = 0;
    if (npy_detect(file->data, file->len) && tensor_is_contiguous(&view) &&
        view.offset_bytes <= FIELD_HEADER_BYTES) {
        job->field->header_bytes = view.offset_bytes;
        memcpy(job->field->header, file->data, view.offset_bytes);
    }
    return 0;
}

static int settle(struct field_setup *job, struct error *err)
{
    return field_learn(job, learn_tensor, err);
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct column *column = target->column;
    const struct file_entry *item = &field->files.items[target->sample];

    uint8_t header[FIELD_HEADER_BYTES];
    const struct iovec slices[2] = {{header, field->header_bytes},
                                    {target->out, column->sample_bytes}};
    if (field->header_bytes && file_store_load_split(&space->reader, item, slices) &&
        !memcmp(header, field->header, field->header_bytes))
        return 0;

    const struct buf *file = &space->reader.file;
    struct tensor_view view;
    if (file_store_load(&space->reader, item, err) ||
        tensor_parse(file->data, file->len, &view, err))
        return err->code;
    if (field_check_shape(&view, column, err))
        return error_hint(err, "every sample must be like %.280s",
                          file_store_name(space->reader.store, field->model).text);
    tensor_copy(&view, file->data, target->out);
    return 0;
}

const struct field_kind field_tensor = {"tensor", "npy;pt;pth", .reads = true, .settle = settle,
                                        .fill = fill};
