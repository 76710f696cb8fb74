/* JPEG and PNG bytes in, a transformed uint8 image out, with the pixels that Pillow and
 * torchvision give. No I/O and no shared state. Errors say what is wrong with the bytes: the
 * caller adds the sample's name with error_prefix. */
#ifndef HPC_IMAGE_H
#define HPC_IMAGE_H

#include "base/error.h"
#include "load/tensor/tensor.h"

#include <hpcload.h>

/* Where Pillow, too, refuses an image as a decompression bomb. */
#define IMAGE_DEFAULT_MAX_PIXELS UINT64_C(178956970)
/* The longest side of any image, read or written. */
#define IMAGE_MAX_SIDE (1 << 20)

enum image_format {
    IMAGE_UNKNOWN,
    IMAGE_JPEG,
    IMAGE_PNG,
};

/* What to make of each image. From `resize` on, zero means the default. */
struct image_spec {
    enum hpcload_transform transform;
    enum hpcload_layout layout;
    uint32_t width, height; /* of the output */
    uint32_t channels;      /* 3: Pillow's convert("RGB"); 1: its convert("RGB").convert("L") */
    uint32_t resize;        /* the shorter side before a centre crop; by default no resizing */
    double flip_chance;     /* of a mirror image, chosen by the key, after any transform */
    double scale_min, scale_max; /* share of the area; 0.08 to 1 */
    double ratio_min, ratio_max; /* width over height; 3/4 to 4/3 */
    uint64_t max_pixels;         /* IMAGE_DEFAULT_MAX_PIXELS */
    bool keep_grey16; /* 16-bit grey gives one plane of uint16_t, rather than its high bytes */
};

struct image_info {
    enum image_format format;
    uint32_t width, height;
    uint8_t channels, depth; /* as stored: the numbers in a pixel, and the bits of each */
    bool palette;
};

static inline bool image_is_grey16(const struct image_info *info)
{
    return info->channels == 1 && info->depth == 16;
}

void image_spec_fill_defaults(struct image_spec *spec);

/* Fills in the defaults, and refuses (ERR_USAGE) what makes no sense. Call it once, at open. */
int image_spec_settle(struct image_spec *spec, struct error *err);

/* Without a transform, any other size than the output's is ERR_REFUSED. */
int image_check_size(const struct image_spec *spec, uint32_t width, uint32_t height,
                     struct error *err);

/* Scratch memory and codec state, reused from image to image. One for each thread. */
struct image_decoder;

struct image_decoder *image_decoder_new(void); /* NULL when memory runs out */
void image_decoder_free(struct image_decoder *decoder);

/* Reads the header alone. Fails as image_decode does. */
int image_probe(struct image_decoder *decoder, const void *data, size_t bytes, uint64_t max_pixels,
                struct image_info *out, struct error *err);

/* The randomness that the images of one sample share. Set `key`, which need not be well mixed, and
 * zero the rest. */
struct image_draw {
    uint64_t key;
    uint32_t width, height; /* of the first image that was cropped at random, which others follow */
};

/* Writes channels * height * width bytes to `out`, and says what the image was. The same bytes,
 * settled spec and draw give the same pixels on every thread and CPU. Fails with ERR_DAMAGED (cut
 * or corrupt), ERR_UNSUPPORTED (another format), ERR_REFUSED (too many pixels, or the wrong size
 * without a transform) or ERR_NOMEM; the decoder stays usable, and `out` may be partly written. */
int image_decode(struct image_decoder *decoder, const void *data, size_t bytes,
                 const struct image_spec *spec, struct image_draw *draw, void *out,
                 struct image_info *info, struct error *err);

/* Decodes a whole image into the numbers that it stores, such as a palette's indices: [H, W] of
 * uint8 or uint16, at `*numbers` until the decoder's next use. Colour is ERR_UNSUPPORTED, unless
 * each pixel has one number three times. Otherwise it fails as image_decode does. */
int image_decode_stored(struct image_decoder *decoder, const void *data, size_t bytes,
                        uint64_t max_pixels, const uint8_t **numbers, struct tensor_view *view,
                        struct error *err);

#endif
