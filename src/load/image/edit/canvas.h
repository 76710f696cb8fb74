/* Carries out a list of edits that has been checked. Between them the image lies in dense planes,
 * so that every loop over its pixels is a plain one. */
#pragma once

#include "load/image/edit/edit.h"
#include "load/image/pixels/nearest.h"
#include "load/image/pixels/resample.h"

/* Zero-initialise one for each thread. It keeps its memory from one image to the next. */
struct canvas {
    uint8_t *data; /* with PIXELS_SLACK_BYTES after it */
    struct image_shape shape;
    enum hpcload_dtype type; /* UINT8, but for an array */
    bool is_array;           /* or a mask */

    /* What is yet to be applied to each plane. */
    bool has_curves;
    uint8_t curves[3][256];

    struct buf front, back, scratch; /* `data` is in the first */
    struct resampler resampler;
};

void canvas_free(struct canvas *canvas);

/* Says which region of an image the list needs. With `grey16` it must be one window. */
int canvas_prepare(struct canvas *canvas, const struct edit_list *list, bool grey16,
                   struct region *needed, struct error *err);

/* Takes that region, in no more channels than the list starts with, and writes the result: bytes
 * in `layout`, or with `grey16` one plane of uint16_t. Erasing is left to the caller. */
int canvas_paint(struct canvas *canvas, const struct edit_list *list, const struct pixels *in,
                 enum hpcload_layout layout, void *out, struct error *err);

/* The same for a whole array, whose type must hold the fills. It needs no canvas_prepare. */
int canvas_paint_array(struct canvas *canvas, const struct edit_list *list, const struct raster *in,
                       enum hpcload_layout layout, void *out, struct error *err);

/* ---- For the edits ---- */

static inline size_t canvas_pixels(const struct canvas *canvas)
{
    return (size_t)canvas->shape.width * canvas->shape.height;
}

/* Of an image's bytes. */
static inline uint8_t *canvas_plane(const struct canvas *canvas, size_t channel)
{
    return canvas->data + channel * canvas_pixels(canvas);
}

/* Applies the curves. Whoever reads `data` calls this first. */
void canvas_settle(struct canvas *canvas);

/* Settles, and gives the canvas new planes of `shape`. The old ones stay at `*old` until the next
 * such call. */
int canvas_turn(struct canvas *canvas, struct image_shape shape, const uint8_t **old,
                struct error *err);

/* Room for `bytes`, until the next such call; NULL after a failure. */
void *canvas_scratch(struct canvas *canvas, uint64_t bytes, struct error *err);

/* Carries out a window on an array. One that blends takes and gives planes of float32. */
int canvas_move_array(struct canvas *canvas, const struct edit *window, const struct raster *in,
                      enum hpcload_layout layout, void *out, struct error *err);

/* Interleaves three planes of bytes. */
void canvas_merge_rgb(const uint8_t *planes, size_t pixels, uint8_t *rgb);

/* The mean of the image's grey. */
double canvas_mean_grey(struct canvas *canvas, bool as_tensor);
