/* The element types of tensors. */
#ifndef HPC_DTYPE_H
#define HPC_DTYPE_H

#include <hpcload.h>

size_t dtype_bytes(enum hpcload_dtype type);
const char *dtype_name(enum hpcload_dtype type); /* "float32" */

/* Whether `type` is bool or an integer type. */
bool dtype_is_whole(enum hpcload_dtype type);

/* Converts `count` elements of such a type. */
void dtype_widen(enum hpcload_dtype type, const void *in, int64_t *out, size_t count);

/* Converts them to another such type, or to float32. Returns false, with a value in `misfit`, if
 * that type cannot hold it exactly. */
bool dtype_convert(enum hpcload_dtype from, const void *in, enum hpcload_dtype to, void *out,
                   size_t count, int64_t *misfit);

#endif
