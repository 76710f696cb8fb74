/* The geometry of torchvision's transforms: which part of an image goes where in the output. */
#pragma once

#include "load/image/pixels/image_spec.h"

/* Along one axis: cut, resize, cut again, and place. The rest of the output is `fill`. */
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
    enum hpcload_interpolation interpolation; /* one filter; the default is bilinear */
    double fill[3];                           /* by channel; an array has one number */
};

/* Python's round(), whatever rounding mode the host program has set. */
double round_half_even(double value);

/* The box of a random resized crop, from the spec's ranges. */
struct crop crop_draw(const struct image_spec *spec, uint32_t width, uint32_t height,
                      uint64_t *dice);

/* Which input each kept output is nearest to, counted from `start`, as `crop_picker_next` is called
 * for one after the other. Where a centre falls on an edge between two inputs, rounding decides:
 * Pillow multiplies for 16-bit images, and adds up steps for all others. */
struct crop_picker {
    const struct crop_axis *axis;
    bool floors, multiplies;
    double scale, sum;
    uint64_t output;
};

struct crop_picker crop_picker(const struct crop_axis *axis,
                               enum hpcload_interpolation interpolation, bool is_16_bit);

static inline uint32_t crop_picker_next(struct crop_picker *picker)
{
    double output = (double)picker->output++;
    double at = picker->floors       ? (float)output * (float)picker->scale
                : picker->multiplies ? picker->scale * (output + 0.5)
                                     : picker->sum;
    picker->sum += picker->scale;
    return at < picker->axis->length ? (uint32_t)at : picker->axis->length - 1;
}

/* For an image of `width` by `height` and a settled spec. */
struct crop crop_plan(const struct image_spec *spec, uint32_t width, uint32_t height, uint64_t key);

/* The same for one of a sample's images. A random crop takes the same part of each, whatever their
 * sizes: to the pixel where a size is a multiple of the first's. */
struct crop crop_plan_shared(const struct image_spec *spec, uint32_t width, uint32_t height,
                             struct image_draw *draw);

/* Moves the plan for `image` to something that covers the same scene with `width` by `height`. */
void crop_rescale(struct crop *crop, const struct image_info *image, uint32_t width,
                  uint32_t height);
