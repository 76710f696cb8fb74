#include "load/image/pixels/pixels.h"

int pixels_reserve(struct buf *memory, uint64_t bytes, struct error *err)
{
    buf_clear(memory);
    if (bytes > SIZE_MAX / 2 || !buf_reserve(memory, bytes + PIXELS_SLACK_BYTES))
        return error_set(err, ERR_NOMEM, "cannot decode the image");
    return 0;
}

int pixels_init(struct pixels *pixels, struct buf *memory, uint32_t width, uint32_t height,
                uint32_t channels, struct error *err)
{
    int rc = pixels_reserve(memory, (uint64_t)width * height * channels, err);
    *pixels = (struct pixels){memory->data, (size_t)width * channels, width, height, channels};
    return rc;
}

void pixels_cmyk_to_rgb(struct pixels *pixels)
{
    for (uint32_t y = 0; y < pixels->height; y++) {
        uint8_t *row = pixels_row(pixels, y);
        for (size_t x = 0; x < pixels->width; x++) {
            unsigned white = row[4 * x + 3];
            for (size_t c = 0; c < 3; c++) {
                unsigned ink = 255 - row[4 * x + c];
                row[3 * x + c] = white - (ink * white + 127) / 255;
            }
        }
    }
    pixels->channels = 3;
}

/* ITU-R 601 luma, in 16-bit fixed point. */
void pixels_rgb_to_grey(struct pixels *pixels)
{
    for (uint32_t y = 0; y < pixels->height; y++) {
        uint8_t *row = pixels_row(pixels, y);
        const uint8_t *rgb = row;
        for (size_t x = 0, width = pixels->width; x < width; x++, rgb += 3)
            row[x] = (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
    }
    pixels->channels = 1;
}
