#include "load/image/normalize.h"

#include "base/buf.h"

#include <math.h>
#include <string.h>

int normalize_check(enum hpcload_dtype type, size_t channels, const float *mean, const float *std,
                    struct error *err)
{
    if (type != HPCLOAD_FLOAT32 && type != HPCLOAD_FLOAT16 && type != HPCLOAD_BFLOAT16)
        return error_set(err, ERR_USAGE, "normalised images are float32, float16 or bfloat16");
    for (size_t c = 0; c < channels; c++)
        if (!isfinite(mean[c]) || !isfinite(std[c]) || std[c] == 0)
            return error_set(err, ERR_USAGE, "cannot normalise with mean %g and std %g", mean[c],
                             std[c]);
    return 0;
}

/* The middles of equally likely slices of the bell, each by Newton's method from the last. */
static void make_noise(struct normalizer *normalizer)
{
    uint32_t *middle = normalizer->tables.noise + NORMALIZE_NOISES / 2;
    double x = 0;
    for (int i = 0; i < NORMALIZE_NOISES / 2; i++) {
        for (int step = 0; step < 5; step++)
            x -= (erf(x / M_SQRT2) / 2 - (i + 0.5) / NORMALIZE_NOISES) * sqrt(2 * M_PI) *
                 exp(x * x / 2);
        middle[i] = dtype_float_bits(normalizer->type, (float)x);
        middle[-1 - i] = dtype_float_bits(normalizer->type, (float)-x);
    }
}

int normalizer_init(struct normalizer *normalizer, enum hpcload_dtype type, uint32_t channels,
                    const float *mean, const float *std, bool scales, struct error *err)
{
    if (channels != 1 && channels != 3)
        return error_set(err, ERR_USAGE, "images have 1 or 3 channels, not %u", (unsigned)channels);
    if (normalize_check(type, channels, mean, std, err))
        return err->code;

    *normalizer = (struct normalizer){.type = type, .channels = channels, .scales = scales};
    for (uint32_t c = 0; c < channels; c++) {
        normalizer->mean[c] = mean[c];
        normalizer->std[c] = std[c];
        for (int byte = 0; byte < 256; byte++)
            normalizer->tables.levels[c][byte] =
                dtype_float_bits(type, ((float)byte / (scales ? 255.0F : 1) - mean[c]) / std[c]);
    }
    make_noise(normalizer);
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
            look_up(normalizer->tables.levels, 3, in, out, images * pixels, 4);
        else
            look_up(normalizer->tables.levels, 3, in, out, images * pixels, 2);
        return;
    }
    for (size_t plane = 0; plane < images * normalizer->channels; plane++) {
        const uint32_t(*table)[256] = &normalizer->tables.levels[plane % normalizer->channels];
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
        float white = normalizer->scales ? 65535 : 1;
        size_t at = layout == HPCLOAD_NHWC ? c : c * pixels;
        for (size_t i = 0; i < pixels; i++, at += step) {
            uint32_t bits = dtype_float_bits(type, ((float)in[i] / white - mean) / std);
            if (type == HPCLOAD_FLOAT32)
                ((uint32_t *)out)[at] = bits;
            else
                ((uint16_t *)out)[at] = bits;
        }
    }
}

#define RUN_VALUES 1024

/* Inlined, for a constant step. */
__attribute__((always_inline)) static inline void shift_run(float *restrict values, size_t count,
                                                            float white, const float *mean,
                                                            const float *std, size_t step)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (values[i] / white - mean[i * step]) / std[i * step];
}

void normalize_array(const struct array_normalizer *normalizer, enum hpcload_layout layout,
                     enum hpcload_dtype from, const void *in, void *out, size_t pixels)
{
    bool planar = layout == HPCLOAD_NCHW || normalizer->channels == 1;
    size_t channels = normalizer->channels, line = planar ? pixels : channels;
    float white = normalizer->white, run[RUN_VALUES];

    for (size_t at = 0, count; line && at < channels * pixels; at += count) {
        count = MIN_OF(line - at % line, RUN_VALUES);
        float *values = normalizer->type == HPCLOAD_FLOAT32 ? (float *)out + at : run;
        dtype_to_floats(from, (const uint8_t *)in + at * dtype_bytes(from), values, count);
        size_t c = planar ? at / line : at % line;
        if (planar)
            shift_run(values, count, white, normalizer->means + c, normalizer->stds + c, 0);
        else
            shift_run(values, count, white, normalizer->means + c, normalizer->stds + c, 1);
        for (size_t i = 0; values == run && i < count; i++)
            ((uint16_t *)out)[at + i] = dtype_float_bits(normalizer->type, run[i]);
    }
}

void normalize_encode_erasures(struct erasures *erasures, enum hpcload_dtype type)
{
    for (struct erased_box *box = erasures->boxes; box < erasures->boxes + erasures->count; box++)
        for (size_t c = 0; c < 3; c++)
            box->bits[c] = type == HPCLOAD_UINT8 ? (uint32_t)MIN_OF(MAX_OF(box->values[c], 0), 255)
                                                 : dtype_float_bits(type, box->values[c]);
}

/* As in the kernel: the first steps of MurmurHash3's finaliser. */
static uint32_t pick_noise(uint32_t key)
{
    key = (key ^ key >> 16) * 0x85ebca6b;
    key = (key ^ key >> 13) * 0xc2b2ae35;
    return key >> 20;
}

void normalize_erase(const struct normalizer *normalizer, const struct erasures *erasures,
                     enum hpcload_layout layout, struct image_shape shape, void *out)
{
    size_t value_bytes = normalizer ? dtype_bytes(normalizer->type) : 1;
    size_t step = layout == HPCLOAD_NHWC ? shape.channels : 1;
    size_t pixels = (size_t)shape.width * shape.height;
    for (size_t i = 0; i < erasures->count; i++) {
        const struct erased_box box = erasures->boxes[i];
        for (size_t line = 0; line < (size_t)shape.channels * box.height; line++) {
            size_t c = line / box.height;
            size_t pixel = (box.top + line % box.height) * shape.width + box.left;
            size_t at = pixel * step + (layout == HPCLOAD_NHWC ? c : c * pixels);
            uint32_t key = box.seed + c * pixels + pixel;
            for (size_t x = 0; x < box.width; x++, at += step, key++) {
                uint32_t bits = box.seed && normalizer ? normalizer->tables.noise[pick_noise(key)]
                                                       : box.bits[c];
                if (value_bytes == 4)
                    ((uint32_t *)out)[at] = bits;
                else if (value_bytes == 2)
                    ((uint16_t *)out)[at] = bits;
                else
                    ((uint8_t *)out)[at] = bits;
            }
        }
    }
}
