/* The boxes of one image that are erased once it is normalised. The GPU's kernel reads this as
 * 32-bit words. */
#pragma once

#include <stdint.h>

#define ERASURES_MAX_BOXES 16

struct erased_box {
    uint32_t left, top, width, height;
    uint32_t seed; /* of each pixel's noise, or 0 for the same in all */
    union {
        float values[3];  /* by channel, as drawn */
        uint32_t bits[3]; /* the same in the result's type */
    };
};

struct erasures {
    uint32_t count;
    struct erased_box boxes[ERASURES_MAX_BOXES];
};
