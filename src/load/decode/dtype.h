/* The element types of tensors. */
#ifndef LOAD_DECODE_DTYPE_H
#define LOAD_DECODE_DTYPE_H

#include <hpcload.h>

size_t dtype_bytes(enum hpcload_dtype type);
const char *dtype_name(enum hpcload_dtype type); /* "float32" */

#endif
