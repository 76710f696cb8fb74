#include "load/tensor/dtype.h"

#include "base/buf.h"

const struct dtype_facts dtypes[DTYPE_END] = {
    [HPCLOAD_UINT8] = {"uint8", "u1", "ByteStorage", 1, 0, UINT8_MAX},
    [HPCLOAD_INT8] = {"int8", "i1", "CharStorage", 1, INT8_MIN, INT8_MAX},
    [HPCLOAD_UINT16] = {"uint16", "u2", NULL, 2, 0, UINT16_MAX},
    [HPCLOAD_INT16] = {"int16", "i2", "ShortStorage", 2, INT16_MIN, INT16_MAX},
    [HPCLOAD_UINT32] = {"uint32", "u4", NULL, 4, 0, UINT32_MAX},
    [HPCLOAD_INT32] = {"int32", "i4", "IntStorage", 4, INT32_MIN, INT32_MAX},
    [HPCLOAD_UINT64] = {"uint64", "u8", NULL, 8, 0, INT64_MAX},
    [HPCLOAD_INT64] = {"int64", "i8", "LongStorage", 8, INT64_MIN, INT64_MAX},
    [HPCLOAD_FLOAT16] = {"float16", "f2", "HalfStorage", 2},
    [HPCLOAD_BFLOAT16] = {"bfloat16", NULL, "BFloat16Storage", 2},
    [HPCLOAD_FLOAT32] = {"float32", "f4", "FloatStorage", 4, -(1 << 24), 1 << 24},
    [HPCLOAD_FLOAT64] = {"float64", "f8", "DoubleStorage", 8},
    [HPCLOAD_BOOL] = {"bool", "b1", "BoolStorage", 1, 0, 1},
    [HPCLOAD_COMPLEX64] = {"complex64", "c8", "ComplexFloatStorage", 8},
    [HPCLOAD_COMPLEX128] = {"complex128", "c16", "ComplexDoubleStorage", 16},
};

void dtype_widen(enum hpcload_dtype type, const void *in, int64_t *out, size_t count)
{
#define WIDEN(narrow)                              \
    for (size_t i = 0; i < count; i++)             \
        out[i] = (int64_t)((const narrow *)in)[i]; \
    break

    switch (type) {
    case HPCLOAD_BOOL:
    case HPCLOAD_UINT8:
        WIDEN(uint8_t);
    case HPCLOAD_INT8:
        WIDEN(int8_t); // NOLINT(bugprone-signed-char-misuse): these are numbers, not characters
    case HPCLOAD_UINT16:
        WIDEN(uint16_t);
    case HPCLOAD_INT16:
        WIDEN(int16_t);
    case HPCLOAD_UINT32:
        WIDEN(uint32_t);
    case HPCLOAD_INT32:
        WIDEN(int32_t);
    default:
        WIDEN(int64_t);
    }
#undef WIDEN
}

static void narrow(enum hpcload_dtype type, const int64_t *in, void *out, size_t count)
{
#define NARROW(narrow)                      \
    for (size_t i = 0; i < count; i++)      \
        ((narrow *)out)[i] = (narrow)in[i]; \
    return

    if (type == HPCLOAD_FLOAT32) {
        NARROW(float);
    }
    switch (dtype_bytes(type)) {
    case 1:
        NARROW(uint8_t);
    case 2:
        NARROW(uint16_t);
    case 4:
        NARROW(uint32_t);
    default:
        NARROW(uint64_t);
    }
#undef NARROW
}

bool dtype_convert(enum hpcload_dtype from, const void *in, enum hpcload_dtype to, void *out,
                   size_t count, int64_t *misfit)
{
    if (to == HPCLOAD_INT64 && from != HPCLOAD_UINT64) {
        dtype_widen(from, in, out, count);
        return true;
    }

    /* A uint64 that is too large has turned negative. */
    int64_t least = from == HPCLOAD_UINT64 ? 0 : dtypes[to].least, most = dtypes[to].most;
    int64_t wide[512];
    for (size_t done = 0, part; done < count; done += part) {
        part = MIN_OF(count - done, COUNT_OF(wide));
        dtype_widen(from, (const uint8_t *)in + done * dtype_bytes(from), wide, part);
        for (size_t i = 0; i < part; i++) {
            if (wide[i] < least || wide[i] > most) {
                *misfit = wide[i];
                return false;
            }
        }
        narrow(to, wide, (uint8_t *)out + done * dtype_bytes(to), part);
    }
    return true;
}
