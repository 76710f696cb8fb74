/* What the targets for the loader's decoders share. */
#pragma once

#include "fuzz.h"

#include "load/image/image.h"
#include "load/image/pixels/pixels.h"

/* Larger images show nothing new, and take long. */
#define FUZZ_MAX_PIXELS (1 << 16)

/* Frees the file. */
void fuzz_seed_buf(struct buf file);

/* A copy to free, in a block of exactly its size, so that any overrun shows. */
uint8_t *fuzz_exact_copy(const struct buf *file);

/* Decodes an image with a transform that its length chooses. Returns false if it has no usable
 * header, and otherwise gives a region of it, chosen in the same way. */
bool fuzz_image(const uint8_t *data, size_t bytes, struct image_info *info, struct region *region);

/* Whether `part` equals the pixels of `whole` from (left, top) on. */
bool fuzz_pixels_match(const struct pixels *part, const struct pixels *whole, size_t left,
                       size_t top);

/* Parses a tensor file. What is accepted must lie inside it, and copy to the elements that its view
 * describes. */
void fuzz_tensor(const uint8_t *data, size_t bytes);
