/* The element types of tensors. */
#ifndef LOAD_DECODE_DTYPE_H
#define LOAD_DECODE_DTYPE_H

#include <stddef.h>

enum dtype {
    DTYPE_UINT8 = 1,
    DTYPE_INT8,
    DTYPE_UINT16,
    DTYPE_INT16,
    DTYPE_UINT32,
    DTYPE_INT32,
    DTYPE_UINT64,
    DTYPE_INT64,
    DTYPE_FLOAT16,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_BOOL,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
};

size_t dtype_bytes(enum dtype type);
const char *dtype_name(enum dtype type); /* "float32" */

#endif
