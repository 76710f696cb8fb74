#include "load/image/image.h"

#include "load/image/codec/foreign.h"
#include "load/image/codec/orientation.h"

#include <inttypes.h>
#include <string.h>

#define TRIAL_DRAWS 64

#define FOREIGN_ROW CODEC_MAX_ROWS

static const struct image_codec *codec_of(size_t row)
{
    return row == FOREIGN_ROW ? &foreign_codec : codec_rows[row];
}

void image_decoder_free(struct image_decoder *decoder)
{
    for (size_t i = 0; i < COUNT_OF(decoder->readers); i++)
        if (decoder->readers[i])
            codec_of(i)->free_reader(decoder->readers[i]);
    recipe_draw_free(&decoder->drawn);
    canvas_free(&decoder->canvas);
}

static int open_as(struct image_decoder *decoder, const void *data, size_t bytes,
                   uint64_t max_pixels, struct image_info *out, struct error *err)
{
    const struct image_codec *codec = codec_of(decoder->row);
    void **reader = &decoder->readers[decoder->row];
    if (!*reader && !(*reader = codec->new_reader()))
        return error_set(err, ERR_NOMEM, "decoding an image");
    if (decoder->row == FOREIGN_ROW)
        foreign_prepare(*reader, decoder->read_image, decoder->read_image_context, max_pixels,
                        decoder->upright);
    return codec->open(*reader, data, bytes, out, err);
}

int image_probe(struct image_decoder *decoder, const void *data, size_t bytes, uint64_t max_pixels,
                struct image_info *out, struct error *err)
{
    if (!max_pixels)
        max_pixels = IMAGE_DEFAULT_MAX_PIXELS;
    int rc = codec_find(data, bytes, &decoder->row, err);
    if (!rc)
        rc = open_as(decoder, data, bytes, max_pixels, out, err);
    bool is_lossy = !rc && !out->lossless;
    if (!rc && decoder->upright && orientation_may_turn(data, bytes))
        rc = error_set(err, ERR_UNSUPPORTED, "it has an orientation, which needs another decoder");
    if (rc == ERR_UNSUPPORTED && decoder->read_image) {
        decoder->row = FOREIGN_ROW;
        rc = open_as(decoder, data, bytes, max_pixels, out, err);
        out->lossless = !is_lossy;
    }
    if (rc)
        return rc;

    if ((uint64_t)out->width * out->height > max_pixels ||
        MAX_OF(out->width, out->height) > IMAGE_MAX_SIDE)
        return error_set(err, ERR_REFUSED,
                         "the image claims %" PRIu32 " x %" PRIu32
                         " pixels, over the limit of %" PRIu64 " in all or %d a side",
                         out->width, out->height, max_pixels, IMAGE_MAX_SIDE);
    return 0;
}

static int read_region(struct image_decoder *decoder, const struct region *region, bool as_stored,
                       struct pixels *out, struct error *err)
{
    return codec_of(decoder->row)
        ->read(decoder->readers[decoder->row], region, as_stored, out, err);
}

static int draw_edits(struct image_decoder *decoder, const struct image_spec *spec,
                      const struct image_subject *subject, struct image_draw *draw,
                      struct error *err)
{
    struct image_shape stored = subject->stored, scene = subject->scene;
    if (image_check_size(spec, stored.width, stored.height, err))
        return err->code;

    struct image_spec first = *spec;
    first.width = spec->width ? spec->width : scene.width;
    first.height = spec->height ? spec->height : scene.height;
    struct crop window = crop_plan_shared(&first, scene.width, scene.height, draw);
    crop_rescale(&window, &(struct image_info){scene.width, scene.height}, stored.width,
                 stored.height);
    window.interpolation = subject->kind == EDIT_MASK ? HPCLOAD_NEAREST : HPCLOAD_BILINEAR;

    edit_list_start(&decoder->drawn.edits, stored, subject->kind);
    edit_list_set_window(&decoder->drawn.edits, &window, first.width, first.height);
    if (spec->recipe && recipe_draw(spec->recipe, draw->key, &decoder->drawn, err))
        return err->code;
    return edit_list_check(&decoder->drawn.edits, err);
}

static int refuse_result(int code, const char *what, struct image_shape got,
                         struct image_shape wanted, struct error *err)
{
    error_record(err, code, 0,
                 "the transform gives %" PRIu32 " x %" PRIu32 " x %" PRIu32
                 " values, but %s %" PRIu32 " x %" PRIu32 " x %" PRIu32,
                 got.channels, got.height, got.width, what, wanted.channels, wanted.height,
                 wanted.width);
    return error_hint(err, "a batch has one shape, so end with a crop or a resize to both sides");
}

int image_plan(struct image_decoder *decoder, const struct image_spec *spec,
               const struct image_subject *subject, struct image_draw *draw, struct error *err)
{
    const struct image_shape *got = &decoder->drawn.edits.shape;
    if (draw_edits(decoder, spec, subject, draw, err))
        return err->code;
    if (!spec->recipe || !memcmp(got, &spec->result, sizeof *got))
        return 0;
    return refuse_result(ERR_REFUSED, "the other samples have", *got, spec->result, err);
}

int image_find_result(struct image_decoder *decoder, struct image_spec *spec,
                      const struct image_subject *subject, struct error *err)
{
    const struct image_shape *got = &decoder->drawn.edits.shape;
    for (uint64_t key = 0; key < TRIAL_DRAWS; key++) {
        buf_clear(&decoder->drawn.leads);
        if (draw_edits(decoder, spec, subject, &(struct image_draw){key}, err))
            return err->code;
        if (key && memcmp(got, &spec->result, sizeof *got) != 0)
            return refuse_result(ERR_USAGE, "at another time", *got, spec->result, err);
        spec->result = *got;
    }
    return 0;
}

/* Gives a region in no more channels than the spec's. */
static int read_pixels(struct image_decoder *decoder, const struct image_spec *spec,
                       const struct region *region, bool grey16, struct pixels *out,
                       struct error *err)
{
    if (read_region(decoder, region, grey16, out, err))
        return err->code;
    if (!grey16 && out->channels > spec->channels)
        pixels_rgb_to_grey(out);
    return 0;
}

/* Not the sample's fault: its substitutes would be as many as there are such images. */
static int refuse_grey16(struct error *err)
{
    error_record(err, ERR_CONFLICT, 0,
                 "it is 16-bit grey, which can be cropped, resized once, flipped and padded with a "
                 "constant, in that order");
    return error_hint(err, "for the rest, save it as a .npy array or with 8 bits");
}

int image_decode(struct image_decoder *decoder, const void *data, size_t bytes,
                 const struct image_spec *spec, struct image_draw *draw, void *out,
                 struct image_info *info, struct error *err)
{
    *info = decoder->kept_info;
    bool grey16 = spec->keep_grey16 && image_is_grey16(info);
    bool has_image = spec->has_image && decoder->kept_channels == (grey16 ? 0 : spec->channels);
    if (!has_image && image_probe(decoder, data, bytes, spec->max_pixels, info, err))
        return err->code;
    if (spec->refuse_grey16 && image_is_grey16(info))
        return error_set(err, ERR_REFUSED, "it is 16-bit grey, which Pillow clips to 255");

    const struct edit_list *edits = &decoder->drawn.edits;
    struct image_shape stored = {info->width, info->height, spec->channels};
    struct region needed;
    grey16 = spec->keep_grey16 && image_is_grey16(info);
    if (image_plan(decoder, spec, &(struct image_subject){EDIT_IMAGE, stored, stored}, draw, err))
        return err->code;
    if (grey16 && edits->count > 1)
        return refuse_grey16(err);
    if (canvas_prepare(&decoder->canvas, edits, grey16, &needed, err))
        return err->code;

    struct pixels pixels;
    const struct region whole = {0, 0, info->width, info->height};
    if (!has_image && read_pixels(decoder, spec, spec->keeps_image ? &whole : &needed, grey16,
                                  spec->keeps_image ? &decoder->kept : &pixels, err))
        return err->code;
    if (spec->keeps_image) {
        decoder->kept_info = *info;
        decoder->kept_channels = grey16 ? 0 : spec->channels;
        pixels = pixels_part(&decoder->kept, &needed);
    }
    return canvas_paint(&decoder->canvas, edits, &pixels, spec->layout, out, err);
}

static bool has_colour(const struct pixels *pixels)
{
    unsigned differences = 0;
    for (size_t y = 0; pixels->channels == 3 && y < pixels->height; y++) {
        const uint8_t *rgb = pixels_row(pixels, y);
        for (size_t x = 0; x < pixels->width; x++, rgb += 3)
            differences |= (rgb[0] ^ rgb[1]) | (rgb[0] ^ rgb[2]);
    }
    return differences;
}

static int refuse_as_numbers(const char *what, struct error *err)
{
    error_record(err, ERR_UNSUPPORTED, 0, "the image has %s, not one number for each pixel", what);
    return error_hint(err, "save masks as palette or grey PNGs, or as .npy files");
}

int image_decode_stored(struct image_decoder *decoder, const void *data, size_t bytes,
                        uint64_t max_pixels, const uint8_t **numbers, struct tensor_view *view,
                        struct error *err)
{
    struct image_info info = {0};
    if (image_probe(decoder, data, bytes, max_pixels, &info, err))
        return err->code;
    if (info.channels != 1 && (info.channels != 3 || info.depth != 8))
        return refuse_as_numbers("several channels", err);

    const struct region whole = {0, 0, info.width, info.height};
    struct pixels pixels;
    if (read_region(decoder, &whole, info.channels == 1, &pixels, err))
        return err->code;
    if (has_colour(&pixels))
        return refuse_as_numbers("colours", err);

    size_t number_bytes = info.depth == 16 ? 2 : 1;
    *numbers = pixels.data;
    *view = (struct tensor_view){
        .type = number_bytes == 2 ? HPCLOAD_UINT16 : HPCLOAD_UINT8,
        .dims = 2,
        .shape = {info.height, info.width},
        .strides = {pixels.stride_bytes / number_bytes, pixels.channels / number_bytes},
        .swapped = number_bytes == 2 && !HOST_IS_BIG_ENDIAN,
    };
    return 0;
}
