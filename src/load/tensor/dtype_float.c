/* Between floats and the other element types. */
#include "load/tensor/dtype.h"

#include "base/buf.h"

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
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    if (exponent >= -14) /* rounding carries into the exponent, and on to infinity */
        return sign | shift_rounding(magnitude - ((127 - 15) << 23), 13);
    if (exponent >= -25) /* subnormal */
        return sign | shift_rounding((magnitude & 0x7fffff) | 0x800000, -1 - exponent);
    return sign;
}

uint32_t dtype_float_bits(enum hpcload_dtype type, float value)
{
    if (type == HPCLOAD_FLOAT16)
        return float16_bits(value);
    if (type == HPCLOAD_BFLOAT16)
        return isnan(value) ? 0x7fc0 : shift_rounding(float32_bits(value), 16);
    return float32_bits(value);
}

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float from_float16(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00)
        return from_bits(sign | rest | 0x7f800000);
    if (!(bits & 0x7c00))
        return from_bits(sign | float32_bits((float)(bits & 0x3ff) * 0x1p-24F));
    return from_bits(sign | (rest + ((127 - 15) << 23)));
}

void dtype_to_floats(enum hpcload_dtype type, const void *in, float *out, size_t count)
{
#define CONVERT(stored, convert)                   \
    for (size_t i = 0; i < count; i++)             \
        out[i] = convert(((const stored *)in)[i]); \
    break
#define FROM_BFLOAT16(bits) from_bits((uint32_t)(bits) << 16)

    switch (type) {
    case HPCLOAD_INT8:
        CONVERT(int8_t, (float));
    case HPCLOAD_UINT16:
        CONVERT(uint16_t, (float));
    case HPCLOAD_INT16:
        CONVERT(int16_t, (float));
    case HPCLOAD_UINT32:
        CONVERT(uint32_t, (float));
    case HPCLOAD_INT32:
        CONVERT(int32_t, (float));
    case HPCLOAD_UINT64:
        CONVERT(uint64_t, (float));
    case HPCLOAD_INT64:
        CONVERT(int64_t, (float));
    case HPCLOAD_FLOAT16:
        CONVERT(uint16_t, from_float16);
    case HPCLOAD_BFLOAT16:
        CONVERT(uint16_t, FROM_BFLOAT16);
    case HPCLOAD_FLOAT32:
        CONVERT(float, (float));
    case HPCLOAD_FLOAT64:
        CONVERT(double, (float));
    default:
        CONVERT(uint8_t, (float));
    }
#undef FROM_BFLOAT16
#undef CONVERT
}

bool dtype_store(enum hpcload_dtype type, double value, void *out)
{
    union {
        uint8_t bytes[DTYPE_MAX_BYTES];
        int64_t whole;
        double wide;
        float narrow;
        uint16_t half;
    } stored = {{0}};
    bool fits = true;
    if (dtype_is_whole(type)) {
        int64_t whole = fabs(value) < 0x1p63 ? (int64_t)value : 0;
        fits = dtype_convert(HPCLOAD_INT64, &whole, type, &stored, 1, &(int64_t){0}) &&
               (double)whole == value;
    } else if (type == HPCLOAD_FLOAT64 || type == HPCLOAD_COMPLEX128) {
        stored.wide = value;
    } else if (dtype_bytes(type) == 2) {
        stored.half = dtype_float_bits(type, (float)value);
    } else {
        stored.narrow = (float)value;
    }
    memcpy(out, &stored, dtype_bytes(type));
    return fits;
}
