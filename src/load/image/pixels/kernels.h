/* The resampler's inner loops, once for each instruction set. All give the same bytes.
 * Rows may be read, and those of `out` written, up to PIXELS_SLACK_BYTES past their ends. */
#pragma once

#include "load/image/pixels/pixels.h"
#include "load/image/pixels/resample_filter.h"

struct kernels {
    const char *name;
    /* Filters each row of RGB. The rows of `out` are at least the slack apart. */
    void (*across_rgb)(const struct resample_filter *filter, const struct pixels *in,
                       const struct pixels *out);
    /* Makes row `y` of the output from the rows of `in`, which has a spare one at its end. */
    void (*down)(const struct resample_filter *filter, uint32_t y, const struct pixels *in,
                 uint8_t *out);
    /* Separates `count` RGB pixels into three planes, and writes nothing past them. */
    void (*split_rgb)(const uint8_t *rgb, size_t count, uint8_t *out, size_t plane_bytes);
};

extern const struct kernels kernels_scalar;
/* NULL unless this CPU runs them. */
const struct kernels *kernels_avx2(void);
const struct kernels *kernels_neon(void);

const struct kernels *kernels_best(void);

/* A row of grey has too little work for each output to gain from vectors. */
void kernels_across_grey(const struct resample_filter *filter, const struct pixels *in,
                         const struct pixels *out);
