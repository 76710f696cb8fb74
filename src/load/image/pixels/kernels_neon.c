/* Every 64-bit Arm CPU has NEON. */
#include "load/image/pixels/kernels.h"

#if defined(__aarch64__) && !defined(__AARCH64EB__)

#include <arm_neon.h>

static inline uint8x8_t narrow(uint32x4_t left, uint32x4_t right)
{
    uint16x8_t high = vcombine_u16(vshrn_n_u32(left, 16), vshrn_n_u32(right, 16));
    return vqshrn_n_u16(high, FILTER_BITS - 16);
}

/* One output pixel, in three of the four lanes. */
static inline uint32x4_t across_pixel(const uint8_t *in, const uint32_t *weights, size_t taps)
{
    uint32x4_t sum = vdupq_n_u32(FILTER_ROUNDING);
    for (size_t tap = 0; tap < taps; tap += 2) {
        uint16x8_t pair = vmovl_u8(vld1_u8(in + 3 * tap));
        uint32x2_t weight = vld1_u32(weights + tap);
        sum = vmlaq_lane_u32(sum, vmovl_u16(vget_low_u16(pair)), weight, 0);
        sum = vmlaq_lane_u32(sum, vmovl_u16(vget_low_u16(vextq_u16(pair, pair, 3))), weight, 1);
    }
    return sum;
}

static void across_rgb(const struct resample_filter *filter, const struct pixels *in,
                       const struct pixels *out)
{
    const uint8x8_t close_up = {0, 1, 2, 4, 5, 6, 7, 7};
    const uint32_t *starts = filter->starts, *table = filter->weights;
    size_t outputs = filter->outputs, taps = filter->taps;
    for (uint32_t y = 0; y < in->height; y++) {
        const uint8_t *from = pixels_row(in, y);
        uint8_t *to = pixels_row(out, y);
        for (size_t x = 0; x < outputs; x += 2) {
            const uint32_t *weights = table + x * taps;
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
    const uint32_t *weights = filter->weights + y * taps;
    for (size_t i = 0; i < bytes; i += 16) {
        uint32x4_t a = vdupq_n_u32(FILTER_ROUNDING), b = a, c = a, d = a;
        for (size_t tap = 0; tap < taps; tap++) {
            uint8x16_t row = vld1q_u8(top + tap * stride + i);
            uint16x8_t left = vmovl_u8(vget_low_u8(row)), right = vmovl_high_u8(row);
            a = vmlaq_n_u32(a, vmovl_u16(vget_low_u16(left)), weights[tap]);
            b = vmlaq_n_u32(b, vmovl_high_u16(left), weights[tap]);
            c = vmlaq_n_u32(c, vmovl_u16(vget_low_u16(right)), weights[tap]);
            d = vmlaq_n_u32(d, vmovl_high_u16(right), weights[tap]);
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
