/* To give Pillow's bytes, the floating-point steps here must keep their order, unfused. */
#include "load/image/pixels/resample_filter.h"

#include "load/image/pixels/pixels.h"

#include <math.h>
#include <string.h>

/* The inputs under the triangle of one output, counted from the axis's start. */
struct tap_range {
    double centre;
    uint32_t first, end;
};

static struct tap_range taps_of(const struct crop_axis *axis, double scale, uint32_t output)
{
    double radius = MAX_OF(scale, 1.0);
    double centre = ((double)(axis->skip + output) + 0.5) * scale;
    int64_t first = (int64_t)(centre - radius + 0.5);
    int64_t end = (int64_t)(centre + radius + 0.5);
    return (struct tap_range){centre, MAX_OF(first, 0), MIN_OF(end, axis->length)};
}

static double height_at(const struct tap_range *window, double slope, uint32_t input)
{
    double distance = fabs((input - window->centre + 0.5) * slope);
    return distance < 1 ? 1 - distance : 0;
}

/* Writes the weights of a window, from entry `at` of the table on. */
static void weigh(const struct tap_range *window, double slope, struct resample_filter *filter,
                  size_t at)
{
    double total = 0;
    for (uint32_t i = window->first; i < window->end; i++)
        total += height_at(window, slope, i);
    if (filter->unrounded) {
        for (uint32_t i = window->first; i < window->end; i++)
            filter->shares[at++] = height_at(window, slope, i) / total;
        return;
    }
    uint32_t *weights = filter->weights + at;
    for (uint32_t i = window->first; i < window->end; i++)
        *weights++ = (uint32_t)(0.5 + height_at(window, slope, i) / total * (1 << FILTER_BITS));
}

static void split_weights(const uint32_t *weights, size_t count, uint32_t *halves)
{
    const uint32_t low = (1 << FILTER_HALF_BITS) - 1;
    for (size_t i = 0; i < count; i += 2) {
        halves[i] = weights[i] >> FILTER_HALF_BITS | weights[i + 1] >> FILTER_HALF_BITS << 16;
        halves[i + 1] = (weights[i] & low) | (weights[i + 1] & low) << 16;
    }
}

static int allocate_tables(struct resample_filter *filter, struct error *err)
{
    size_t rows = (size_t)(filter->outputs + FILTER_GROUP - 1) / FILTER_GROUP * FILTER_GROUP;
    uint64_t bytes = rows * (1 + 2 * (uint64_t)filter->taps) * sizeof(uint32_t);
    int rc = pixels_reserve(&filter->memory, bytes, err);
    if (rc)
        return rc;
    filter->starts = memset(filter->memory.data, 0, bytes);
    filter->weights = filter->starts + rows;
    filter->halves = filter->weights + rows * filter->taps;
    filter->shares = (void *)filter->weights;
    return 0;
}

int resample_filter_build(struct resample_filter *filter, const struct crop_axis *axis,
                          struct error *err)
{
    filter->outputs = axis->keep;
    filter->copies = axis->resized == axis->length && !axis->mirrored;
    if (filter->copies) {
        filter->first = axis->start + axis->skip;
        filter->inputs = axis->keep;
        return 0;
    }

    double scale = (double)axis->length / (double)axis->resized;
    uint32_t widest = 1;
    for (uint32_t i = 0; i < axis->keep; i++) {
        struct tap_range window = taps_of(axis, scale, i);
        widest = MAX_OF(widest, window.end - window.first);
    }
    uint32_t first = taps_of(axis, scale, 0).first;
    uint32_t end = taps_of(axis, scale, axis->keep - 1).end;
    filter->first = axis->start + first;
    filter->inputs = end - first;
    filter->taps = widest + widest % 2;
    int rc = allocate_tables(filter, err);
    if (rc)
        return rc;

    double slope = 1 / MAX_OF(scale, 1.0);
    for (uint32_t i = 0; i < axis->keep; i++) {
        struct tap_range window = taps_of(axis, scale, i);
        size_t row = axis->mirrored ? axis->keep - 1 - i : i;
        uint32_t start = MIN_OF(window.first, end - widest); /* early, to stay inside */
        filter->starts[row] = start - first;
        weigh(&window, slope, filter, row * filter->taps + (window.first - start));
    }
    if (!filter->unrounded)
        split_weights(filter->weights, (size_t)filter->outputs * filter->taps, filter->halves);
    return 0;
}
