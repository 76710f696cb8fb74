#include "load/image/pixels/kernels.h"

static uint8_t weighted_sum(const uint8_t *in, size_t step, const int32_t *weights, size_t taps)
{
    int32_t sum = FILTER_ROUNDING;
    for (size_t tap = 0; tap < taps; tap += 2)
        sum += in[tap * step] * weights[tap] + in[(tap + 1) * step] * weights[tap + 1];
    return MIN_OF(MAX_OF(sum, 0) >> FILTER_BITS, 255);
}

static inline void across(const struct resample_filter *filter, const struct pixels *in,
                          const struct pixels *out, size_t channels)
{
    const uint32_t *starts = filter->starts;
    const int32_t *weights = filter->weights;
    size_t outputs = filter->outputs, taps = filter->taps;
    for (uint32_t y = 0; y < in->height; y++) {
        const uint8_t *from = pixels_row(in, y);
        uint8_t *to = pixels_row(out, y);
        for (size_t x = 0; x < outputs; x++)
            for (size_t c = 0; c < channels; c++)
                *to++ = weighted_sum(from + starts[x] * channels + c, channels, weights + x * taps,
                                     taps);
    }
}

void kernels_across_grey(const struct resample_filter *filter, const struct pixels *in,
                         const struct pixels *out)
{
    across(filter, in, out, 1);
}

static void across_rgb(const struct resample_filter *filter, const struct pixels *in,
                       const struct pixels *out)
{
    across(filter, in, out, 3);
}

static void down(const struct resample_filter *filter, uint32_t y, const struct pixels *in,
                 uint8_t *out)
{
    const uint8_t *top = pixels_row(in, filter->starts[y]);
    size_t taps = filter->taps, stride = in->stride_bytes, bytes = (size_t)in->width * in->channels;
    const int32_t *weights = filter->weights + y * taps;
    for (size_t i = 0; i < bytes; i++)
        out[i] = weighted_sum(top + i, stride, weights, taps);
}

static void split_rgb(const uint8_t *rgb, size_t count, uint8_t *out, size_t plane_bytes)
{
    for (size_t x = 0; x < count; x++)
        for (size_t c = 0; c < 3; c++)
            out[c * plane_bytes + x] = rgb[3 * x + c];
}

const struct kernels kernels_scalar = {"scalar", across_rgb, down, split_rgb};

const struct kernels *kernels_best(void)
{
    const struct kernels *best = kernels_avx2();
    if (!best)
        best = kernels_neon();
    return best ? best : &kernels_scalar;
}
