/* Structures of a public interface, which start with their size and grow at the end. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#define SIZED_END_OF(type, member) (offsetof(type, member) + sizeof((type *)0)->member)

/* Copies a caller's `struct TYPE`, which had `first_bytes` in the release that brought it. Members
 * that the caller does not know become zero. Those that we do not know must be zero. */
int sized_copy(const void *given, const char *type, size_t first_bytes, void *out, size_t out_bytes,
               struct error *err);
