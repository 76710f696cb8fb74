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

/* Writes the array with the spec's `width`, `height` and `layout`: dense, and in the host's byte
 * order. `memory` is scratch. */
int nearest_run(const struct raster *in, const struct crop *crop, const struct image_spec *spec,
                struct buf *memory, void *out, struct error *err);
