/* The geometry of torchvision's transforms: which part of an image goes where in the output. */
#pragma once

#include "load/image/pixels/image_spec.h"

/* Along one axis: cut, resize, cut again, and place. The rest of the output is black. */
struct crop_axis {
    uint32_t start, length; /* cut from the image */
    uint64_t resized;       /* the length that this is resized to */
    uint64_t skip;          /* where the second cut starts */
    uint32_t keep;          /* its length */
    uint32_t place;         /* where it lands in the output */
    bool mirrored;          /* whether it lands back to front */
};

struct crop {
    struct crop_axis x, y;
};

/* For an image of `width` by `height` and a settled spec. */
struct crop crop_plan(const struct image_spec *spec, uint32_t width, uint32_t height, uint64_t key);

/* The same for one of a sample's images. A random crop takes the same part of each, whatever their
 * sizes: to the pixel where a size is a multiple of the first's. */
struct crop crop_plan_shared(const struct image_spec *spec, uint32_t width, uint32_t height,
                             struct image_draw *draw);

/* Moves the plan for `image` to something that covers the same scene with `width` by `height`. */
void crop_rescale(struct crop *crop, const struct image_info *image, uint32_t width,
                  uint32_t height);
