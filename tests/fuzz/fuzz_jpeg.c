/* JPEG files. What our Huffman loop accepts, libjpeg's must accept too, with the same pixels. */
#include "decoding.h"

#include "../load/image/encode.h"
#include "load/image/codec/jpeg.h"

static void *ours, *theirs;

void fuzz_start(void)
{
    const struct jpeg_recipe recipes[] = {
        {40, 24, 3, 2, 2, .quality = 20},
        {17, 17, 3, 2, 1, .quality = 100, .own_tables = true},
        {50, 9, 1, 2, 2, .quality = 10, .own_tables = true},
        {16, 16, 4, 1, 1, .quality = 30, .own_tables = true},
        {24, 16, 3, 1, 2, .quality = 20, .progressive = true, .restart_blocks = 2},
    };
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        fuzz_seed_buf(encode_jpeg(&recipes[i], i));
    fuzz_assert(jpeg_trial_run() == JPEG_TRUSTED);
    fuzz_assert((ours = jpeg_reader_new(true)) && (theirs = jpeg_reader_new(false)));
}

static bool decodes(void *reader, const uint8_t *data, size_t bytes, const struct region *region,
                    struct pixels *out)
{
    struct image_info info;
    struct error err;
    return !jpeg_codec.open(reader, data, bytes, &info, &err) &&
           !jpeg_codec.read(reader, region, false, out, &err);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct image_info info;
    struct region region;
    struct pixels got, expected;
    if (!fuzz_image(data, bytes, &info, &region) || !decodes(ours, data, bytes, &region, &got))
        return;
    fuzz_assert(decodes(theirs, data, bytes, &region, &expected));
    fuzz_assert(fuzz_pixels_match(&got, &expected, 0, 0));
}
