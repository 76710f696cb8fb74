/* Guessing where a deflate block starts, from the bits alone. */
#pragma once

#include "source/serial/inflate/bit_reader.h"

/* The bytes from a place on that it takes to judge it. */
#define BLOCK_FINDER_MARGIN_BYTES 24

/* The first bit from `in->at` on, and before `end_bit`, where one of these may start: a gzip
 * member, or a stored or dynamic block that is not the last. Else `end_bit`, which must leave the
 * margin. Fixed blocks have no header to know them by. */
size_t block_finder_next(const struct bit_reader *in, size_t end_bit);

/* For a true start: the bit by which the finder would give it, which for a stored block is the last
 * of several that mean the same. `findable` says whether it would at all. */
size_t block_finder_name(const struct bit_reader *in, bool *findable);
