#include "load/decode/resample.h"

#include <string.h>

void resampler_free(struct resampler *resampler)
{
    filter_free(&resampler->x);
    filter_free(&resampler->y);
    buf_free(&resampler->between);
    buf_free(&resampler->row);
}

int resampler_prepare(struct resampler *resampler, const struct crop *crop, struct region *needed,
                      struct error *err)
{
    struct filter *x = &resampler->x, *y = &resampler->y;
    resampler->crop = *crop;
    int rc = filter_build(x, &crop->x, err);
    if (!rc)
        rc = filter_build(y, &crop->y, err);
    *needed = (struct region){x->first, y->first, x->inputs, y->inputs};
    return rc;
}

/* Gives the rows their final width, in an image with the spare row that the second pass needs. */
static int pass_across(struct resampler *resampler, const struct pixels *in, struct pixels *out,
                       struct error *err)
{
    const struct filter *filter = &resampler->x;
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
