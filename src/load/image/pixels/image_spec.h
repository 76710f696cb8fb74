/* What an image is, and what is to be made of it. */
#pragma once

#include "base/error.h"

#include <hpcload.h>

/* Where Pillow, too, refuses an image as a decompression bomb. */
#define IMAGE_DEFAULT_MAX_PIXELS UINT64_C(178956970)
/* The longest side of any image, read or written. */
#define IMAGE_MAX_SIDE (1 << 20)

struct recipe;

struct image_shape {
    uint32_t width, height, channels;
};

/* What to make of each image. From `resize` on, zero means the default. */
struct image_spec {
    enum hpcload_transform transform;
    enum hpcload_layout layout;
    uint32_t width, height; /* after `transform`; with a recipe, zeros allow any */
    uint32_t channels;      /* 3: Pillow's convert("RGB"); 1: its convert("RGB").convert("L") */
    uint32_t resize;        /* the shorter side before a centre crop; by default no resizing */
    double flip_chance;     /* of a mirror image, chosen by the key, after any transform */
    double scale_min, scale_max; /* share of the area; 0.08 to 1 */
    double ratio_min, ratio_max; /* width over height; 3/4 to 4/3 */
    uint64_t max_pixels;         /* IMAGE_DEFAULT_MAX_PIXELS */
    bool keep_grey16; /* 16-bit grey gives one plane of uint16_t, rather than its high bytes */
    bool refuse_grey16;

    const struct recipe *recipe; /* what follows, or NULL */
    struct image_shape result;   /* of the output; without a recipe, settling sets it */
    bool keeps_image;            /* all of it is decoded, for the views that follow */
    bool has_image;              /* the last view did that, with these very bytes */
};

struct image_info {
    uint32_t width, height;
    uint8_t channels, depth; /* as stored: the numbers in a pixel, and the bits of each */
    bool palette, lossless;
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

/* The randomness that the images of one sample share. Set `key`, which need not be well mixed, and
 * zero the rest. */
struct image_draw {
    uint64_t key;
    uint32_t width, height; /* of the first image that was cropped at random, which others follow */
};
