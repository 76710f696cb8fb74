/* Fields that are rows of a few large arrays, and what tokens and masks share with them. */
#include "load/fields/field.h"

#include "load/files/foreign_formats.h"

#include <inttypes.h>
#include <stdlib.h>

static int view_array(struct field_setup *job, field_view_fn *view_raw, struct array_file *array,
                      struct error *err)
{
    uint8_t head[NPY_MAX_HEADER_BYTES];
    uint64_t size;
    if (file_store_size(job->store, &array->item, &size, err))
        return err->code;
    size_t head_bytes = MIN_OF(size, sizeof head);
    if (file_store_read_range(&job->space.reader, &array->item, 0, head, head_bytes, err))
        return err->code;

    if (view_raw && !npy_detect(head, head_bytes))
        return view_raw(job, array, head, head_bytes, size, err);
    if (npy_parse(head, head_bytes, size, &array->view, err))
        return foreign_formats_hint(array->item.name, err);
    if (job->options->offset && job->options->offset != array->view.offset_bytes)
        return error_set(err, ERR_USAGE, "`offset` is for raw tokens, and this has a NumPy header");

    struct tensor_view unswapped = array->view;
    unswapped.swapped = false;
    if (!array->view.dims)
        return error_set(err, ERR_DAMAGED, "it holds a single number, not rows");
    if (tensor_is_contiguous(&unswapped))
        return 0;
    error_record(err, ERR_UNSUPPORTED, 0, "it is in Fortran order, which scatters each row");
    return error_hint(err, "save numpy.ascontiguousarray of it");
}

static int count_rows(struct field_setup *job, const struct array_file *array, uint64_t *count,
                      struct error *err)
{
    *count = array->view.shape[0];
    if (!*count)
        return 0;
    struct tensor_view row = tensor_row(&array->view, 0);
    if (job->column.type)
        return field_check_shape(&row, &job->column, err);
    job->field->model = &array->item;
    return field_adopt_shape(job, &row, err);
}

int field_array_open(struct field_setup *job, field_view_fn *view_raw,
                     field_count_fn *count_samples, struct error *err)
{
    struct field *field = job->field;
    field->arrays = calloc(field->files.count, sizeof *field->arrays);
    if (!field->arrays)
        return error_set(err, ERR_NOMEM, "opening the field '%s'", field->name);

    field->count = 0;
    for (size_t i = 0; i < field->files.count; i++) {
        struct array_file *array = &field->arrays[i];
        uint64_t count;
        if (file_store_pin(job->store, &field->files.items[i], err))
            return err->code;
        array->item = field->files.items[i];
        if (view_array(job, view_raw, array, err) || count_samples(job, array, &count, err))
            return error_prefix(err, "%s", file_store_name(job->store, &array->item).text);
        if (__builtin_add_overflow(field->count, count, &field->count) || field->count > INT64_MAX)
            return error_set(err, ERR_REFUSED, "the field '%s' has too many rows", field->name);
        array->end = field->count;
    }
    if (field->count)
        return 0;
    return error_set(err, ERR_DAMAGED, "%s holds no samples: %s",
                     file_store_name(job->store, field->files.items).text,
                     field->stride ? "it is shorter than one window" : "it has no rows");
}

const struct array_file *field_array_of(const struct field *field, uint64_t sample,
                                        uint64_t *number)
{
    size_t low = 0, high = field->files.count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sample < field->arrays[middle].end)
            high = middle;
        else
            low = middle + 1;
    }
    *number = sample - (low ? field->arrays[low - 1].end : 0);
    return &field->arrays[low];
}

int field_array_read(struct workspace *space, const struct array_file *array,
                     struct tensor_view view, void *out, struct error *err)
{
    size_t bytes = tensor_bytes(&view);
    buf_clear(&space->scratch);
    void *raw = view.swapped ? buf_reserve(&space->scratch, bytes + 1) : out;
    if (!raw)
        return error_set(err, ERR_NOMEM, "reading a row");
    if (file_store_read_range(&space->reader, &array->item, view.offset_bytes, raw, bytes, err))
        return err->code;

    view.offset_bytes = 0;
    if (view.swapped)
        tensor_copy(&view, raw, out);
    return 0;
}

static int settle_rows(struct field_setup *job, struct error *err)
{
    return field_array_open(job, NULL, count_rows, err);
}

static int fill_row(const struct field *field, struct workspace *space,
                    const struct sample_target *target, struct error *err)
{
    uint64_t number;
    const struct array_file *array = field_array_of(field, target->sample, &number);
    return field_array_read(space, array, tensor_row(&array->view, number), target->out, err);
}

const struct field_kind field_rows = {"rows", .has_arrays = true, .settle = settle_rows,
                                      .fill = fill_row};
