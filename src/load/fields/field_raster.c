/* Fields of arrays that are transformed as images are: a height, a width and any channels. */
#include "load/fields/field.h"

#include <inttypes.h>
#include <stdlib.h>

#define PEEK_ATTEMPTS 100
#define FEW_CHANNELS 4

bool field_raster_peek(const struct field *field, struct file_store *store,
                       struct tensor_view *sample)
{
    struct file_reader reader = {.store = store};
    struct error ignored;
    bool found = false;
    for (size_t i = 0; !found && i < MIN_OF(field->files.count, PEEK_ATTEMPTS); i++) {
        struct file_entry entry = field->files.items[i], *item = &entry;
        if (field->kind == HPCLOAD_TENSOR) {
            found = item->extent != EXTENT_GAP && !file_store_load(&reader, item, &ignored) &&
                    !tensor_parse(reader.file.data, reader.file.len, sample, &ignored);
            continue;
        }
        uint8_t head[NPY_MAX_HEADER_BYTES];
        uint64_t size;
        struct tensor_view rows;
        found =
            !file_store_pin(store, item, &ignored) &&
            !file_store_size(store, item, &size, &ignored) &&
            !file_store_read_range(&reader, item, 0, head, MIN_OF(size, sizeof head), &ignored) &&
            !npy_parse(head, MIN_OF(size, sizeof head), size, &rows, &ignored) && rows.dims &&
            rows.shape[0];
        if (found)
            *sample = tensor_row(&rows, 0);
    }
    file_reader_free(&reader);
    return found;
}

/* Whether `end` is plainly the channels, beside the other end and the middle. */
static bool is_channels(uint64_t end, uint64_t other, uint64_t middle, size_t mean_count)
{
    if (mean_count > 1 && (end == mean_count) != (other == mean_count))
        return end == mean_count;
    return end <= FEW_CHANNELS ? other > FEW_CHANNELS : end * FEW_CHANNELS <= MIN_OF(other, middle);
}

int field_raster_orient(struct field *field, const struct hpcload_image_options *options,
                        const struct tensor_view *sample, struct error *err)
{
    const uint64_t *shape = sample->shape;
    enum hpcload_axes axes = options->axes;
    if (!axes && sample->dims == 3 &&
        is_channels(shape[0], shape[2], shape[1], options->mean_count))
        axes = HPCLOAD_CHW;
    if (!axes && sample->dims == 3 &&
        is_channels(shape[2], shape[0], shape[1], options->mean_count))
        axes = HPCLOAD_HWC;
    if (!axes && sample->dims == 3) {
        error_record(err, ERR_USAGE, 0,
                     "the arrays of the field '%s' are [%" PRIu64 ", %" PRIu64 ", %" PRIu64
                     "], whose channels may come first or last",
                     field->name, shape[0], shape[1], shape[2]);
        return error_hint(err, "give the field axes=\"CHW\" or axes=\"HWC\"");
    }

    struct image_shape stored;
    field->y_dim = sample->dims == 3 && axes == HPCLOAD_CHW;
    if (field_mask_shape(field, sample, &stored, err))
        return error_prefix(err, "the field '%s'", field->name);
    field->first = (struct image_info){stored.width, stored.height};
    return 0;
}

static int refuse_operation(const struct field *field, const char *name, const char *hint,
                            struct error *err)
{
    error_record(err, ERR_USAGE, 0, "the field '%s' holds arrays of %s, which cannot take %s",
                 field->name, dtype_name(field->stored_type), name);
    return error_hint(err, "%s", hint);
}

/* Pillow rounds and clips after each step, and the floats of arrays do neither. */
static int check_as_bytes(const struct field *field, struct error *err)
{
    if (field->stored_type != HPCLOAD_UINT8)
        return refuse_operation(field, "ToPILImage",
                                "leave it out to keep their numbers, or store them as uint8", err);
    if (field->recipe.overshoots)
        return refuse_operation(field, "Pillow's bicubic or Lanczos filter",
                                "give rows of uint8 kind=\"image\", or leave out ToPILImage", err);
    return 0;
}

static int check_operations(const struct field *field, enum hpcload_dtype type, struct error *err)
{
    const struct recipe *recipe = &field->recipe;
    if (recipe->colours)
        return refuse_operation(field, recipe->colours,
                                "only images have colours: give rows of uint8 kind=\"image\"", err);
    if (recipe->warps_smoothly)
        return refuse_operation(field, recipe->warps_smoothly,
                                "give it the interpolation \"nearest\"", err);
    if (field->stored_type >= HPCLOAD_COMPLEX64 && (field->blends || type != field->stored_type))
        return refuse_operation(field, "resizing or normalising", "store the two parts as channels",
                                err);
    if (field->blends && (dtype_is_whole(type) || type == HPCLOAD_FLOAT64))
        return refuse_operation(field, "a resize that mixes their numbers",
                                "ask for float32, or to pick numbers give the field kind=\"mask\"",
                                err);
    return 0;
}

static int settle_floats(struct field_setup *job, enum hpcload_dtype type, size_t channels,
                         struct error *err)
{
    const struct hpcload_image_options *options = job->options->image;
    struct field *field = job->field;
    enum hpcload_dtype stored = field->stored_type;
    bool scales = options->scaling == HPCLOAD_SCALE_BY_TYPE
                      ? dtype_is_whole(stored)
                      : options->scaling == HPCLOAD_SCALE_PIXELS && stored == HPCLOAD_UINT8;
    free(field->means);
    if (!(field->means = calloc(2 * channels, sizeof *field->means)))
        return error_set(err, ERR_NOMEM, "opening the field '%s'", field->name);

    float *means = field->means, *stds = means + channels;
    field->to_floats = (struct array_normalizer){type, scales ? (float)dtypes[stored].most : 1,
                                                 channels, means, stds};
    if (field_image_means(options, channels, means, stds, err))
        return err->code;
    return normalize_check(type, channels, means, stds, err);
}

static int adopt(struct field_setup *job, const struct tensor_view *view, struct error *err)
{
    const struct hpcload_image_options *options = job->options->image;
    struct field *field = job->field;
    const struct image_spec *spec = &field->spec;
    struct image_shape stored;
    if (options->channels)
        return error_set(err, ERR_USAGE, "`channels` is for images, and the field '%s' has arrays",
                         field->name);
    if (field_raster_orient(field, options, view, err) ||
        field_mask_shape(field, view, &stored, err))
        return err->code;

    bool normalises = field_image_normalises(options);
    enum hpcload_dtype type = job->options->dtype || options->dtype || normalises
                                  ? field_image_type(job->options)
                                  : view->type;
    if ((unsigned)type >= DTYPE_END)
        return error_set(err, ERR_TOO_NEW, "the arrays' dtype is unknown to this release");
    field->stored_type = view->type;
    field->stored_dims = view->dims;
    field->blends = field->recipe.resizes_smoothly || spec->resize ||
                    (spec->transform && spec->transform != HPCLOAD_CENTER_CROP);
    field->to_floats.type = HPCLOAD_DTYPE_DEFAULT;
    if ((options->needs_bytes && check_as_bytes(field, err)) ||
        check_operations(field, type, err) ||
        field_mask_find_result(job, &(struct image_subject){EDIT_ARRAY, stored, stored},
                               field->blends ? HPCLOAD_FLOAT32 : view->type, err))
        return err->code;
    if ((normalises || field->blends || type != view->type) &&
        settle_floats(job, type, stored.channels, err))
        return err->code;

    uint32_t dims = options->adds_channel ? 3 : view->dims;
    bool planar = dims == 3 && spec->layout == HPCLOAD_NCHW;
    struct tensor_view result = {type, dims, {stored.channels, 0, stored.channels}};
    result.shape[planar] = spec->result.height;
    result.shape[planar + 1] = spec->result.width;
    return field_adopt_shape(job, &result, err);
}

static int settle(struct field_setup *job, struct error *err)
{
    return field_mask_learn(job, adopt, err);
}

/* Makes dense planes of float32. */
static int convert_first(struct workspace *space, struct image_shape shape, struct raster *array,
                         struct error *err)
{
    const struct tensor_view *view = &array->view;
    const uint64_t *strides = view->strides + array->y_dim;
    struct tensor_view planes = {
        view->type,
        3,
        {shape.channels, shape.height, shape.width},
        {view->dims == 3 ? view->strides[array->y_dim ? 0 : 2] : 0, strides[0], strides[1]},
        view->offset_bytes,
        view->swapped,
    };
    uint64_t pixels = (uint64_t)shape.width * shape.height, count = pixels * shape.channels;
    if (pixels_reserve(&space->dense, tensor_bytes(view), err) ||
        pixels_reserve(&space->converted, count * sizeof(float), err))
        return err->code;
    tensor_copy(&planes, array->file, space->dense.data);
    dtype_to_floats(view->type, space->dense.data, (void *)space->converted.data, count);
    *array = (struct raster){
        space->converted.data,
        {HPCLOAD_FLOAT32, 3, {shape.channels, shape.height, shape.width}, {pixels, shape.width, 1}},
        .y_dim = 1};
    return 0;
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct column *column = target->column;
    const struct image_spec *spec = &field->spec;
    struct image_shape stored;
    if (field_mask_read(field, space, target->sample, err) ||
        field_mask_shape(field, &space->raster.view, &stored, err))
        return err->code;

    struct raster array = space->raster;
    size_t pixels = (size_t)spec->result.width * spec->result.height;
    size_t channels = column_values(column) / pixels;
    if (array.view.type != field->stored_type || array.view.dims != field->stored_dims ||
        stored.channels != channels)
        return error_set(err, ERR_DAMAGED,
                         "it holds %" PRIu32 " channels of %s in %" PRIu32
                         " dimensions, but the field '%s' has %zu of %s in %" PRIu32,
                         stored.channels, dtype_name(array.view.type), array.view.dims, field->name,
                         channels, dtype_name(field->stored_type), field->stored_dims);
    if (image_plan(&space->images, spec, &(struct image_subject){EDIT_ARRAY, stored, stored},
                   &space->draws[field->view], err) ||
        (field->blends && convert_first(space, stored, &array, err)))
        return err->code;

    bool converts = field->to_floats.type;
    if (converts &&
        pixels_reserve(&space->scratch, pixels * channels * dtype_bytes(array.view.type), err))
        return err->code;
    if (canvas_paint_array(&space->images.canvas, &space->images.drawn.edits, &array, spec->layout,
                           converts ? space->scratch.data : target->out, err))
        return err->code;
    if (converts)
        normalize_array(&field->to_floats, spec->layout, array.view.type, space->scratch.data,
                        target->out, pixels);
    return 0;
}

const struct field_kind field_raster = {"tensor", .draws = true, .settle = settle, .fill = fill};
