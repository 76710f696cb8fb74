/* Fields of masks: stored numbers, which go where the pixels of their image go. */
#include "load/fields/field.h"

#include "load/image/pixels/nearest.h"

#include <inttypes.h>

/* Reads a whole file as an array. It is told by content, as images and tensors are. */
static int parse_mask(const struct field *field, struct workspace *space, struct raster *mask,
                      struct error *err)
{
    const struct buf *file = &space->reader.file;
    mask->file = file->data;
    if (tensor_detect(file->data, file->len))
        return tensor_parse(file->data, file->len, &mask->view, err);
    return image_decode_stored(&space->images, file->data, file->len, field->spec.max_pixels,
                               &mask->file, &mask->view, err);
}

static int read_row(const struct field *field, struct workspace *space, uint64_t sample,
                    struct raster *mask, struct error *err)
{
    uint64_t number;
    const struct array_file *array = field_array_of(field, sample, &number);
    mask->view = tensor_row(&array->view, number);
    uint64_t offset = mask->view.offset_bytes, bytes = tensor_bytes(&mask->view);
    mask->view.offset_bytes = 0;
    if (bytes > STORE_MAX_FILE_BYTES)
        return error_set(err, ERR_REFUSED, "the row has 2 GiB or more");

    buf_clear(&space->reader.file);
    void *row = buf_reserve(&space->reader.file, bytes + 1);
    if (!row)
        return error_set(err, ERR_NOMEM, "reading a row");
    mask->file = row;
    return file_store_read_range(&space->reader, &array->item, offset, row, bytes, err);
}

static int check_dims(const struct tensor_view *view, struct error *err)
{
    if (view->dims != 2 && view->dims != 3)
        return error_set(
            err, ERR_DAMAGED,
            "a mask has a height, a width and at most one more dimension, not %" PRIu32,
            view->dims);
    for (uint32_t d = 0; d < view->dims; d++)
        if (!view->shape[d] || view->shape[d] > IMAGE_MAX_SIDE)
            return error_set(err, ERR_REFUSED, "each side of a mask must be from 1 to %d",
                             IMAGE_MAX_SIDE);
    return 0;
}

/* The image's size tells [C, H, W] from [H, W, C]. Failing that, channels are the shorter end. */
static uint32_t find_y_dim(const struct tensor_view *view, const struct field *image)
{
    if (view->dims == 2)
        return 0;
    for (uint32_t d = 2; image && d-- > 0;)
        if (view->shape[d] == image->first.height && view->shape[d + 1] == image->first.width)
            return d;
    return view->shape[0] <= view->shape[2];
}

/* What becomes of a mask, but for its type. */
static void set_result_shape(const struct field *field, const struct tensor_view *mask,
                             struct tensor_view *result)
{
    *result = *mask;
    result->shape[field->y_dim] = field->spec.height;
    result->shape[field->y_dim + 1] = field->spec.width;
}

static bool can_convert(enum hpcload_dtype from, enum hpcload_dtype to)
{
    return dtype_is_whole(from) && (dtype_is_whole(to) || to == HPCLOAD_FLOAT32);
}

static int adopt_mask(struct field_setup *job, const struct tensor_view *view, struct error *err)
{
    struct field *field = job->field;
    if (check_dims(view, err))
        return err->code;
    field->y_dim = find_y_dim(view, field->image);
    field->first.height = view->shape[field->y_dim];
    field->first.width = view->shape[field->y_dim + 1];
    if (field->spec.transform == HPCLOAD_TRANSFORM_NONE) {
        field->spec.height = field->first.height;
        field->spec.width = field->first.width;
    }

    struct tensor_view result;
    set_result_shape(field, view, &result);
    if (job->options->dtype && can_convert(view->type, job->options->dtype))
        result.type = job->options->dtype;
    return field_adopt_shape(job, &result, err);
}

static int learn_mask(struct field_setup *job, struct error *err)
{
    struct raster mask = {0};
    if (parse_mask(job->field, &job->space, &mask, err))
        return err->code;
    return adopt_mask(job, &mask.view, err);
}

static int learn_rows(struct field_setup *job, struct error *err)
{
    /* The caller's type and shape are those of the result. */
    const struct hpcload_field_options *given = job->options;
    struct hpcload_field_options stored = *given;
    stored.dtype = HPCLOAD_DTYPE_DEFAULT;
    stored.ndim = 0;
    job->options = &stored;
    int rc = field_rows.settle(job, err);
    job->options = given;
    if (rc)
        return rc;

    uint64_t number;
    const struct array_file *array = field_array_of(job->field, 0, &number);
    struct tensor_view row = tensor_row(&array->view, number);
    if (adopt_mask(job, &row, err))
        return error_prefix(err, "%s", file_store_name(job->store, &array->item).text);
    return 0;
}

static int settle(struct field_setup *job, struct error *err)
{
    struct field *field = job->field;
    if (field->spec.transform != HPCLOAD_TRANSFORM_NONE && image_spec_settle(&field->spec, err))
        return err->code;
    if (field->kind == HPCLOAD_ROWS ? learn_rows(job, err) : field_learn(job, learn_mask, err))
        return err->code;
    return image_spec_settle(&field->spec, err);
}

static int check_mask(const struct field *field, const struct column *column,
                      const struct tensor_view *view, struct error *err)
{
    if (check_dims(view, err))
        return err->code;
    struct tensor_view result = *view;
    if (view->dims == (uint32_t)column->dims)
        set_result_shape(field, view, &result);
    if (can_convert(view->type, column->type))
        result.type = column->type;
    return field_check_shape(&result, column, err);
}

/* A mask of another size covers the same scene as its image, and so takes the image's plan. A
 * centre crop of the mask's own is counted in the mask's pixels. */
static int plan_mask(const struct field *field, struct workspace *space, uint32_t width,
                     uint32_t height, struct crop *crop, struct error *err)
{
    const struct image_spec *spec = &field->spec;
    if (image_check_size(spec, width, height, err))
        return err->code;

    struct image_info scene = {.width = width, .height = height};
    if (field->image) {
        const struct image_info *image = &space->seen[field->image->column];
        if (width != height && width == image->height && height == image->width) {
            error_record(err, ERR_DAMAGED, 0,
                         "the mask is %" PRIu32 " x %" PRIu32 ", but its image is %" PRIu32
                         " x %" PRIu32,
                         width, height, height, width);
            return error_hint(err, "store both the same way up, since EXIF rotation is ignored");
        }
        const struct image_spec *other = &field->image->spec;
        if (spec->transform != HPCLOAD_CENTER_CROP ||
            (spec->width == other->width && spec->height == other->height &&
             spec->resize == other->resize))
            scene = *image;
    }
    *crop = crop_plan_shared(spec, scene.width, scene.height, &space->draws[field->view]);
    crop_rescale(crop, &scene, width, height);
    return 0;
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct column *column = target->column;
    struct raster mask = {.y_dim = field->y_dim};
    const struct tensor_view *view = &mask.view;
    struct crop crop;
    if ((field->arrays ? read_row(field, space, target->sample, &mask, err)
                       : parse_mask(field, space, &mask, err)) ||
        check_mask(field, column, view, err) ||
        plan_mask(field, space, view->shape[mask.y_dim + 1], view->shape[mask.y_dim], &crop, err))
        return err->code;

    size_t count = column->sample_bytes / dtype_bytes(column->type);
    buf_clear(&space->scratch);
    void *moved = view->type == column->type
                      ? target->out
                      : buf_reserve(&space->scratch, count * dtype_bytes(view->type));
    if (!moved)
        return error_set(err, ERR_NOMEM, "moving a mask");
    if (nearest_run(&mask, &crop, field->spec.width, field->spec.height, &space->offsets, moved,
                    err))
        return err->code;

    int64_t misfit;
    if (moved == target->out ||
        dtype_convert(view->type, moved, column->type, target->out, count, &misfit))
        return 0;
    error_record(err, ERR_DAMAGED, 0, "it holds %" PRId64 ", but the field '%s' is %s", misfit,
                 field->name, dtype_name(column->type));
    return error_hint(err, "give the field a `dtype` that holds every mask's numbers");
}

const struct field_kind field_mask = {"mask", .draws = true, .settle = settle, .fill = fill};
