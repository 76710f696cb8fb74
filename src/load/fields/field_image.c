/* Fields of images. */
#include "load/fields/field.h"

#include "load/files/suffix.h"

#include <string.h>

#define PEEK_ATTEMPTS 100 /* to find one image that can be read */
#define PEEK_SPREAD 32    /* files that are asked whether they are grey PNGs */

/* Whether an item is an image. What is wrong with one that is not is told when its turn comes. */
static bool peek_at(const struct field *field, struct workspace *space,
                    const struct file_entry *item, struct image_info *info)
{
    const struct buf *file = &space->reader.file;
    struct error ignored;
    space->images.upright = field->upright;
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
    struct workspace space = workspace_over(store);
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
    struct image_shape stored = {info.width, info.height, spec->channels};
    if (spec->recipe)
        return image_find_result(&job->space.images, spec,
                                 &(struct image_subject){EDIT_IMAGE, stored, stored}, err);
    spec->result = stored;
    spec->width = info.width;
    spec->height = info.height;
    return 0;
}

/* Most recipes give any image one size, and need no sample to tell it. */
static int find_result(struct field_setup *job, struct error *err)
{
    static const struct image_shape trials[] = {{4001, 3001}, {1009, 5003}};
    struct image_spec *spec = &job->field->spec;
    struct image_shape results[COUNT_OF(trials)];
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        struct image_shape stored = {trials[i].width, trials[i].height, spec->channels};
        if (image_find_result(&job->space.images, spec,
                              &(struct image_subject){EDIT_IMAGE, stored, stored}, err))
            return field_learn(job, learn_size, err);
        results[i] = spec->result;
    }
    return memcmp(results, results + 1, sizeof *results) ? field_learn(job, learn_size, err) : 0;
}

int field_image_spec(struct field *field, const struct hpcload_image_options *options,
                     struct error *err)
{
    struct image_spec *spec = &field->spec;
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
        .refuse_grey16 = options->refuse_grey16,
        .recipe = options->op_count ? &field->recipe : NULL,
    };
    image_spec_fill_defaults(spec);
    return recipe_compile(&field->recipe, options->ops, options->op_count, err);
}

static bool any_set(const float values[3])
{
    return values[0] != 0 || values[1] != 0 || values[2] != 0;
}

bool field_image_normalises(const struct hpcload_image_options *options)
{
    return any_set(options->mean) || any_set(options->std) || options->mean_count;
}

int field_image_means(const struct hpcload_image_options *options, size_t channels, float *means,
                      float *stds, struct error *err)
{
    static const float ones[3] = {1, 1, 1};
    const float *mean = options->means, *std = options->stds;
    size_t count = options->mean_count;
    bool has_three = any_set(options->mean) || any_set(options->std);
    if (count && has_three)
        return error_set(err, ERR_USAGE, "give `mean` and `std`, or `means` and `stds`");
    if (!count) {
        mean = options->mean;
        std = any_set(options->std) ? options->std : ones;
        count = has_three ? MIN_OF(channels, 3) : 1;
    }
    if (count != 1 && count != channels)
        return error_set(err, ERR_USAGE,
                         "mean and std have %zu numbers where %zu or one are needed", count,
                         channels);
    for (size_t c = 0; c < channels; c++) {
        means[c] = mean[c % count];
        stds[c] = std[c % count];
    }
    return 0;
}

bool field_image_options_used(const struct hpcload_image_options *options)
{
    return options->transform || options->flip || options->flip_chance != 0 || options->dtype ||
           options->layout || options->channels == 1 || options->width || options->height ||
           field_image_normalises(options) || options->op_count || options->view_count ||
           options->scaling || options->axes || options->adds_channel;
}

enum hpcload_dtype field_image_type(const struct hpcload_field_options *options)
{
    const struct hpcload_image_options *image = options->image;
    if (options->dtype || image->dtype)
        return options->dtype ? options->dtype : image->dtype;
    return field_image_normalises(image) ? HPCLOAD_FLOAT32 : HPCLOAD_UINT8;
}

static int settle_type(struct field_setup *job, struct error *err)
{
    const struct hpcload_image_options *options = job->options->image;
    struct field *field = job->field;
    bool normalised = field_image_normalises(options);
    enum hpcload_dtype type = field_image_type(job->options);

    if ((unsigned)type > HPCLOAD_COMPLEX128)
        return error_set(err, ERR_TOO_NEW, "the images' dtype is unknown to this release");
    job->column.type = type;
    job->column.erases = field->recipe.erases;
    if (type == HPCLOAD_UINT8 && field->recipe.adds_noise)
        return error_set(err, ERR_USAGE, "uint8 images cannot be erased with noise");
    if (job->options->dtype == HPCLOAD_UINT8)
        return 0;
    if (type == HPCLOAD_UINT8)
        return normalised ? error_set(err, ERR_USAGE, "uint8 images cannot be normalised") : 0;

    float means[3], stds[3];
    uint32_t channels = field->spec.result.channels;
    if (field_image_means(options, channels, means, stds, err))
        return err->code;
    job->column.normalizer = &field->normalizer;
    job->column.needs_host = field->has_grey_png;
    return normalizer_init(&field->normalizer, type, channels, means, stds,
                           options->scaling != HPCLOAD_SCALE_NONE, err);
}

static int settle(struct field_setup *job, struct error *err)
{
    struct image_spec *spec = &job->field->spec;
    bool size_is_open = spec->transform == HPCLOAD_TRANSFORM_NONE && !spec->width && !spec->height;
    if (size_is_open && !spec->recipe && field_learn(job, learn_size, err))
        return err->code;
    if (image_spec_settle(spec, err) || (spec->recipe && find_result(job, err)) ||
        settle_type(job, err))
        return err->code;

    struct column *column = &job->column;
    bool planar = spec->layout == HPCLOAD_NCHW;
    column->image_layout = spec->layout;
    column->dims = 3;
    column->shape[planar ? 0 : 2] = spec->result.channels;
    column->shape[planar ? 1 : 0] = spec->result.height;
    column->shape[planar ? 2 : 1] = spec->result.width;
    return 0;
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const struct column *column = target->column;
    const struct buf *file = &space->reader.file;
    struct image_spec spec = field->spec;
    struct image_info *info = &space->seen[field->column];
    size_t pixels = (size_t)spec.result.width * spec.result.height;
    spec.keeps_image = field->has_copies;
    spec.has_image = space->is_read;
    bool normalise = spec.keep_grey16 = column->normalizer && !column->on_device;

    buf_clear(&space->scratch);
    void *decoded = normalise ? buf_reserve(&space->scratch,
                                            pixels * MAX_OF(spec.result.channels, sizeof(uint16_t)))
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
    if (!column->erases)
        return 0;

    struct erasures *erasures = &space->images.drawn.edits.erasures;
    normalize_encode_erasures(erasures, column->type);
    if (column->on_device)
        memcpy((uint8_t *)target->out + column->staged_bytes - sizeof *erasures, erasures,
               sizeof *erasures);
    else
        normalize_erase(column->normalizer, erasures, column->image_layout, spec.result,
                        target->out);
    return 0;
}

const struct field_kind field_image = {"image", .draws = true, .settle = settle, .fill = fill};
