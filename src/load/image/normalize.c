#include "load/image/normalize.h"

#include <math.h>
#include <string.h>

static uint32_t float32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* value / 2^shift, rounded to nearest even. */
static uint32_t shift_rounding(uint32_t value, unsigned shift)
{
    return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

static uint32_t float16_bits(float value)
{
    uint32_t sign = float32_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = float32_bits(value) & 0x7fffffff;
    int exponent = (int)(magnitude >> 23) - 127;
    if (exponent > 15)
        return sign | 0x7c00;
    if (exponent >= -14) /* rounding carries into the exponent, and on to infinity */
        return sign | shift_rounding(magnitude - ((127 - 15) << 23), 13);
    if (exponent >= -25) /* subnormal */
        return sign | shift_rounding((magnitude & 0x7fffff) | 0x800000, -1 - exponent);
    return sign;
}

static uint32_t bits_as(enum hpcload_dtype type, float value)
{
    if (type == HPCLOAD_FLOAT16)
        return float16_bits(value);
    return type == HPCLOAD_BFLOAT16 ? shift_rounding(float32_bits(value), 16) : float32_bits(value);
}

int normalizer_init(struct normalizer *normalizer, enum hpcload_dtype type, uint32_t channels,
                    const float *mean, const float *std, struct error *err)
{
    if (type != HPCLOAD_FLOAT32 && type != HPCLOAD_FLOAT16 && type != HPCLOAD_BFLOAT16)
        return error_set(err, ERR_USAGE, "normalised images are float32, float16 or bfloat16");
    if (channels != 1 && channels != 3)
        return error_set(err, ERR_USAGE, "images have 1 or 3 channels, not %u", (unsigned)channels);

    *normalizer = (struct normalizer){.type = type, .channels = channels};
    for (uint32_t c = 0; c < channels; c++) {
        if (!isfinite(mean[c]) || !isfinite(std[c]) || std[c] == 0)
            return error_set(err, ERR_USAGE, "cannot normalise with mean %g and std %g", mean[c],
                             std[c]);
        normalizer->mean[c] = mean[c];
        normalizer->std[c] = std[c];
        for (int byte = 0; byte < 256; byte++)
            normalizer->table[c][byte] = bits_as(type, ((float)byte / 255.0F - mean[c]) / std[c]);
    }
    return 0;
}

/* Converts `pixels` of `channels` interleaved bytes each. Inlined, for constant sizes. */
__attribute__((always_inline)) static inline void
look_up(const uint32_t (*restrict tables)[256], size_t channels, const uint8_t *restrict in,
        void *restrict out, size_t pixels, size_t value_bytes)
{
    uint32_t *wide = out;
    uint16_t *narrow = out;
#pragma GCC unroll 4
    for (size_t i = 0; i < pixels * channels; i += channels) {
#pragma GCC unroll 3
        for (size_t c = 0; c < channels; c++) {
            if (value_bytes == 4)
                wide[i + c] = tables[c][in[i + c]];
            else
                narrow[i + c] = tables[c][in[i + c]];
        }
    }
}

void normalize_images(const struct normalizer *normalizer, enum hpcload_layout layout,
                      const uint8_t *in, void *out, size_t images, size_t pixels)
{
    size_t value_bytes = dtype_bytes(normalizer->type);
    if (layout == HPCLOAD_NHWC && normalizer->channels == 3) {
        if (value_bytes == 4)
            look_up(normalizer->table, 3, in, out, images * pixels, 4);
        else
            look_up(normalizer->table, 3, in, out, images * pixels, 2);
        return;
    }
    for (size_t plane = 0; plane < images * normalizer->channels; plane++) {
        const uint32_t(*table)[256] = &normalizer->table[plane % normalizer->channels];
        void *to = (uint8_t *)out + plane * pixels * value_bytes;
        if (value_bytes == 4)
            look_up(table, 1, in + plane * pixels, to, pixels, 4);
        else
            look_up(table, 1, in + plane * pixels, to, pixels, 2);
    }
}

void normalize_grey16(const struct normalizer *normalizer, enum hpcload_layout layout,
                      const uint16_t *in, void *out, size_t pixels)
{
    enum hpcload_dtype type = normalizer->type;
    size_t step = layout == HPCLOAD_NHWC ? normalizer->channels : 1;
    for (size_t c = 0; c < normalizer->channels; c++) {
        float mean = normalizer->mean[c], std = normalizer->std[c];
        size_t at = layout == HPCLOAD_NHWC ? c : c * pixels;
        for (size_t i = 0; i < pixels; i++, at += step) {
            uint32_t bits = bits_as(type, ((float)in[i] / 65535.0F - mean) / std);
            if (type == HPCLOAD_FLOAT32)
                ((uint32_t *)out)[at] = bits;
            else
                ((uint16_t *)out)[at] = bits;
        }
    }
}
