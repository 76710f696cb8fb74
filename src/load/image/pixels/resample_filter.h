/* Pillow's antialiased filters along one axis, with their fixed-point weights. */
#pragma once

#include "base/buf.h"
#include "load/image/pixels/crop.h"

enum {
    FILTER_BITS = 22,      /* the weights of an output sum to about 1 << FILTER_BITS */
    FILTER_HALF_BITS = 11, /* of each half of a split weight */
    FILTER_ROUNDING = 1 << (FILTER_BITS - 1),
    FILTER_GROUP = 4, /* the tables are padded to a multiple of this many outputs */
};

/* Output i is the weighted sum of `taps` inputs from starts[i] on, counted from `first`.
 * Zero-initialise it; it keeps its `memory`, which the owner frees, from image to image. */
struct resample_filter {
    uint32_t first, inputs; /* the part of the image that the outputs depend on */
    uint32_t outputs;
    bool copies;   /* output i is input i, and there are no tables */
    uint32_t taps; /* even, so the last may lie one past the inputs, with no weight */
    uint32_t *starts;
    int32_t *weights; /* [outputs][taps] */
    /* The same for 16-bit multipliers. In place of each pair of weights stand their two high
     * halves in one word, then their two low halves in another. */
    uint32_t *halves;
    /* For 16-bit pixels and floats, Pillow does not round the weights. Set `unrounded` to get
     * `shares` in the place of the two tables above. */
    bool unrounded;
    double *shares; /* [outputs][taps] */
    struct buf memory;
};

int resample_filter_build(struct resample_filter *filter, const struct crop_axis *axis,
                          enum hpcload_interpolation interpolation, struct error *err);
