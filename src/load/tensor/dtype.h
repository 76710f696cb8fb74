/* The element types of tensors. */
#pragma once

#include <hpcload.h>

#define DTYPE_END (HPCLOAD_COMPLEX128 + 1)
#define DTYPE_MAX_BYTES 16

extern const struct dtype_facts {
    const char *name, *npy_code, *torch_class; /* "float32", "f4", "FloatStorage"; or NULL */
    size_t bytes;
    int64_t least, most; /* of the whole numbers that dtype_convert puts in it */
} dtypes[DTYPE_END];

#define dtype_bytes(type) (dtypes[type].bytes)
#define dtype_name(type) (dtypes[type].name)

/* Whether `type` is bool or an integer type. */
static inline bool dtype_is_whole(enum hpcload_dtype type)
{
    return type <= HPCLOAD_INT64 || type == HPCLOAD_BOOL;
}

/* Converts `count` elements of such a type. */
void dtype_widen(enum hpcload_dtype type, const void *in, int64_t *out, size_t count);

/* Converts them to another such type, or to float32. Returns false, with a value in `misfit`, if
 * that type cannot hold it exactly. */
bool dtype_convert(enum hpcload_dtype from, const void *in, enum hpcload_dtype to, void *out,
                   size_t count, int64_t *misfit);

/* Converts `count` elements of any type but a complex one. */
void dtype_to_floats(enum hpcload_dtype type, const void *in, float *out, size_t count);

/* A value as float32, or in the low half as float16 or bfloat16, rounded to nearest even. */
uint32_t dtype_float_bits(enum hpcload_dtype type, float value);

/* Writes one element. Returns false if `type` is whole and cannot hold the value. */
bool dtype_store(enum hpcload_dtype type, double value, void *out);
