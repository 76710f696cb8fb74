/* Fields of masks: stored numbers, which go where the pixels of their image go. */
#include "load/fields/field.h"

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
        return error_set(err, ERR_DAMAGED,
                         "a mask or an array that is transformed has a height, a width and at most "
                         "one more dimension, not %" PRIu32,
                         view->dims);
    for (uint32_t d = 0; d < view->dims; d++)
        if (!view->shape[d] || view->shape[d] > IMAGE_MAX_SIDE)
            return error_set(err, ERR_REFUSED,
                             "each side of a mask or an array must be from 1 to %d",
                             IMAGE_MAX_SIDE);
    return 0;
}

int field_mask_shape(const struct field *field, const struct tensor_view *view,
                     struct image_shape *shape, struct error *err)
{
    if (check_dims(view, err))
        return err->code;
    uint32_t y = view->dims == 3 ? field->y_dim : 0;
    *shape = (struct image_shape){view->shape[y + 1], view->shape[y],
                                  view->dims == 3 ? view->shape[y ? 0 : 2] : 1};
    return 0;
}

int field_mask_read(const struct field *field, struct workspace *space, uint64_t sample,
                    struct error *err)
{
    struct raster *mask = &space->raster;
    mask->y_dim = field->y_dim;
    if (space->is_read)
        return 0;
    return field->arrays ? read_row(field, space, sample, mask, err)
                         : parse_mask(field, space, mask, err);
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
    result->shape[field->y_dim] = field->spec.result.height;
    result->shape[field->y_dim + 1] = field->spec.result.width;
}

static bool can_convert(enum hpcload_dtype from, enum hpcload_dtype to)
{
    return dtype_is_whole(from) && (dtype_is_whole(to) || to == HPCLOAD_FLOAT32);
}

/* A mask of another size covers the same scene as its image, and so takes the image's plan. A
 * centre crop or operations of the mask's own are counted in the mask's pixels. */
static struct image_subject subject_of(const struct field *field, struct image_shape stored,
                                       const struct image_info *image)
{
    struct image_subject subject = {EDIT_MASK, stored, stored};
    if (!image || !image->width)
        return subject;
    const struct image_spec *spec = &field->spec, *other = &field->image->spec;
    bool is_own;
    if (spec->transform == HPCLOAD_TRANSFORM_NONE && spec->recipe)
        is_own = !other->recipe || spec->recipe->hash != other->recipe->hash;
    else
        is_own = spec->transform == HPCLOAD_CENTER_CROP &&
                 (spec->width != other->width || spec->height != other->height ||
                  spec->resize != other->resize);
    if (!is_own)
        subject.scene = (struct image_shape){image->width, image->height};
    return subject;
}

int field_mask_find_result(struct field_setup *job, const struct image_subject *subject,
                           enum hpcload_dtype type, struct error *err)
{
    struct image_spec *spec = &job->field->spec;
    if (spec->transform == HPCLOAD_TRANSFORM_NONE) {
        spec->width = spec->recipe ? 0 : subject->stored.width;
        spec->height = spec->recipe ? 0 : subject->stored.height;
    }
    double misfit;
    if (spec->recipe && !recipe_fills_fit(spec->recipe, type, &misfit)) {
        error_record(err, ERR_USAGE, 0, "the field '%s' is %s, which cannot hold a fill of %g",
                     job->field->name, dtype_name(type), misfit);
        return error_hint(err, "give it a `dtype` that can");
    }
    if (image_spec_settle(spec, err))
        return err->code;
    return spec->recipe ? image_find_result(&job->space.images, spec, subject, err) : 0;
}

static int adopt_mask(struct field_setup *job, const struct tensor_view *view, struct error *err)
{
    struct field *field = job->field;
    struct image_shape stored;
    if (check_dims(view, err))
        return err->code;
    field->y_dim = find_y_dim(view, field->image);
    if (field_mask_shape(field, view, &stored, err))
        return err->code;
    field->first = (struct image_info){stored.width, stored.height};

    enum hpcload_dtype type = job->options->dtype;
    type = type && can_convert(view->type, type) ? type : view->type;
    struct image_subject subject =
        subject_of(field, stored, field->image ? &field->image->first : NULL);
    if (field_mask_find_result(job, &subject, type, err))
        return err->code;

    struct tensor_view result;
    set_result_shape(field, view, &result);
    result.type = type;
    return field_adopt_shape(job, &result, err);
}

static int learn_mask(struct field_setup *job, struct error *err)
{
    struct raster mask = {0};
    if (parse_mask(job->field, &job->space, &mask, err))
        return err->code;
    return job->adopt(job, &mask.view, err);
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
    if (job->adopt(job, &row, err))
        return error_prefix(err, "%s", file_store_name(job->store, &array->item).text);
    return 0;
}

int field_mask_learn(struct field_setup *job, field_adopt_fn *adopt, struct error *err)
{
    struct field *field = job->field;
    if (field->spec.transform != HPCLOAD_TRANSFORM_NONE && image_spec_settle(&field->spec, err))
        return err->code;
    job->adopt = adopt;
    return field->kind == HPCLOAD_ROWS ? learn_rows(job, err) : field_learn(job, learn_mask, err);
}

static int settle(struct field_setup *job, struct error *err)
{
    return field_mask_learn(job, adopt_mask, err);
}

static int check_mask(const struct field *field, const struct column *column,
                      const struct tensor_view *view, struct error *err)
{
    struct tensor_view result = *view;
    if (view->dims == (uint32_t)column->dims)
        set_result_shape(field, view, &result);
    if (can_convert(view->type, column->type))
        result.type = column->type;
    return field_check_shape(&result, column, err);
}

static int plan_mask(const struct field *field, struct workspace *space, struct image_shape stored,
                     struct error *err)
{
    const struct image_info *image = field->image ? &space->seen[field->image->column] : NULL;
    uint32_t width = stored.width, height = stored.height;
    if (image_check_size(&field->spec, width, height, err))
        return err->code;
    if (image && width != height && width == image->height && height == image->width) {
        error_record(err, ERR_DAMAGED, 0,
                     "the mask is %" PRIu32 " x %" PRIu32 ", but its image is %" PRIu32
                     " x %" PRIu32,
                     width, height, height, width);
        return error_hint(err,
                          "store both the same way up: EXIF rotation counts only with `upright`");
    }
    struct image_subject subject = subject_of(field, stored, image);
    return image_plan(&space->images, &field->spec, &subject, &space->draws[field->view], err);
}

static int convert(const struct field *field, enum hpcload_dtype from, const void *in,
                   enum hpcload_dtype to, void *out, size_t count, struct error *err)
{
    int64_t misfit;
    if (dtype_convert(from, in, to, out, count, &misfit))
        return 0;
    error_record(err, ERR_DAMAGED, 0, "it holds %" PRId64 ", but the field '%s' is %s", misfit,
                 field->name, dtype_name(to));
    return error_hint(err, "give the field a `dtype` that holds every mask's numbers");
}

/* For a fill that only the result's type holds, such as -100. */
static int convert_first(const struct field *field, struct workspace *space,
                         enum hpcload_dtype type, struct raster *mask, struct error *err)
{
    struct tensor_view *view = &mask->view;
    size_t count = tensor_bytes(view) / dtype_bytes(view->type);
    if (pixels_reserve(&space->dense, tensor_bytes(view), err) ||
        pixels_reserve(&space->converted, count * dtype_bytes(type), err))
        return err->code;
    tensor_copy(view, mask->file, space->dense.data);
    if (convert(field, view->type, space->dense.data, type, space->converted.data, count, err))
        return err->code;

    uint64_t depth = view->dims == 3 ? view->shape[2] : 1;
    mask->file = space->converted.data;
    *view = (struct tensor_view){type,
                                 view->dims,
                                 {view->shape[0], view->shape[1], depth},
                                 {view->shape[1] * depth, depth, 1}};
    return 0;
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct column *column = target->column;
    struct image_shape stored;
    if (field_mask_read(field, space, target->sample, err) ||
        field_mask_shape(field, &space->raster.view, &stored, err) ||
        check_mask(field, column, &space->raster.view, err) || plan_mask(field, space, stored, err))
        return err->code;

    struct raster mask = space->raster;
    if (field->spec.recipe && !recipe_fills_fit(field->spec.recipe, mask.view.type, &(double){0}) &&
        convert_first(field, space, column->type, &mask, err))
        return err->code;

    enum hpcload_dtype type = mask.view.type;
    size_t count = column_values(column);
    if (type != column->type && pixels_reserve(&space->scratch, count * dtype_bytes(type), err))
        return err->code;
    void *moved = type == column->type ? target->out : space->scratch.data;
    if (canvas_paint_array(&space->images.canvas, &space->images.drawn.edits, &mask,
                           mask.y_dim ? HPCLOAD_NCHW : HPCLOAD_NHWC, moved, err))
        return err->code;
    return moved == target->out
               ? 0
               : convert(field, type, moved, column->type, target->out, count, err);
}

const struct field_kind field_mask = {"mask", .draws = true, .settle = settle, .fill = fill};
