#include "load/image/image.h"

#include "load/image/codec/jpeg.h"
#include "load/image/codec/jpeg_trial.h"
#include "load/image/codec/png.h"
#include "load/image/pixels/resample.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct image_decoder {
    struct jpeg_reader *jpeg;
    struct png_reader *png;
    struct resampler resampler;
};

static bool jpeg_is_trusted;

static void try_jpeg(void)
{
    jpeg_is_trusted = jpeg_trial_run() == JPEG_TRUSTED;
}

struct image_decoder *image_decoder_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_jpeg);

    struct image_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return NULL;
    decoder->resampler.kernels = kernels_best();
    decoder->jpeg = jpeg_reader_new(jpeg_is_trusted);
    decoder->png = png_reader_new();
    if (decoder->jpeg && decoder->png)
        return decoder;
    image_decoder_free(decoder);
    return NULL;
}

void image_decoder_free(struct image_decoder *decoder)
{
    if (!decoder)
        return;
    jpeg_reader_free(decoder->jpeg);
    png_reader_free(decoder->png);
    resampler_free(&decoder->resampler);
    free(decoder);
}

static enum image_format format_of(const void *data, size_t bytes)
{
    if (bytes >= 3 && memcmp(data, "\xff\xd8\xff", 3) == 0)
        return IMAGE_JPEG;
    if (bytes >= PNG_SIGNATURE_BYTES && memcmp(data, PNG_SIGNATURE, PNG_SIGNATURE_BYTES) == 0)
        return IMAGE_PNG;
    return IMAGE_UNKNOWN;
}

/* Says what the file is instead, where it is something that turns up under an image's name. */
static int refuse_format(const uint8_t *data, size_t bytes, struct error *err)
{
    static const struct {
        size_t offset;
        const char *magic, *what;
    } others[] = {
        {0, "GIF8", "a GIF image"},      {8, "WEBP", "a WebP image"},
        {0, "BM", "a BMP image"},        {0, "II*", "a TIFF image"},
        {0, "MM", "a TIFF image"},       {4, "ftyp", "a HEIF or AVIF image"},
        {0, "<", "an HTML or XML page"}, {0, "version https://git-lfs", "a Git LFS pointer"},
    };
    if (!bytes)
        return error_set(err, ERR_DAMAGED, "the image file is empty");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        size_t length = strlen(others[i].magic);
        if (bytes >= others[i].offset + length &&
            memcmp(data + others[i].offset, others[i].magic, length) == 0)
            return error_set(err, ERR_UNSUPPORTED, "not a JPEG or PNG image, but %s",
                             others[i].what);
    }
    return error_set(err, ERR_UNSUPPORTED, "not a JPEG or PNG image");
}

int image_probe(struct image_decoder *decoder, const void *data, size_t bytes, uint64_t max_pixels,
                struct image_info *out, struct error *err)
{
    enum image_format format = format_of(data, bytes);
    if (format == IMAGE_UNKNOWN)
        return refuse_format(data, bytes, err);
    int rc = format == IMAGE_JPEG ? jpeg_reader_open(decoder->jpeg, data, bytes, out, err)
                                  : png_reader_open(decoder->png, data, bytes, out, err);
    if (rc)
        return rc;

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

static int read_colours(struct image_decoder *decoder, const struct image_info *info,
                        const struct region *region, struct pixels *out, struct error *err)
{
    return info->format == IMAGE_JPEG ? jpeg_reader_read(decoder->jpeg, region, out, err)
                                      : png_reader_read(decoder->png, region, out, err);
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
    resampler->grey16 = spec->keep_grey16 && image_is_grey16(info);
    int rc = resampler_prepare(resampler, &crop, &region, err);
    if (rc)
        return rc;

    struct pixels pixels;
    if (resampler->grey16) {
        rc = png_reader_read_stored(decoder->png, &region, &pixels, err);
        return rc ? rc : resampler_run_grey16(resampler, &pixels, spec, out, err);
    }
    rc = read_colours(decoder, info, &region, &pixels, err);
    if (rc)
        return rc;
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
    int rc = image_probe(decoder, data, bytes, max_pixels, &info, err);
    if (rc)
        return rc;
    if (info.channels != 1 && (info.channels != 3 || info.depth != 8))
        return refuse_as_numbers("several channels", err);

    const struct region whole = {0, 0, info.width, info.height};
    struct pixels pixels;
    rc = info.format == IMAGE_PNG && info.channels == 1
             ? png_reader_read_stored(decoder->png, &whole, &pixels, err)
             : read_colours(decoder, &info, &whole, &pixels, err);
    if (rc)
        return rc;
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
