/* To give Pillow's bytes, the floating-point steps here must keep their order, unfused. */
#include "load/image/pixels/resample_filter.h"

#include "load/image/pixels/pixels.h"

#include <math.h>
#include <string.h>

static double triangle(double x)
{
    return fabs(x) < 1 ? 1 - fabs(x) : 0;
}

/* Keys's, with a = -0.5. */
static double cubic(double x)
{
    x = fabs(x);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static double lanczos(double x)
{
    return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
}

static double box(double x)
{
    return x > -0.5 && x <= 0.5;
}

static double hamming(double x)
{
    return x == 0 ? 1 : fabs(x) < 1 ? sinc(fabs(x)) * (0.54F + 0.46F * cos(x * M_PI)) : 0;
}

static const struct filter_shape {
    double (*height)(double x); /* NULL picks one input */
    double support;
    bool aliased; /* it keeps its width when it shrinks an image */
} shapes[] = {
    [HPCLOAD_INTERPOLATION_DEFAULT] = {triangle, 1},
    [HPCLOAD_BILINEAR] = {triangle, 1},
    [HPCLOAD_BICUBIC] = {cubic, 2},
    [HPCLOAD_LANCZOS] = {lanczos, 3},
    [HPCLOAD_BOX] = {box, 0.5},
    [HPCLOAD_HAMMING] = {hamming, 1},
    [HPCLOAD_BILINEAR_ALIASED] = {triangle, 1, true},
};

/* Goes through the outputs of an axis. */
struct tap_walk {
    const struct filter_shape *shape;
    double radius, slope;
    struct crop_picker picker;
};

/* The inputs under the filter of one output, counted from the axis's start. */
struct tap_range {
    double centre;
    uint32_t first, end;
};

static inline struct tap_range next_taps(struct tap_walk *walk)
{
    struct crop_picker *picker = &walk->picker;
    if (!walk->shape->height) {
        uint32_t input = crop_picker_next(picker);
        return (struct tap_range){0, input, input + 1};
    }
    double centre = ((double)picker->output++ + 0.5) * picker->scale;
    int64_t first = (int64_t)(centre - walk->radius + 0.5);
    int64_t end = (int64_t)(centre + walk->radius + 0.5);
    return (struct tap_range){centre, MAX_OF(first, 0), MIN_OF(end, picker->axis->length)};
}

/* Writes the weights of a range, from entry `at` of the table on. */
static void weigh(const struct tap_walk *walk, const struct tap_range *range,
                  struct resample_filter *filter, double *heights, size_t at)
{
    double (*height)(double) = walk->shape->height, total = 0;
    size_t count = range->end - range->first;
    for (size_t i = 0; i < count; i++) {
        double x = ((double)(range->first + i) - range->centre + 0.5) * walk->slope;
        /* Named, so that the common ones are inlined. */
        total += heights[i] = height == triangle ? triangle(x)
                              : height == cubic  ? cubic(x)
                              : height           ? height(x)
                                                 : 1;
    }
    for (size_t i = 0; total != 0 && i < count; i++) {
        double share = heights[i] / total;
        if (filter->unrounded)
            filter->shares[at + i] = share;
        else
            filter->weights[at + i] = (int32_t)(copysign(0.5, share) + share * (1 << FILTER_BITS));
    }
}

static void split_weights(const int32_t *weights, size_t count, uint32_t *halves)
{
    const uint32_t low = (1 << FILTER_HALF_BITS) - 1;
    for (size_t i = 0; i < count; i += 2) {
        halves[i] = (uint16_t)(weights[i] >> FILTER_HALF_BITS) |
                    (uint32_t)(weights[i + 1] >> FILTER_HALF_BITS) << 16;
        halves[i + 1] = (weights[i] & low) | (weights[i + 1] & low) << 16;
    }
}

/* The memory starts with room for the heights of one output. */
static int allocate_tables(struct resample_filter *filter, struct error *err)
{
    size_t rows = (size_t)(filter->outputs + FILTER_GROUP - 1) / FILTER_GROUP * FILTER_GROUP;
    uint64_t bytes = rows * (1 + 2 * (uint64_t)filter->taps) * sizeof(uint32_t);
    size_t heights_bytes = filter->taps * sizeof(double);
    int rc = pixels_reserve(&filter->memory, heights_bytes + bytes, err);
    if (rc)
        return rc;
    filter->starts = memset(filter->memory.data + heights_bytes, 0, bytes);
    filter->weights = (int32_t *)filter->starts + rows;
    filter->halves = (uint32_t *)filter->weights + rows * filter->taps;
    filter->shares = (void *)filter->weights;
    return 0;
}

int resample_filter_build(struct resample_filter *filter, const struct crop_axis *axis,
                          enum hpcload_interpolation interpolation, struct error *err)
{
    filter->outputs = axis->keep;
    filter->copies = axis->resized == axis->length && !axis->mirrored;
    if (filter->copies) {
        filter->first = axis->start + axis->skip;
        filter->inputs = axis->keep;
        return 0;
    }

    if (axis->resized == axis->length)
        interpolation = HPCLOAD_NEAREST;
    const struct filter_shape *shape = &shapes[interpolation];
    struct tap_walk walk = {
        shape, .picker = crop_picker(axis, interpolation, shape->height || filter->unrounded)};
    double stretch = shape->aliased ? 1 : MAX_OF(walk.picker.scale, 1.0);
    walk.radius = shape->support * stretch;
    walk.slope = 1 / stretch;

    uint32_t widest = 1, first = 0, end = 0;
    struct tap_walk ahead = walk;
    for (uint32_t i = 0; i < axis->keep; i++) {
        struct tap_range range = next_taps(&ahead);
        widest = MAX_OF(widest, range.end - range.first);
        first = i ? first : range.first;
        end = range.end;
    }
    filter->first = axis->start + first;
    filter->inputs = end - first;
    filter->taps = widest + widest % 2;
    int rc = allocate_tables(filter, err);
    if (rc)
        return rc;

    for (uint32_t i = 0; i < axis->keep; i++) {
        struct tap_range range = next_taps(&walk);
        size_t row = axis->mirrored ? axis->keep - 1 - i : i;
        uint32_t start = MIN_OF(range.first, end - widest); /* early, to stay inside */
        filter->starts[row] = start - first;
        weigh(&walk, &range, filter, (void *)filter->memory.data,
              row * filter->taps + (range.first - start));
    }
    if (!filter->unrounded)
        split_weights(filter->weights, (size_t)filter->outputs * filter->taps, filter->halves);
    return 0;
}
