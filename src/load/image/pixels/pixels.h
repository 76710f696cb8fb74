/* Decoded pixels, as the codecs hand them to the resampler. */
#pragma once

#include "base/buf.h"

/* Vector code reads and writes whole registers, so it may run this far past the last row. */
#define PIXELS_SLACK_BYTES 64

struct region {
    uint32_t left, top, width, height;
};

/* Rows of 8-bit grey or interleaved RGB, with the slack after them. */
struct pixels {
    uint8_t *data;
    size_t stride_bytes;
    uint32_t width, height, channels;
};

/* Room in `memory`, whose contents are dropped, for `bytes` and the slack. */
int pixels_reserve(struct buf *memory, uint64_t bytes, struct error *err);

/* Lays out an image there. */
int pixels_init(struct pixels *pixels, struct buf *memory, uint32_t width, uint32_t height,
                uint32_t channels, struct error *err);

static inline uint8_t *pixels_row(const struct pixels *pixels, size_t y)
{
    return pixels->data + y * pixels->stride_bytes;
}

static inline struct pixels pixels_part(const struct pixels *whole, const struct region *region)
{
    return (struct pixels){pixels_row(whole, region->top) + (size_t)region->left * whole->channels,
                           whole->stride_bytes, region->width, region->height, whole->channels};
}

/* Both work in place, and round as Pillow does. The first takes rows of four channels, inverted as
 * in Adobe's JPEG files. */
void pixels_cmyk_to_rgb(struct pixels *pixels);
void pixels_rgb_to_grey(struct pixels *pixels);
