/* Still WebP images, through libwebp. Alpha is dropped, as by Pillow's convert("RGB"). */
#include "load/image/codec/codec.h"

#include <stdlib.h>
#include <webp/decode.h>

/* Colour is stored for every second pixel and interpolated, so the edge of a decoded part differs
 * from the whole image's. This much more is decoded on each side. */
#define MARGIN 2

struct webp_reader {
    const uint8_t *data;
    size_t bytes;
    uint32_t width, height;
    struct buf memory;
};

static void *new_reader(void)
{
    return calloc(1, sizeof(struct webp_reader));
}

static void free_reader(void *state)
{
    struct webp_reader *reader = state;
    buf_free(&reader->memory);
    free(reader);
}

static int check_status(VP8StatusCode status, struct error *err)
{
    if (status == VP8_STATUS_OK)
        return 0;
    if (status == VP8_STATUS_OUT_OF_MEMORY)
        return error_set(err, ERR_NOMEM, "cannot decode the image");
    return error_set(err, ERR_DAMAGED, "the WebP image is %s",
                     status == VP8_STATUS_NOT_ENOUGH_DATA ? "cut short" : "corrupt");
}

static int open_image(void *state, const uint8_t *data, size_t bytes, struct image_info *info,
                      struct error *err)
{
    struct webp_reader *reader = state;
    WebPBitstreamFeatures features;
    if (check_status(WebPGetFeatures(data, bytes, &features), err))
        return err->code;
    if (features.has_animation)
        return error_set(err, ERR_UNSUPPORTED, "the WebP image is an animation");

    reader->data = data;
    reader->bytes = bytes;
    *info = (struct image_info){
        .width = reader->width = features.width,
        .height = reader->height = features.height,
        .channels = features.has_alpha ? 4 : 3,
        .depth = 8,
        .lossless = features.format == 2,
    };
    return 0;
}

/* libwebp wants an even start. */
static uint32_t start_with_margin(uint32_t start)
{
    return (start - MIN_OF(start, MARGIN)) & ~1U;
}

static int read_image(void *state, const struct region *region, bool as_stored, struct pixels *out,
                      struct error *err)
{
    (void)as_stored;
    struct webp_reader *reader = state;
    uint32_t left = start_with_margin(region->left), top = start_with_margin(region->top);
    uint32_t width = MIN_OF(region->left + region->width + MARGIN, reader->width) - left;
    uint32_t height = MIN_OF(region->top + region->height + MARGIN, reader->height) - top;

    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return error_set(err, ERR_CONFLICT, "the libwebp that is loaded is of another version");
    if (pixels_init(out, &reader->memory, width, height, 3, err))
        return err->code;
    config.options = (WebPDecoderOptions){
        .use_cropping = width < reader->width || height < reader->height,
        .crop_left = (int)left,
        .crop_top = (int)top,
        .crop_width = (int)width,
        .crop_height = (int)height,
    };
    config.output.colorspace = MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){out->data, (int)out->stride_bytes, out->stride_bytes * height};
    if (check_status(WebPDecode(reader->data, reader->bytes, &config), err))
        return err->code;

    out->data = pixels_row(out, region->top - top) + (size_t)(region->left - left) * 3;
    out->width = region->width;
    out->height = region->height;
    return 0;
}

const struct image_codec webp_codec = {"WebP",     "webp",      "WEBP",     8,
                                       new_reader, free_reader, open_image, read_image};
