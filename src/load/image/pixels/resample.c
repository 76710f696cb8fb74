#include "load/image/pixels/resample.h"

#include <string.h>

void resampler_free(struct resampler *resampler)
{
    buf_free(&resampler->x.memory);
    buf_free(&resampler->y.memory);
    buf_free(&resampler->between);
    buf_free(&resampler->row);
}

int resampler_prepare(struct resampler *resampler, const struct crop *crop, struct region *needed,
                      struct error *err)
{
    struct resample_filter *x = &resampler->x, *y = &resampler->y;
    resampler->crop = *crop;
    if (!resampler->kernels)
        resampler->kernels = kernels_best();
    x->unrounded = y->unrounded = resampler->unrounded;
    int rc = resample_filter_build(x, &crop->x, crop->interpolation, err);
    if (!rc)
        rc = resample_filter_build(y, &crop->y, crop->interpolation, err);
    *needed = (struct region){x->first, y->first, x->inputs, y->inputs};
    return rc;
}

/* Gives the rows their final width, in an image with the spare row that the second pass needs. */
static int pass_across(struct resampler *resampler, const struct pixels *in, struct pixels *out,
                       struct error *err)
{
    const struct resample_filter *filter = &resampler->x;
    int rc = pixels_init(out, &resampler->between, filter->outputs + PIXELS_SLACK_BYTES,
                         in->height + 1, in->channels, err);
    if (rc)
        return rc;
    out->width = filter->outputs;
    out->height = in->height;

    if (filter->copies)
        for (uint32_t y = 0; y < in->height; y++)
            memcpy(pixels_row(out, y), pixels_row(in, y), (size_t)in->width * in->channels);
    else if (in->channels == 3)
        resampler->kernels->across_rgb(filter, in, out);
    else
        kernels_across_grey(filter, in, out);
    return 0;
}

/* Writes one row, shaped like those of `in`, at pixel `at` of the output. */
static void store_row(const struct kernels *kernels, const uint8_t *row, const struct pixels *in,
                      const struct image_spec *spec, uint8_t *out, size_t at)
{
    size_t count = in->width, plane_bytes = (size_t)spec->width * spec->height;
    if (spec->layout == HPCLOAD_NCHW && in->channels == 3) {
        kernels->split_rgb(row, count, out + at, plane_bytes);
    } else if (spec->layout == HPCLOAD_NCHW) {
        for (size_t c = 0; c < spec->channels; c++)
            memcpy(out + c * plane_bytes + at, row, count);
    } else if (in->channels == spec->channels) {
        memcpy(out + at * spec->channels, row, count * spec->channels);
    } else {
        for (size_t x = 0; x < count; x++)
            memset(out + 3 * (at + x), row[x], 3);
    }
}

static void clear(const struct crop *crop, const struct image_spec *spec, uint8_t *out)
{
    size_t pixels = (size_t)spec->width * spec->height;
    const uint8_t fill[3] = {(uint8_t)crop->fill[0], (uint8_t)crop->fill[1],
                             (uint8_t)crop->fill[2]};
    if (spec->layout == HPCLOAD_NCHW || spec->channels == 1)
        for (size_t c = 0; c < MIN_OF(spec->channels, sizeof fill); c++)
            memset(out + c * pixels, fill[c], pixels);
    else
        for (size_t i = 0; i < pixels; i++)
            memcpy(out + 3 * i, fill, 3);
}

int resampler_run(struct resampler *resampler, const struct pixels *in,
                  const struct image_spec *spec, uint8_t *out, struct error *err)
{
    const struct crop *crop = &resampler->crop;
    struct pixels rows = *in;
    int rc = pixels_reserve(&resampler->row, (size_t)crop->x.keep * in->channels, err);
    if (!rc && !(resampler->x.copies && resampler->y.copies))
        rc = pass_across(resampler, in, &rows, err);
    if (rc)
        return rc;

    if (crop->x.keep < spec->width || crop->y.keep < spec->height)
        clear(crop, spec, out);
    for (uint32_t y = 0; y < crop->y.keep; y++) {
        uint8_t *row = resampler->y.copies ? pixels_row(&rows, y) : resampler->row.data;
        if (!resampler->y.copies)
            resampler->kernels->down(&resampler->y, y, &rows, row);
        store_row(resampler->kernels, row, &rows, spec, out,
                  (size_t)(crop->y.place + y) * spec->width + crop->x.place);
    }
    return 0;
}

/* Output `i` of a line of 16-bit values that lie `step` apart. */
static inline uint16_t blend(const struct resample_filter *filter, size_t i, const uint16_t *line,
                             size_t step)
{
    if (filter->copies)
        return line[i * step];
    const double *shares = filter->shares + i * filter->taps;
    size_t start = filter->starts[i], taps = MIN_OF(filter->taps, filter->inputs - start);
    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++)
        sum += line[(start + tap) * step] * shares[tap];
    return (uint16_t)MIN_OF(MAX_OF(sum + 0.5, 0), UINT16_MAX);
}

int resampler_run_grey16(struct resampler *resampler, const struct pixels *in,
                         const struct image_spec *spec, uint16_t *out, struct error *err)
{
    const struct crop *crop = &resampler->crop;
    size_t width = crop->x.keep;
    if (pixels_reserve(&resampler->row, in->width * sizeof *out, err) ||
        pixels_reserve(&resampler->between, (uint64_t)width * in->height * sizeof *out, err))
        return err->code;
    uint16_t *line = (void *)resampler->row.data, *between = (void *)resampler->between.data;

    for (size_t y = 0; y < in->height; y++) {
        const uint8_t *row = pixels_row(in, y);
        for (size_t x = 0; x < in->width; x++)
            line[x] = row[2 * x] << 8 | row[2 * x + 1];
        for (size_t x = 0; x < width; x++)
            between[y * width + x] = blend(&resampler->x, x, line, 1);
    }

    memset(out, (uint8_t)crop->fill[0], (size_t)spec->width * spec->height * sizeof *out);
    for (size_t y = 0; y < crop->y.keep; y++) {
        uint16_t *row = out + (crop->y.place + y) * spec->width + crop->x.place;
        for (size_t x = 0; x < width; x++)
            row[x] = blend(&resampler->y, y, between + x, width);
    }
    return 0;
}

/* Adds row `y` of the output from whole rows of the input. Only what has a weight is touched, so
 * that a NaN spreads no further than it must. */
static void blend_rows(const struct resample_filter *filter, size_t y, const float *in,
                       size_t stride, size_t count, float *restrict out)
{
    if (filter->copies) {
        memcpy(out, in + y * stride, count * sizeof *out);
        return;
    }
    memset(out, 0, count * sizeof *out);
    for (size_t tap = 0; tap < filter->taps; tap++) {
        float share = (float)filter->shares[y * filter->taps + tap];
        for (size_t x = 0; share != 0 && x < count; x++)
            out[x] += share * in[(filter->starts[y] + tap) * stride + x];
    }
}

int resampler_run_floats(struct resampler *resampler, const float *in, size_t stride,
                         const struct image_spec *spec, float *out, struct error *err)
{
    const struct crop *crop = &resampler->crop;
    const struct resample_filter *across = &resampler->x;
    if (pixels_reserve(&resampler->row, across->inputs * sizeof *out, err))
        return err->code;
    float *line = (void *)resampler->row.data;
    bool pads = crop->x.keep < spec->width || crop->y.keep < spec->height;
    for (size_t i = 0; pads && i < (size_t)spec->width * spec->height; i++)
        out[i] = (float)crop->fill[0];

    for (size_t y = 0; y < crop->y.keep; y++) {
        blend_rows(&resampler->y, y, in, stride, across->inputs, line);
        float *row = out + (crop->y.place + y) * spec->width + crop->x.place;
        for (size_t x = 0; x < crop->x.keep; x++)
            blend_rows(across, x, line, 1, 1, row + x);
    }
    return 0;
}
