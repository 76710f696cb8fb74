/* Fields that are rows or windows of a few large arrays. */
#include "load/fields/field.h"

#include "load/fields/token_header.h"
#include "load/files/suffix.h"

#include <inttypes.h>
#include <stdlib.h>

static int view_raw_tokens(const struct field_setup *job, struct array_file *array,
                           const uint8_t *head, size_t head_bytes, uint64_t file_bytes,
                           struct error *err)
{
    if (suffix_ends(array->item.name, "pt;pth;npz;safetensors;parquet;arrow;h5;gz;zst;zip")) {
        error_record(err, ERR_UNSUPPORTED, 0, "tokens must be raw integers or a .npy file");
        return error_hint(err, "write them with numpy.save");
    }
    /* numpy.memmap writes no header, whatever the file is called. */
    if (suffix_ends(array->item.name, "npy") && !job->options->dtype) {
        error_record(err, ERR_UNSUPPORTED, 0, "not a .npy file: it has no NumPy header");
        return error_hint(err, "if it holds raw tokens, give their `dtype`");
    }
    return token_header_view(head, head_bytes, file_bytes, job->options, &array->view, err);
}

static int view_array(struct field_setup *job, struct array_file *array, struct error *err)
{
    uint8_t head[NPY_MAX_HEADER_BYTES];
    uint64_t size;
    if (file_store_size(job->store, &array->item, &size, err))
        return err->code;
    size_t head_bytes = MIN_OF(size, sizeof head);
    if (file_store_read_range(&job->space.reader, &array->item, 0, head, head_bytes, err))
        return err->code;

    if (job->field->kind == HPCLOAD_TOKENS && !npy_detect(head, head_bytes))
        return view_raw_tokens(job, array, head, head_bytes, size, err);
    if (npy_parse(head, head_bytes, size, &array->view, err))
        return err->code;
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

static int count_windows(struct field_setup *job, const struct array_file *array, uint64_t *count,
                         struct error *err)
{
    if (array->view.type > HPCLOAD_INT64 || array->view.dims != 1)
        return error_set(err, ERR_DAMAGED, "tokens must be integers in one dimension");
    uint64_t tokens = array->view.shape[0], window = job->options->window;
    *count = tokens < window ? 0 : (tokens - window) / job->field->stride + 1;
    return 0;
}

static int settle_window(struct field_setup *job, struct error *err)
{
    const struct hpcload_field_options *options = job->options;
    if (!options->window || options->window > INT32_MAX)
        return error_set(err, ERR_USAGE, "the field '%s' needs a `window` of 1 to %d tokens",
                         job->field->name, INT32_MAX);
    job->field->stride = options->stride ? options->stride : options->window;
    job->column.type = HPCLOAD_INT64;
    job->column.dims = 1;
    job->column.shape[0] = (int64_t)options->window;
    return 0;
}

int field_array_settle(struct field_setup *job, struct error *err)
{
    struct field *field = job->field;
    bool tokens = field->kind == HPCLOAD_TOKENS;
    if (tokens && settle_window(job, err))
        return err->code;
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
        if (view_array(job, array, err) ||
            (tokens ? count_windows : count_rows)(job, array, &count, err))
            return error_prefix(err, "%s", file_store_name(job->store, &array->item).text);
        if (__builtin_add_overflow(field->count, count, &field->count) || field->count > INT64_MAX)
            return error_set(err, ERR_REFUSED, "the field '%s' has too many rows", field->name);
        array->end = field->count;
    }
    if (field->count)
        return 0;
    return error_set(err, ERR_DAMAGED, "%s holds no samples: %s",
                     file_store_name(job->store, field->files.items).text,
                     tokens ? "it is shorter than one window" : "it has no rows");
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

/* Reads what `view` shows of an array, in the host's byte order. */
static int read_view(struct workspace *space, const struct array_file *array,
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

int field_array_fill(const struct field *field, struct workspace *space,
                     const struct sample_target *target, struct error *err)
{
    const struct column *column = &target->layout->columns[field->column];
    void *out = column_place(column, target->block, target->place);
    uint64_t number;
    const struct array_file *array = field_array_of(field, target->sample, &number);
    if (field->kind == HPCLOAD_ROWS)
        return read_view(space, array, tensor_row(&array->view, number), out, err);

    struct tensor_view window = array->view;
    window.shape[0] = column->shape[0];
    window.offset_bytes += number * field->stride * dtype_bytes(window.type);

    buf_clear(&space->reader.file);
    void *narrow = buf_reserve(&space->reader.file, tensor_bytes(&window));
    if (!narrow)
        return error_set(err, ERR_NOMEM, "reading a window");
    if (read_view(space, array, window, narrow, err))
        return err->code;
    dtype_widen(window.type, narrow, out, window.shape[0]);
    return 0;
}
