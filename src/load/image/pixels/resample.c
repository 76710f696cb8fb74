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
    x->unrounded = y->unrounded = resampler->grey16;
    int rc = resample_filter_build(x, &crop->x, err);
    if (!rc)
        rc = resample_filter_build(y, &crop->y, err);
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
        memset(out, 0, (size_t)spec->width * spec->height * spec->channels);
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
    return (uint16_t)(sum + 0.5);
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

    memset(out, 0, (size_t)spec->width * spec->height * sizeof *out);
    for (size_t y = 0; y < crop->y.keep; y++) {
        uint16_t *row = out + (crop->y.place + y) * spec->width + crop->x.place;
        for (size_t x = 0; x < width; x++)
            row[x] = blend(&resampler->y, y, between + x, width);
    }
    return 0;
}
