#include "load/decode/dtype.h"

#include "base/buf.h"

#include <assert.h>

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    [HPCLOAD_UINT8] = {"uint8", 1},
    [HPCLOAD_INT8] = {"int8", 1},
    [HPCLOAD_UINT16] = {"uint16", 2},
    [HPCLOAD_INT16] = {"int16", 2},
    [HPCLOAD_UINT32] = {"uint32", 4},
    [HPCLOAD_INT32] = {"int32", 4},
    [HPCLOAD_UINT64] = {"uint64", 8},
    [HPCLOAD_INT64] = {"int64", 8},
    [HPCLOAD_FLOAT16] = {"float16", 2},
    [HPCLOAD_BFLOAT16] = {"bfloat16", 2},
    [HPCLOAD_FLOAT32] = {"float32", 4},
    [HPCLOAD_FLOAT64] = {"float64", 8},
    [HPCLOAD_BOOL] = {"bool", 1},
    [HPCLOAD_COMPLEX64] = {"complex64", 8},
    [HPCLOAD_COMPLEX128] = {"complex128", 16},
};

size_t dtype_bytes(enum hpcload_dtype type)
{
    assert(type > 0 && type < COUNT_OF(types));
    return types[type].bytes;
}

const char *dtype_name(enum hpcload_dtype type)
{
    assert(type > 0 && type < COUNT_OF(types));
    return types[type].name;
}
