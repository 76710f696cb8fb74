/* Arrays in memory, and the rows of any array as images. */
#include "load/fields/field_origin.h"

#include "base/sized.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int read_array(const struct hpcload_array *given, struct tensor_view *view,
                      const void **data, struct error *err)
{
    struct hpcload_array array;
    if (sized_copy(given, "hpcload_array", SIZED_END_OF(struct hpcload_array, shape), &array,
                   sizeof array, err))
        return err->code;
    if ((unsigned)array.dtype >= DTYPE_END)
        return error_set(err, ERR_TOO_NEW, "its dtype is unknown to this release");
    if (!array.dtype || array.ndim < 1 || array.ndim > HPCLOAD_MAX_DIMS)
        return error_set(err, ERR_USAGE, "it needs a `dtype` and 1 to %d dimensions",
                         HPCLOAD_MAX_DIMS);

    *view = (struct tensor_view){.type = array.dtype, .dims = array.ndim};
    for (int d = 0; d < array.ndim; d++)
        view->shape[d] = (uint64_t)array.shape[d];
    if (!tensor_fits(view, UINT64_MAX))
        return error_set(err, ERR_USAGE, "its shape is negative or too large");
    *data = array.data;
    return array.data || !tensor_bytes(view) ? 0 : error_set(err, ERR_USAGE, "its `data` is NULL");
}

int field_origin_array(struct field *field, const struct hpcload_field_options *options,
                       struct file_store *store, struct error *err)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s", options->name ? options->name : "array");
    struct tensor_view view;
    const void *data = NULL;
    if (read_array(options->array, &view, &data, err))
        return error_prefix(err, "the array '%s'", name.text);

    struct file_source *source;
    if (file_store_add_memory(store, name.text, &source, err))
        return err->code;
    npy_put_header(&source->owned, &view);
    if (file_store_append_owned(store, source, err) ||
        file_store_append(store, source, data, tensor_bytes(&view), err))
        return err->code;
    return file_list_add(&field->files, file_source_entry(source), err);
}

struct row_files {
    struct file_maker maker;
    struct field rows;
};

static int load_row(const struct file_maker *maker, struct file_reader *reader, uint32_t sample,
                    struct error *err)
{
    uint64_t number;
    const struct array_file *array =
        field_array_of(&((const struct row_files *)maker)->rows, sample, &number);
    struct tensor_view row = tensor_row(&array->view, number);
    size_t bytes = tensor_bytes(&row);

    buf_clear(&reader->file);
    npy_put_header(&reader->file, &row);
    void *pixels = buf_reserve(&reader->file, bytes + 1);
    if (!pixels)
        return error_set(err, ERR_NOMEM, "reading a row");
    reader->file.len += bytes;
    return file_store_read_range(reader, &array->item, row.offset_bytes, pixels, bytes, err);
}

static struct file_name name_row(const struct file_maker *maker, const struct file_store *store,
                                 uint32_t sample)
{
    return field_sample_name(&((const struct row_files *)maker)->rows, store, sample);
}

static void free_rows(struct file_maker *maker)
{
    field_free(&((struct row_files *)maker)->rows);
}

static int count_rows(struct field_setup *job, const struct array_file *array, uint64_t *count,
                      struct error *err)
{
    (void)job;
    *count = array->view.shape[0];
    if (array->view.type == HPCLOAD_UINT8 && (array->view.dims == 3 || array->view.dims == 4))
        return 0;
    error_record(err, ERR_USAGE, 0,
                 "images must be uint8 [N, H, W], [N, H, W, C] or [N, C, H, W], not %s in %u "
                 "dimensions",
                 dtype_name(array->view.type), array->view.dims);
    return error_hint(err, "convert or reshape it, or leave the field's `kind` out");
}

int field_origin_rows(struct field *field, struct file_store *store, struct error *err)
{
    struct row_files *self = malloc(sizeof *self);
    if (!self)
        return error_set(err, ERR_NOMEM, "opening the field '%s'", field->name);
    *self = (struct row_files){{.load = load_row, .name = name_row, .release = free_rows},
                               {.kind = HPCLOAD_ROWS, .name = field->name, .files = field->files}};
    field->files = (struct file_list){0};
    self->maker.identity = field->rows_identity;

    struct field_setup job = {&self->rows, &(struct hpcload_field_options){0}, .store = store,
                              .space = workspace_over(store)};
    int rc = field_array_open(&job, NULL, count_rows, err);
    workspace_free(&job.space);
    if (!rc)
        return file_store_add_maker(store, &self->maker, self->rows.count, &field->files, err);
    file_maker_free(&self->maker);
    return rc;
}
