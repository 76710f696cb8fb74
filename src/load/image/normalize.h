/* uint8 images to floating point on the host. It is also the GPU kernel's reference.
 *
 * A value is ((float)byte / 255.0f - mean) / std, each step rounded to float32 as in torchvision's
 * ToTensor and Normalize, then rounded to nearest even for the 16-bit types. */
#pragma once

#include "load/image/image.h"
#include "load/tensor/dtype.h"

/* Read-only once set up, so threads may share one. */
struct normalizer {
    enum hpcload_dtype type;
    uint32_t channels;
    /* The bits of the result for each channel and byte; a 16-bit type uses the low half.
     * A kernel that looks its results up here agrees with the host by construction. */
    uint32_t table[3][256];
    float mean[3], std[3];
};

/* `type` is float32, float16 or bfloat16; `channels` is 1 or 3, with a mean and a std for each.
 * Anything else, a std of zero or a value that is not finite is ERR_USAGE. */
int normalizer_init(struct normalizer *normalizer, enum hpcload_dtype type, uint32_t channels,
                    const float *mean, const float *std, struct error *err);

/* Converts `images` consecutive images of `pixels` (height * width) each. The output has the
 * input's layout, so decode straight into the one that is wanted. */
void normalize_images(const struct normalizer *normalizer, enum hpcload_layout layout,
                      const uint8_t *in, void *out, size_t images, size_t pixels);

/* Converts one plane of 16-bit grey, with 65535 in the place of 255, into every channel. */
void normalize_grey16(const struct normalizer *normalizer, enum hpcload_layout layout,
                      const uint16_t *in, void *out, size_t pixels);
