/* AVX2 multiplies 16-bit pairs, so each weight is applied in two halves, which is exact. */
#include "load/image/pixels/kernels.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define AVX2_INLINE __attribute__((target("avx2"), always_inline)) inline

struct sum {
    __m256i high, low;
};

AVX2_INLINE static struct sum sum_start(void)
{
    return (struct sum){_mm256_setzero_si256(), _mm256_set1_epi32(FILTER_ROUNDING)};
}

/* Each 32-bit lane of `pairs` holds the inputs of two neighbouring taps. */
AVX2_INLINE static void sum_add(struct sum *sum, __m256i pairs, const uint32_t *halves)
{
    sum->high = _mm256_add_epi32(sum->high, _mm256_madd_epi16(pairs, _mm256_set1_epi32(halves[0])));
    sum->low = _mm256_add_epi32(sum->low, _mm256_madd_epi16(pairs, _mm256_set1_epi32(halves[1])));
}

AVX2_INLINE static __m256i sum_value(struct sum sum)
{
    __m256i whole = _mm256_add_epi32(_mm256_slli_epi32(sum.high, FILTER_HALF_BITS), sum.low);
    return _mm256_srai_epi32(whole, FILTER_BITS);
}

AVX2_INLINE static __m256i pack_bytes(__m256i a, __m256i b, __m256i c, __m256i d)
{
    return _mm256_packus_epi16(_mm256_packus_epi32(a, b), _mm256_packus_epi32(c, d));
}

/* One output pixel of two rows: one row in each half of the register. */
AVX2_INLINE static __m256i across_pixel(const uint8_t *upper, const uint8_t *lower, size_t start,
                                        const uint32_t *halves, size_t taps)
{
    const __m256i pair_up = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
    struct sum sum = sum_start();
    for (size_t tap = 0; tap < taps; tap += 2) {
        size_t at = 3 * (start + tap);
        __m256i both = _mm256_inserti128_si256(
            _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)(upper + at))),
            _mm_loadu_si128((const __m128i *)(lower + at)), 1);
        sum_add(&sum, _mm256_shuffle_epi8(both, pair_up), halves + tap);
    }
    return sum_value(sum);
}

AVX2_INLINE static void across_rows(const struct resample_filter *filter, const struct pixels *in,
                                    const struct pixels *out, size_t taps)
{
    const __m256i close_up = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    const uint32_t *starts = filter->starts, *table = filter->halves;
    size_t outputs = filter->outputs;
    for (uint32_t y = 0; y < in->height; y += 2) {
        uint32_t next = MIN_OF(y + 1, in->height - 1);
        const uint8_t *upper = pixels_row(in, y), *lower = pixels_row(in, next);
        uint8_t *upper_out = pixels_row(out, y), *lower_out = pixels_row(out, next);
        for (size_t x = 0; x < outputs; x += FILTER_GROUP) {
            const uint32_t *halves = table + x * taps;
            __m256i bytes =
                pack_bytes(across_pixel(upper, lower, starts[x], halves, taps),
                           across_pixel(upper, lower, starts[x + 1], halves + taps, taps),
                           across_pixel(upper, lower, starts[x + 2], halves + 2 * taps, taps),
                           across_pixel(upper, lower, starts[x + 3], halves + 3 * taps, taps));
            bytes = _mm256_shuffle_epi8(bytes, close_up);
            _mm_storeu_si128((__m128i *)(upper_out + 3 * x), _mm256_castsi256_si128(bytes));
            _mm_storeu_si128((__m128i *)(lower_out + 3 * x), _mm256_extracti128_si256(bytes, 1));
        }
    }
}

/* A constant count lets the compiler unroll the common cases. */
AVX2 static void across_rgb(const struct resample_filter *filter, const struct pixels *in,
                            const struct pixels *out)
{
    if (filter->taps == 2)
        across_rows(filter, in, out, 2);
    else if (filter->taps == 4)
        across_rows(filter, in, out, 4);
    else if (filter->taps == 6)
        across_rows(filter, in, out, 6);
    else if (filter->taps == 8)
        across_rows(filter, in, out, 8);
    else
        across_rows(filter, in, out, filter->taps);
}

AVX2 static void down(const struct resample_filter *filter, uint32_t y, const struct pixels *in,
                      uint8_t *out)
{
    const __m256i zero = _mm256_setzero_si256();
    const uint8_t *top = pixels_row(in, filter->starts[y]);
    size_t taps = filter->taps, stride = in->stride_bytes, bytes = (size_t)in->width * in->channels;
    const uint32_t *halves = filter->halves + y * taps;
    for (size_t i = 0; i < bytes; i += 32) {
        struct sum a = sum_start(), b = a, c = a, d = a;
        for (size_t tap = 0; tap < taps; tap += 2) {
            __m256i upper = _mm256_loadu_si256((const __m256i *)(top + tap * stride + i));
            __m256i lower = _mm256_loadu_si256((const __m256i *)(top + (tap + 1) * stride + i));
            __m256i left = _mm256_unpacklo_epi8(upper, lower);
            __m256i right = _mm256_unpackhi_epi8(upper, lower);
            sum_add(&a, _mm256_unpacklo_epi8(left, zero), halves + tap);
            sum_add(&b, _mm256_unpackhi_epi8(left, zero), halves + tap);
            sum_add(&c, _mm256_unpacklo_epi8(right, zero), halves + tap);
            sum_add(&d, _mm256_unpackhi_epi8(right, zero), halves + tap);
        }
        _mm256_storeu_si256((__m256i *)(out + i),
                            pack_bytes(sum_value(a), sum_value(b), sum_value(c), sum_value(d)));
    }
}

/* Four pixels, as four bytes of each channel in turn. */
AVX2_INLINE static __m128i by_channel(const uint8_t *rgb)
{
    return _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)rgb),
                            _mm_setr_epi8(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11, -1, -1, -1, -1));
}

AVX2 static void split_rgb(const uint8_t *rgb, size_t count, uint8_t *out, size_t plane_bytes)
{
    for (; count >= 16; count -= 16, rgb += 48, out += 16) {
        __m128i a = by_channel(rgb), b = by_channel(rgb + 12);
        __m128i c = by_channel(rgb + 24), d = by_channel(rgb + 36);
        __m128i left = _mm_unpacklo_epi32(a, b), right = _mm_unpacklo_epi32(c, d);
        __m128i blue = _mm_unpacklo_epi64(_mm_unpackhi_epi32(a, b), _mm_unpackhi_epi32(c, d));
        _mm_storeu_si128((__m128i *)out, _mm_unpacklo_epi64(left, right));
        _mm_storeu_si128((__m128i *)(out + plane_bytes), _mm_unpackhi_epi64(left, right));
        _mm_storeu_si128((__m128i *)(out + 2 * plane_bytes), blue);
    }
    kernels_scalar.split_rgb(rgb, count, out, plane_bytes);
}

const struct kernels *kernels_avx2(void)
{
    static const struct kernels kernels = {"avx2", across_rgb, down, split_rgb};
    return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}

#else

const struct kernels *kernels_avx2(void)
{
    return NULL;
}

#endif
