/* Carries out a crop plan on decoded pixels: across, then down, with 8 bits between the two passes
 * as in Pillow, and into the output's layout. */
#pragma once

#include "load/image/pixels/kernels.h"

/* Zero-initialise it. It keeps its memory from one image to the next. */
struct resampler {
    const struct kernels *kernels; /* by default the best */
    bool unrounded; /* set before each plan: whether 16-bit grey or floats will follow */
    struct crop crop;
    struct resample_filter x, y;
    struct buf between, row;
};

void resampler_free(struct resampler *resampler);

/* Says which region of the image the plan needs. */
int resampler_prepare(struct resampler *resampler, const struct crop *crop, struct region *needed,
                      struct error *err);

/* `in` holds that region, in no more channels than the output. */
int resampler_run(struct resampler *resampler, const struct pixels *in,
                  const struct image_spec *spec, uint8_t *out, struct error *err);

/* The same for 16-bit grey, two bytes a pixel with the high one first. It writes one plane. */
int resampler_run_grey16(struct resampler *resampler, const struct pixels *in,
                         const struct image_spec *spec, uint16_t *out, struct error *err);

/* The same for one plane of floats, which starts with the region. */
int resampler_run_floats(struct resampler *resampler, const float *in, size_t stride,
                         const struct image_spec *spec, float *out, struct error *err);
