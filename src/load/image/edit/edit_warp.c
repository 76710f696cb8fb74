/* Affine maps, as Image.transform carries them out, or torch's grid_sample.
 *
 * Each row of the result is placed once, for all planes. Nearest neighbour picks Pillow's very
 * pixels. Interpolation is in floats where Pillow has doubles, which may change a level by one. */
#include "load/image/edit/canvas.h"
#include "load/image/edit/vector_loop.h"

#include <math.h>
#include <string.h>

#define OUTSIDE (-1)
#define FIXED_BITS 16
#define FIXED_LIMIT 32768.0 /* Pillow's, for the coordinates that it holds in 32 bits */
#define MARGIN 3            /* round a plane, so that no tap needs a test */

/* ---- Nearest neighbour ---- */

static int64_t fixed(double value)
{
    return (int64_t)floor(value * (1 << FIXED_BITS) + 0.5);
}

static bool fits_fixed(const double m[6], struct image_shape to)
{
    for (unsigned corner = 0; corner < 4; corner++) {
        double x = corner & 1 ? to.width : 0, y = corner & 2 ? to.height : 0;
        if (!(fabs(x * m[0] + y * m[1] + m[2]) < FIXED_LIMIT &&
              fabs(x * m[3] + y * m[4] + m[5]) < FIXED_LIMIT))
            return false;
    }
    return true;
}

VECTOR_LOOP(place_fixed,
            (const double *m, int64_t y, struct image_shape from, uint32_t count,
             int32_t *restrict offsets),
            (m, y, from, count, offsets))
{
    uint32_t x_step = fixed(m[0]), y_step = fixed(m[3]);
    uint32_t x_at = fixed(m[2] + m[0] * 0.5 + m[1] * 0.5) + y * fixed(m[1]);
    uint32_t y_at = fixed(m[5] + m[3] * 0.5 + m[4] * 0.5) + y * fixed(m[4]);
    for (size_t x = 0; x < count; x++, x_at += x_step, y_at += y_step) {
        uint32_t column = (int32_t)x_at >> FIXED_BITS, row = (int32_t)y_at >> FIXED_BITS;
        bool inside = (column < from.width) & (row < from.height);
        offsets[x] = inside ? (int32_t)(row * from.width + column) : OUTSIDE;
    }
}

static int32_t offset_of(double x, double y, struct image_shape from)
{
    bool inside = x >= 0 && x < from.width && y >= 0 && y < from.height;
    return inside ? (int32_t)((uint32_t)y * from.width + (uint32_t)x) : OUTSIDE;
}

/* Pillow adds up steps from the row's first point. */
static void place_by_steps(const double m[6], const double first[2], struct image_shape from,
                           uint32_t count, int32_t *offsets)
{
    double x_at = first[0], y_at = first[1];
    for (size_t x = 0; x < count; x++) {
        offsets[x] = offset_of(x_at, y_at, from);
        x_at += m[0];
        y_at += m[3];
    }
}

static void place_rounded(const double m[6], uint32_t y, struct image_shape from, uint32_t count,
                          int32_t *offsets)
{
    for (uint32_t x = 0; x < count; x++)
        offsets[x] =
            offset_of(round_half_even(m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2] - 0.5),
                      round_half_even(m[3] * (x + 0.5) + m[4] * (y + 0.5) + m[5] - 0.5), from);
}

/* Inlined, for a constant size. */
static ALWAYS_INLINE void pick(const uint8_t *plane, const int32_t *offsets, size_t count,
                               const uint8_t *fill, size_t bytes, uint8_t *restrict out)
{
    for (size_t x = 0; x < count; x++)
        memcpy(out + x * bytes, offsets[x] == OUTSIDE ? fill : plane + offsets[x] * bytes, bytes);
}

static int apply_nearest(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape from = canvas->shape, to = edit->result;
    const struct warp *warp = &edit->warp;
    const double *m = warp->matrix;
    int32_t *offsets = canvas_scratch(canvas, to.width * sizeof *offsets, err);
    const uint8_t *planes;
    if (!offsets || canvas_turn(canvas, to, &planes, err))
        return err->code;

    uint8_t fills[3][DTYPE_MAX_BYTES];
    for (size_t c = 0; c < 3; c++)
        dtype_store(canvas->type, warp->fill.values[c], fills[c]);
    size_t bytes = dtype_bytes(canvas->type);
    bool in_fixed = (m[1] != 0 || m[3] != 0) && fits_fixed(m, to);
    double first[2] = {m[2] + m[1] * 0.5 + m[0] * 0.5, m[5] + m[4] * 0.5 + m[3] * 0.5};

    for (uint32_t y = 0; y < to.height; y++) {
        if (warp->as_tensor)
            place_rounded(m, y, from, to.width, offsets);
        else if (in_fixed)
            place_fixed(m, y, from, to.width, offsets);
        else
            place_by_steps(m, first, from, to.width, offsets);
        first[0] += m[1];
        first[1] += m[4];

        for (size_t c = 0; c < to.channels; c++) {
            const uint8_t *plane = planes + c * from.width * from.height * bytes;
            const uint8_t *fill = fills[canvas->is_array ? 0 : c];
            uint8_t *out = canvas->data + (c * to.height + y) * to.width * bytes;
            if (bytes == 1)
                pick(plane, offsets, to.width, fill, 1, out);
            else if (bytes == 4)
                pick(plane, offsets, to.width, fill, 4, out);
            else
                pick(plane, offsets, to.width, fill, bytes, out);
        }
    }
    return 0;
}

/* ---- Interpolation ---- */

/* Where each output of a row lies. */
struct taps {
    int32_t *offsets;     /* of the pixel before it, from the first pixel of a plane with margins */
    float *across, *down; /* how far past that pixel */
    float *cover;         /* how much of it is on the image */
    uint32_t *rows[4];    /* of one plane: four neighbours in each */
};

enum {
    TAP_ARRAYS = 8
};

static ALWAYS_INLINE double between(double value, double low, double high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

VECTOR_LOOP(place_taps,
            (const struct warp *warp, uint32_t y, struct image_shape from, int32_t count,
             int32_t *restrict offsets, float *restrict across, float *restrict down,
             float *restrict cover),
            (warp, y, from, count, offsets, across, down, cover))
{
    const double *m = warp->matrix;
    const double x_step = m[0], x_row = m[1] * (y + 0.5), x_shift = m[2], width = from.width;
    const double y_step = m[3], y_row = m[4] * (y + 0.5), y_shift = m[5], height = from.height;
    const int32_t stride = (int32_t)from.width + 2 * MARGIN;
    for (int32_t x = 0; x < count; x++) {
        double x_at = x_step * (x + 0.5) + x_row + x_shift;
        double y_at = y_step * (x + 0.5) + y_row + y_shift;
        double u = between(x_at - 0.5, -1, width), v = between(y_at - 0.5, -1, height);
        int32_t column = (int32_t)(u + 1) - 1, row = (int32_t)(v + 1) - 1;
        offsets[x] = row * stride + column;
        across[x] = (float)(u - column);
        down[x] = (float)(v - row);
        cover[x] =
            (float)(((x_at >= 0) & (x_at < width) & (y_at >= 0) & (y_at < height)) ? 1. : 0.);
    }
    for (int32_t x = 0; warp->as_tensor && x < count; x++) {
        double x_at = x_step * (x + 0.5) + x_row + x_shift;
        double y_at = y_step * (x + 0.5) + y_row + y_shift;
        cover[x] = (float)(between(MIN_OF(x_at, width - x_at) + 0.5, 0, 1) *
                           between(MIN_OF(y_at, height - y_at) + 0.5, 0, 1));
    }
}

static ALWAYS_INLINE float tap(uint32_t four, unsigned i)
{
    return (float)(int32_t)(four >> 8 * (HOST_IS_BIG_ENDIAN ? 3 - i : i) & 0xff);
}

static ALWAYS_INLINE float line(float a, float b, float t)
{
    return a + (b - a) * t;
}

/* Between b and c. Image.transform has a sharper cubic than Image.resize. */
static ALWAYS_INLINE float cubic(float a, float b, float c, float d, float t)
{
    return b + t * (c - a + t * (2 * (a - b) + c - d + t * (b - a - c + d)));
}

static ALWAYS_INLINE float line_in(uint32_t four, float t)
{
    return line(tap(four, 1), tap(four, 2), t);
}

static ALWAYS_INLINE float cubic_in(uint32_t four, float t)
{
    return cubic(tap(four, 0), tap(four, 1), tap(four, 2), tap(four, 3), t);
}

/* `level` says that every output lies on a row of the image. */
VECTOR_LOOP(blend_taps,
            (const struct warp *warp, const struct taps *taps, size_t count, bool level, float fill,
             uint8_t *restrict out),
            (warp, taps, count, level, fill, out))
{
    const uint32_t *a = taps->rows[0], *b = taps->rows[1], *c = taps->rows[2], *d = taps->rows[3];
    const float *s = taps->across, *t = taps->down, *cover = taps->cover;
    if (warp->as_tensor) {
        float fades = warp->fades_to_fill;
        for (size_t x = 0; x < count; x++) {
            float value = line(line_in(b[x], s[x]), line_in(c[x], s[x]), t[x]);
            out[x] = level_of(line(value, fill, fades * (1 - cover[x])) + 0.5F);
        }
    } else if (warp->interpolation == HPCLOAD_BILINEAR) {
        for (size_t x = 0; x < count; x++) {
            float value = line(line_in(b[x], s[x]), line_in(c[x], s[x]), t[x]);
            out[x] = level_of(cover[x] != 0 ? value : fill);
        }
    } else if (level) {
        for (size_t x = 0; x < count; x++) {
            float value = cubic_in(b[x], s[x]);
            out[x] = level_of(cover[x] != 0 ? value : fill);
        }
    } else {
        for (size_t x = 0; x < count; x++) {
            float value = cubic(cubic_in(a[x], s[x]), cubic_in(b[x], s[x]), cubic_in(c[x], s[x]),
                                cubic_in(d[x], s[x]), t[x]);
            out[x] = level_of(cover[x] != 0 ? value : fill);
        }
    }
}

static void gather(const uint8_t *origin, const int32_t *offsets, size_t count,
                   uint32_t *restrict out)
{
#pragma GCC unroll 4
    for (size_t x = 0; x < count; x++)
        memcpy(out + x, origin + offsets[x], sizeof *out);
}

/* Pillow repeats the edge, and torch has zeros. */
static void add_margins(const uint8_t *planes, struct image_shape from, bool zeros, uint8_t *out)
{
    for (size_t c = 0; c < from.channels; c++) {
        for (int64_t y = -MARGIN; y < from.height + MARGIN; y++, out += from.width + 2 * MARGIN) {
            int64_t row = MIN_OF(MAX_OF(y, 0), from.height - 1);
            const uint8_t *in = planes + (c * from.height + row) * from.width;
            memset(out, zeros ? 0 : in[0], MARGIN);
            if (zeros && row != y)
                memset(out + MARGIN, 0, from.width);
            else
                memcpy(out + MARGIN, in, from.width);
            memset(out + MARGIN + from.width, zeros ? 0 : in[from.width - 1], MARGIN);
        }
    }
}

static int apply_smooth(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape from = canvas->shape, to = edit->result;
    const struct warp *warp = &edit->warp;
    size_t count = to.width, stride = from.width + 2 * MARGIN;
    size_t plane_bytes = stride * (from.height + 2 * MARGIN);
    uint32_t *arrays = canvas_scratch(
        canvas, TAP_ARRAYS * count * sizeof *arrays + plane_bytes * from.channels, err);
    const uint8_t *planes;
    if (!arrays || canvas_turn(canvas, to, &planes, err))
        return err->code;

    const struct taps taps = {
        .offsets = (void *)arrays,
        .across = (void *)(arrays + count),
        .down = (void *)(arrays + 2 * count),
        .cover = (void *)(arrays + 3 * count),
        .rows = {arrays + 4 * count, arrays + 5 * count, arrays + 6 * count, arrays + 7 * count},
    };
    uint8_t *wide = (uint8_t *)(arrays + TAP_ARRAYS * count);
    add_margins(planes, from, warp->as_tensor, wide);

    const double *m = warp->matrix;
    bool is_cubic = warp->interpolation == HPCLOAD_BICUBIC;
    bool level = is_cubic && m[3] == 0 && m[4] == 1 && m[5] == 0;
    size_t first_row = is_cubic && !level ? 0 : 1, end_row = level ? 2 : is_cubic ? 4 : 3;
    for (uint32_t y = 0; y < to.height; y++) {
        place_taps(warp, y, from, (int32_t)count, taps.offsets, taps.across, taps.down, taps.cover);
        for (size_t c = 0; c < to.channels; c++) {
            const uint8_t *corner = wide + c * plane_bytes + (MARGIN - 1) * (stride + 1);
            for (size_t row = first_row; row < end_row; row++)
                gather(corner + row * stride, taps.offsets, count, taps.rows[row]);
            blend_taps(warp, &taps, count, level, (float)warp->fill.values[c],
                       canvas_plane(canvas, c) + y * count);
        }
    }
    return 0;
}

/* Whether it moves the image by whole pixels, and leaves some of it in sight. */
static bool is_shift(const double m[6], struct image_shape shape)
{
    return m[0] == 1 && m[1] == 0 && m[3] == 0 && m[4] == 1 && m[2] == floor(m[2]) &&
           m[5] == floor(m[5]) && fabs(m[2]) < shape.width && fabs(m[5]) < shape.height;
}

void edit_warp(struct edit_list *list, const struct warp *warp, uint32_t width, uint32_t height)
{
    const double *m = warp->matrix;
    if (is_shift(m, list->shape) && width == list->shape.width && height == list->shape.height) {
        edit_crop(list, (int64_t)m[2], (int64_t)m[5], width, height, warp->fill);
        return;
    }
    bool picks = list->subject != EDIT_IMAGE || warp->interpolation == HPCLOAD_NEAREST;
    list->shape.width = width;
    list->shape.height = height;
    edit_add(list, picks ? apply_nearest : apply_smooth)->warp = *warp;
}
