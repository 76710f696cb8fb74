/* Fields of images. */
#include "load/fields/field.h"

#include "load/files/suffix.h"

#define PEEK_ATTEMPTS 100 /* to find one image that can be read */
#define PEEK_SPREAD 32    /* files that are asked whether they are grey PNGs */

/* Whether an item is an image. What is wrong with one that is not is told when its turn comes. */
static bool peek_at(const struct field *field, struct workspace *space,
                    const struct file_entry *item, struct image_info *info)
{
    const struct buf *file = &space->reader.file;
    struct error ignored;
    return item->extent != EXTENT_GAP && !file_store_load(&space->reader, item, &ignored) &&
           !image_probe(&space->images, file->data, file->len, field->spec.max_pixels, info,
                        &ignored);
}

/* Collections of scans mix 8 and 16 bits, so either speaks for both. */
static bool is_grey_png(const struct image_info *info)
{
    return info->lossless && info->channels == 1 && !info->palette;
}

void field_image_peek(struct field *field, const struct hpcload_field_options *options,
                      const struct file_store *store)
{
    struct workspace space = {.reader = {.store = store}};
    const struct file_list *files = &field->files;
    struct image_info info;
    for (size_t i = 0; !field->first_item && i < MIN_OF(files->count, PEEK_ATTEMPTS); i++) {
        if (peek_at(field, &space, &files->items[i], &info)) {
            field->first_item = &files->items[i];
            field->first = info;
        }
    }

    field->has_grey_png = is_grey_png(&field->first);
    size_t spread =
        field_image_type(options) == HPCLOAD_UINT8 ? 0 : MIN_OF(files->count, PEEK_SPREAD);
    for (size_t i = 1; !field->has_grey_png && i < spread; i++) {
        const struct file_entry *item = &files->items[i * (files->count - 1) / (spread - 1)];
        field->has_grey_png = suffix_ends(item->name, "png") &&
                              peek_at(field, &space, item, &info) && is_grey_png(&info);
    }
    workspace_free(&space);
}

static int learn_size(struct field_setup *job, struct error *err)
{
    struct image_spec *spec = &job->field->spec;
    const struct buf *file = &job->space.reader.file;
    struct image_info info;

    if (image_probe(&job->space.images, file->data, file->len, spec->max_pixels, &info, err))
        return err->code;
    spec->width = info.width;
    spec->height = info.height;
    return 0;
}

int field_image_spec(const struct hpcload_image_options *options, struct image_spec *spec,
                     struct error *err)
{
    if (options->width < 0 || options->height < 0 || options->resize < 0 || options->channels < 0)
        return error_set(err, ERR_USAGE, "a size in the image options is negative");

    *spec = (struct image_spec){
        .transform = options->transform,
        .layout = options->layout,
        .width = options->width,
        .height = options->height,
        .channels = options->channels ? options->channels : 3,
        .resize = options->resize,
        .flip_chance = options->flip_chance != 0 ? options->flip_chance : 0.5 * options->flip,
        .scale_min = options->scale[0],
        .scale_max = options->scale[1],
        .ratio_min = options->ratio[0],
        .ratio_max = options->ratio[1],
        .max_pixels = options->max_pixels,
    };
    image_spec_fill_defaults(spec);
    return 0;
}

static bool any_set(const float values[3])
{
    return values[0] != 0 || values[1] != 0 || values[2] != 0;
}

bool field_image_options_used(const struct hpcload_image_options *options)
{
    return options->transform || options->flip || options->flip_chance != 0 || options->dtype ||
           options->layout || options->channels == 1 || options->width || options->height ||
           any_set(options->mean) || any_set(options->std);
}

enum hpcload_dtype field_image_type(const struct hpcload_field_options *options)
{
    const struct hpcload_image_options *image = options->image;
    if (options->dtype || image->dtype)
        return options->dtype ? options->dtype : image->dtype;
    return any_set(image->mean) || any_set(image->std) ? HPCLOAD_FLOAT32 : HPCLOAD_UINT8;
}

static int settle_type(struct field_setup *job, struct error *err)
{
    static const float ones[3] = {1, 1, 1};
    const struct hpcload_image_options *options = job->options->image;
    bool normalised = any_set(options->mean) || any_set(options->std);
    enum hpcload_dtype type = field_image_type(job->options);

    if ((unsigned)type > HPCLOAD_COMPLEX128)
        return error_set(err, ERR_TOO_NEW, "the images' dtype is unknown to this release");
    job->column.type = type;
    if (job->options->dtype == HPCLOAD_UINT8)
        return 0;
    if (type == HPCLOAD_UINT8)
        return normalised ? error_set(err, ERR_USAGE, "uint8 images cannot be normalised") : 0;

    struct field *field = job->field;
    job->column.normalizer = &field->normalizer;
    job->column.needs_host = field->has_grey_png;
    return normalizer_init(&field->normalizer, job->column.type, field->spec.channels,
                           options->mean, any_set(options->std) ? options->std : ones, err);
}

static int settle(struct field_setup *job, struct error *err)
{
    struct image_spec *spec = &job->field->spec;
    bool size_is_open = spec->transform == HPCLOAD_TRANSFORM_NONE && !spec->width && !spec->height;
    if (size_is_open && field_learn(job, learn_size, err))
        return err->code;
    if (image_spec_settle(spec, err) || settle_type(job, err))
        return err->code;

    struct column *column = &job->column;
    bool planar = spec->layout == HPCLOAD_NCHW;
    column->image_layout = spec->layout;
    column->dims = 3;
    column->shape[planar ? 0 : 2] = spec->channels;
    column->shape[planar ? 1 : 0] = spec->height;
    column->shape[planar ? 2 : 1] = spec->width;
    return 0;
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct column *column = target->column;
    const struct buf *file = &space->reader.file;
    struct image_spec spec = field->spec;
    struct image_info *info = &space->seen[field->column];
    size_t pixels = (size_t)spec.width * spec.height;
    bool normalise = spec.keep_grey16 = column->normalizer && !column->on_device;

    buf_clear(&space->scratch);
    void *decoded =
        normalise ? buf_reserve(&space->scratch, pixels * MAX_OF(spec.channels, sizeof(uint16_t)))
                  : target->out;
    if (!decoded)
        return error_set(err, ERR_NOMEM, "decoding an image");
    if (image_decode(&space->images, file->data, file->len, &spec, &space->draws[field->view],
                     decoded, info, err))
        return err->code;

    /* Not the sample's fault: a substitute would make the batches depend on the device. */
    if (column->on_device && image_is_grey16(info)) {
        error_record(err, ERR_CONFLICT, 0,
                     "it is 16-bit grey, among images that the GPU normalises from 8 bits");
        return error_hint(err, "save it with 8 bits, or set `device` to cpu");
    }
    if (normalise && image_is_grey16(info))
        normalize_grey16(column->normalizer, column->image_layout, decoded, target->out, pixels);
    else if (normalise)
        normalize_images(column->normalizer, column->image_layout, decoded, target->out, 1, pixels);
    return 0;
}

const struct field_kind field_image = {"image", .draws = true, .settle = settle, .fill = fill};
