/* Images and arrays to floating point on the host, and erasing. It is also the GPU kernel's
 * reference.
 *
 * A value is ((float)byte / 255.0f - mean) / std, each step rounded to float32 as in torchvision's
 * ToTensor and Normalize, then rounded to nearest even for the 16-bit types. */
#pragma once

#include "load/image/image.h"
#include "load/tensor/dtype.h"

#define NORMALIZE_NOISES 4096

/* Read-only once set up, so threads may share one. */
struct normalizer {
    enum hpcload_dtype type;
    uint32_t channels;
    /* The bits of results; a 16-bit type uses the low half. A kernel that looks its results up
     * here agrees with the host by construction. */
    struct {
        uint32_t levels[3][256];          /* for each channel and byte */
        uint32_t noise[NORMALIZE_NOISES]; /* equally likely values of the standard normal */
    } tables;
    float mean[3], std[3];
    bool scales; /* else nothing is divided by 255 */
};

/* `type` must be float32, float16 or bfloat16, with a mean and a std for each channel. Anything
 * else, a std of zero or a value that is not finite is ERR_USAGE. */
int normalize_check(enum hpcload_dtype type, size_t channels, const float *mean, const float *std,
                    struct error *err);

/* Checks so, and that `channels` is 1 or 3. */
int normalizer_init(struct normalizer *normalizer, enum hpcload_dtype type, uint32_t channels,
                    const float *mean, const float *std, bool scales, struct error *err);

/* Converts `images` consecutive images of `pixels` (height * width) each. The output has the
 * input's layout, so decode straight into the one that is wanted. */
void normalize_images(const struct normalizer *normalizer, enum hpcload_layout layout,
                      const uint8_t *in, void *out, size_t images, size_t pixels);

/* Converts one plane of 16-bit grey, with 65535 in the place of 255, into every channel. */
void normalize_grey16(const struct normalizer *normalizer, enum hpcload_layout layout,
                      const uint16_t *in, void *out, size_t pixels);

/* For arrays, which have any type but a complex one and any number of channels. */
struct array_normalizer {
    enum hpcload_dtype type;
    float white; /* what is divided by first */
    size_t channels;
    const float *means, *stds;
};

void normalize_array(const struct array_normalizer *normalizer, enum hpcload_layout layout,
                     enum hpcload_dtype from, const void *in, void *out, size_t pixels);

/* Turns the boxes' values into the bits of `type`. */
void normalize_encode_erasures(struct erasures *erasures, enum hpcload_dtype type);

/* Erases such boxes in one result, which without a `normalizer` is of bytes. */
void normalize_erase(const struct normalizer *normalizer, const struct erasures *erasures,
                     enum hpcload_layout layout, struct image_shape shape, void *out);
