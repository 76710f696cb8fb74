#include "load/image/image.h"

#include <inttypes.h>

void image_decoder_free(struct image_decoder *decoder)
{
    for (size_t i = 0; codec_rows[i]; i++)
        if (decoder->readers[i])
            codec_rows[i]->free_reader(decoder->readers[i]);
    resampler_free(&decoder->resampler);
}

int image_probe(struct image_decoder *decoder, const void *data, size_t bytes, uint64_t max_pixels,
                struct image_info *out, struct error *err)
{
    if (codec_find(data, bytes, &decoder->row, err))
        return err->code;
    const struct image_codec *codec = codec_rows[decoder->row];
    void **reader = &decoder->readers[decoder->row];
    if (!*reader && !(*reader = codec->new_reader()))
        return error_set(err, ERR_NOMEM, "decoding an image");
    if (codec->open(*reader, data, bytes, out, err))
        return err->code;

    if (!max_pixels)
        max_pixels = IMAGE_DEFAULT_MAX_PIXELS;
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
    return codec_rows[decoder->row]->read(decoder->readers[decoder->row], region, as_stored, out,
                                          err);
}

int image_decode(struct image_decoder *decoder, const void *data, size_t bytes,
                 const struct image_spec *spec, struct image_draw *draw, void *out,
                 struct image_info *info, struct error *err)
{
    if (image_probe(decoder, data, bytes, spec->max_pixels, info, err) ||
        image_check_size(spec, info->width, info->height, err))
        return err->code;

    struct resampler *resampler = &decoder->resampler;
    struct crop crop = crop_plan_shared(spec, info->width, info->height, draw);
    struct region region;
    struct pixels pixels;
    resampler->grey16 = spec->keep_grey16 && image_is_grey16(info);
    if (resampler_prepare(resampler, &crop, &region, err) ||
        read_region(decoder, &region, resampler->grey16, &pixels, err))
        return err->code;
    if (resampler->grey16)
        return resampler_run_grey16(resampler, &pixels, spec, out, err);
    if (pixels.channels > spec->channels)
        pixels_rgb_to_grey(&pixels);
    return resampler_run(resampler, &pixels, spec, out, err);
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
