/* Carries out a crop plan on an array of any type, picking the elements that Pillow's NEAREST
 * picks. */
#pragma once

#include "base/buf.h"
#include "load/image/pixels/crop.h"
#include "load/tensor/tensor.h"

/* An array of two or three dimensions, of which two neighbours are its height and width. */
struct raster {
    const uint8_t *file; /* what the view's offset counts from */
    struct tensor_view view;
    uint32_t y_dim; /* the height's dimension */
};

/* Writes the array with a new `width` and `height`: dense, in the same order of dimensions and in
 * the host's byte order. What the plan leaves empty is zero. `memory` is scratch. */
int nearest_run(const struct raster *in, const struct crop *crop, uint32_t width, uint32_t height,
                struct buf *memory, void *out, struct error *err);
