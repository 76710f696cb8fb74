/* Every 64-bit Arm CPU has NEON. */
#include "load/image/pixels/kernels.h"

#if defined(__aarch64__) && !defined(__AARCH64EB__)

#include <arm_neon.h>

static inline uint8x8_t narrow(int32x4_t left, int32x4_t right)
{
    int16x8_t high = vcombine_s16(vshrn_n_s32(left, 16), vshrn_n_s32(right, 16));
    return vqshrun_n_s16(high, FILTER_BITS - 16);
}

static inline int16x8_t widen(uint8x8_t bytes)
{
    return vreinterpretq_s16_u16(vmovl_u8(bytes));
}

/* One output pixel, in three of the four lanes. */
static inline int32x4_t across_pixel(const uint8_t *in, const int32_t *weights, size_t taps)
{
    int32x4_t sum = vdupq_n_s32(FILTER_ROUNDING);
    for (size_t tap = 0; tap < taps; tap += 2) {
        int16x8_t pair = widen(vld1_u8(in + 3 * tap));
        int32x2_t weight = vld1_s32(weights + tap);
        sum = vmlaq_lane_s32(sum, vmovl_s16(vget_low_s16(pair)), weight, 0);
        sum = vmlaq_lane_s32(sum, vmovl_s16(vget_low_s16(vextq_s16(pair, pair, 3))), weight, 1);
    }
    return sum;
}

static void across_rgb(const struct resample_filter *filter, const struct pixels *in,
                       const struct pixels *out)
{
    const uint8x8_t close_up = {0, 1, 2, 4, 5, 6, 7, 7};
    const uint32_t *starts = filter->starts;
    const int32_t *table = filter->weights;
    size_t outputs = filter->outputs, taps = filter->taps;
    for (uint32_t y = 0; y < in->height; y++) {
        const uint8_t *from = pixels_row(in, y);
        uint8_t *to = pixels_row(out, y);
        for (size_t x = 0; x < outputs; x += 2) {
            const int32_t *weights = table + x * taps;
            uint8x8_t two = narrow(across_pixel(from + 3 * starts[x], weights, taps),
                                   across_pixel(from + 3 * starts[x + 1], weights + taps, taps));
            vst1_u8(to + 3 * x, vtbl1_u8(two, close_up));
        }
    }
}

static void down(const struct resample_filter *filter, uint32_t y, const struct pixels *in,
                 uint8_t *out)
{
    const uint8_t *top = pixels_row(in, filter->starts[y]);
    size_t taps = filter->taps, stride = in->stride_bytes, bytes = (size_t)in->width * in->channels;
    const int32_t *weights = filter->weights + y * taps;
    for (size_t i = 0; i < bytes; i += 16) {
        int32x4_t a = vdupq_n_s32(FILTER_ROUNDING), b = a, c = a, d = a;
        for (size_t tap = 0; tap < taps; tap++) {
            uint8x16_t row = vld1q_u8(top + tap * stride + i);
            int16x8_t left = widen(vget_low_u8(row)), right = widen(vget_high_u8(row));
            a = vmlaq_n_s32(a, vmovl_s16(vget_low_s16(left)), weights[tap]);
            b = vmlaq_n_s32(b, vmovl_high_s16(left), weights[tap]);
            c = vmlaq_n_s32(c, vmovl_s16(vget_low_s16(right)), weights[tap]);
            d = vmlaq_n_s32(d, vmovl_high_s16(right), weights[tap]);
        }
        vst1q_u8(out + i, vcombine_u8(narrow(a, b), narrow(c, d)));
    }
}

static void split_rgb(const uint8_t *rgb, size_t count, uint8_t *out, size_t plane_bytes)
{
    for (; count >= 16; count -= 16, rgb += 48, out += 16) {
        uint8x16x3_t planes = vld3q_u8(rgb);
        vst1q_u8(out, planes.val[0]);
        vst1q_u8(out + plane_bytes, planes.val[1]);
        vst1q_u8(out + 2 * plane_bytes, planes.val[2]);
    }
    kernels_scalar.split_rgb(rgb, count, out, plane_bytes);
}

const struct kernels *kernels_neon(void)
{
    static const struct kernels kernels = {"neon", across_rgb, down, split_rgb};
    return &kernels;
}

#else

const struct kernels *kernels_neon(void)
{
    return NULL;
}

#endif
