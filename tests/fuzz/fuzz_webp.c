/* WebP files. Any region of an image must equal that part of the whole. */
#include "decoding.h"

#include "../support/support.h"

#include <webp/encode.h>

static void *readers[2];

void fuzz_start(void)
{
    enum {
        WIDTH = 37,
        HEIGHT = 21
    };
    uint8_t pixels[WIDTH * HEIGHT * 4], *files[4];
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = i / 9 + random_below(&random, 4);
    const size_t bytes[] = {
        WebPEncodeRGB(pixels, WIDTH, HEIGHT, 3 * WIDTH, 60, &files[0]),
        WebPEncodeRGBA(pixels, WIDTH, HEIGHT, 4 * WIDTH, 20, &files[1]),
        WebPEncodeLosslessRGB(pixels, 9, 7, 3 * WIDTH, &files[2]),
        WebPEncodeLosslessRGBA(pixels, 3, 18, 4 * WIDTH, &files[3]),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        fuzz_assert(bytes[i]);
        fuzz_seed(files[i], bytes[i]);
        free(files[i]);
    }
    fuzz_assert((readers[0] = webp_codec.new_reader()) && (readers[1] = webp_codec.new_reader()));
}

static bool decodes(void *reader, const uint8_t *data, size_t bytes, const struct region *region,
                    struct pixels *out)
{
    struct image_info info;
    struct error err;
    return !webp_codec.open(reader, data, bytes, &info, &err) &&
           !webp_codec.read(reader, region, false, out, &err);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct image_info info;
    struct region region;
    struct pixels whole, part;
    if (fuzz_image(data, bytes, &info, &region) &&
        decodes(readers[0], data, bytes, &(struct region){0, 0, info.width, info.height}, &whole)) {
        fuzz_assert(decodes(readers[1], data, bytes, &region, &part));
        fuzz_assert(fuzz_pixels_match(&part, &whole, region.left, region.top));
    }
}
