/* Edits that mix neighbouring pixels: sharpness and the two blurs. */
#include "load/image/edit/canvas.h"
#include "load/image/edit/vector_loop.h"

#include <math.h>
#include <string.h>

/* ---- Sharpness: a blend from ImageFilter.SMOOTH, which leaves the outermost pixels ---- */

VECTOR_LOOP(sharpen_row, (const uint8_t *row, size_t width, float factor, uint8_t *restrict out),
            (row, width, factor, out))
{
    const uint8_t *above = row - width, *below = row + width;
    for (size_t x = 1; x + 1 < width; x++) {
        uint16_t sum = above[x - 1] + above[x] + above[x + 1] + row[x - 1] + 5 * row[x] +
                       row[x + 1] + below[x - 1] + below[x] + below[x + 1] + 6;
        uint16_t smooth = sum / 13;
        out[x] = level_blend(smooth, row[x], factor);
    }
}

static int sharpen(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape shape = canvas->shape;
    const uint8_t *planes;
    if (canvas_turn(canvas, shape, &planes, err))
        return err->code;
    memcpy(canvas->data, planes, canvas_pixels(canvas) * shape.channels);
    for (size_t c = 0; c < shape.channels; c++) {
        for (size_t y = 1; y + 1 < shape.height; y++) {
            size_t at = (c * shape.height + y) * shape.width;
            sharpen_row(planes + at, shape.width, (float)edit->colour.amount, canvas->data + at);
        }
    }
    return 0;
}

/* ---- torchvision's Gaussian: down and then across, in floats, with mirrored edges ---- */

/* Beyond this many sigmas, all weights together are worth a fiftieth of a level. */
#define REACH_SIGMAS 4

struct bell {
    size_t reach;
    float *weights; /* by distance */
};

static struct bell make_bell(double sigma, size_t kernel, float *weights)
{
    size_t reach = (size_t)fmin(floor((double)kernel / 2), ceil(REACH_SIGMAS * sigma - 0.5));
    double total = 1;
    for (size_t i = 1; i <= reach; i++)
        total += 2 * exp(-0.5 * pow((double)i / sigma, 2));
    for (size_t i = 0; i <= reach; i++)
        weights[i] = (float)(exp(-0.5 * pow((double)i / sigma, 2)) / total);
    return (struct bell){reach, weights};
}

VECTOR_LOOP(bell_down,
            (const uint8_t *plane, struct image_shape shape, size_t y, struct bell bell,
             float *restrict sums),
            (plane, shape, y, bell, sums))
{
    size_t width = shape.width, last = shape.height - 1;
    for (size_t x = 0; x < width; x++)
        sums[x] = bell.weights[0] * (float)plane[y * width + x];
    for (size_t i = 1; i <= bell.reach; i++) {
        const uint8_t *above = plane + (y >= i ? y - i : i - y) * width;
        const uint8_t *below = plane + (y + i <= last ? y + i : 2 * last - y - i) * width;
        float weight = bell.weights[i];
        for (size_t x = 0; x < width; x++)
            sums[x] += weight * (float)(above[x] + below[x]);
    }
}

/* `line` has room for the reach at both ends. */
VECTOR_LOOP(bell_across,
            (float *restrict line, size_t width, struct bell bell, float *restrict sums,
             uint8_t *restrict out),
            (line, width, bell, sums, out))
{
    for (size_t i = 1; i <= bell.reach; i++) {
        *(line - i) = line[i];
        line[width - 1 + i] = line[width - 1 - i];
    }
    for (size_t x = 0; x < width; x++)
        sums[x] = bell.weights[0] * line[x] + 0.5F;
    for (size_t i = 1; i <= bell.reach; i++) {
        const float *left = line - i, *right = line + i;
        float weight = bell.weights[i];
        for (size_t x = 0; x < width; x++)
            sums[x] += weight * (left[x] + right[x]);
    }
    for (size_t x = 0; x < width; x++)
        out[x] = (int)sums[x];
}

static int blur_by_bell(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape shape = canvas->shape;
    size_t width = shape.width, wide = edit->colour.kernel_width, tall = edit->colour.kernel_height;
    float *sums = canvas_scratch(canvas, (2 * width + 2 * wide + tall) * sizeof *sums, err);
    const uint8_t *planes;
    if (!sums || canvas_turn(canvas, shape, &planes, err))
        return err->code;

    float *line = sums + width + wide / 2, *weights = sums + 2 * width + wide;
    struct bell across = make_bell(edit->colour.amount, wide, weights);
    struct bell down = make_bell(edit->colour.amount, tall, weights + wide);
    for (size_t c = 0; c < shape.channels; c++) {
        for (size_t y = 0; y < shape.height; y++) {
            bell_down(planes + c * canvas_pixels(canvas), shape, y, down, line);
            bell_across(line, width, across, sums, canvas_plane(canvas, c) + y * width);
        }
    }
    return 0;
}

/* ---- Pillow's Gaussian: three boxes across and three down, each rounded to bytes ---- */

#define BOX_PASSES 3
#define BOX_BITS 24

/* The pixels within `reach` have the weight `inner`, and the next on each side `outer`. */
struct box {
    int64_t reach;
    uint32_t inner, outer;
};

/* Gwosdek and others, "Theoretical foundations of Gaussian convolution by extended box filtering".
 * The floats are Pillow's. */
static struct box make_box(float sigma)
{
    float variance = sigma * sigma / BOX_PASSES;
    float whole = (float)floor(((float)sqrt(12.0 * variance + 1.0) - 1.0) / 2.0);
    float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
    float radius = whole + part / (6 * (variance - (whole + 1) * (whole + 1)));

    struct box box = {(int64_t)radius, (uint32_t)((1 << BOX_BITS) / (radius * 2 + 1))};
    box.outer = ((1 << BOX_BITS) - (2 * box.reach + 1) * box.inner) / 2;
    return box;
}

/* Blurs line `at` of `lines`, which lie `step` apart and repeat at the ends. */
VECTOR_LOOP(box_line,
            (const uint8_t *first, size_t step, int64_t lines, int64_t at, size_t count,
             struct box box, uint32_t *restrict sums, uint8_t *restrict out),
            (first, step, lines, at, count, box, sums, out))
{
    memset(sums, 0, count * sizeof *sums);
    for (int64_t i = at - box.reach; i <= at + box.reach; i++) {
        const uint8_t *line = first + MIN_OF(MAX_OF(i, 0), lines - 1) * step;
        for (size_t x = 0; x < count; x++)
            sums[x] += line[x];
    }
    const uint8_t *before = first + MAX_OF(at - box.reach - 1, 0) * step;
    const uint8_t *after = first + MIN_OF(at + box.reach + 1, lines - 1) * step;
    for (size_t x = 0; x < count; x++)
        out[x] =
            (sums[x] * box.inner + (before[x] + after[x]) * box.outer + (1 << (BOX_BITS - 1))) >>
            BOX_BITS;
}

static int blur_by_boxes(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape shape = canvas->shape;
    struct box box = make_box((float)edit->colour.amount);
    size_t width = shape.width, margin = box.reach + 1;
    uint32_t *sums = canvas_scratch(canvas, width * sizeof *sums + width + 2 * margin, err);
    if (!sums)
        return err->code;

    canvas_settle(canvas);
    uint8_t *line = (uint8_t *)(sums + width);
    for (size_t i = 0; i < BOX_PASSES * (size_t)shape.channels * shape.height; i++) {
        uint8_t *row = canvas->data + i / BOX_PASSES * width;
        memset(line, row[0], margin);
        memcpy(line + margin, row, width);
        memset(line + margin + width, row[width - 1], margin);
        box_line(line, 1, 2 * box.reach + 3, box.reach + 1, width, box, sums, row);
    }

    for (int pass = 0; pass < BOX_PASSES; pass++) {
        const uint8_t *planes;
        if (canvas_turn(canvas, shape, &planes, err))
            return err->code;
        for (size_t c = 0; c < shape.channels; c++)
            for (int64_t y = 0; y < shape.height; y++)
                box_line(planes + c * canvas_pixels(canvas), width, shape.height, y, width, box,
                         sums, canvas_plane(canvas, c) + y * width);
    }
    return 0;
}

void edit_sharpness(struct edit_list *list, double factor)
{
    edit_add_colour(list, sharpen, factor, false);
}

void edit_gaussian_blur(struct edit_list *list, double sigma, uint32_t kernel_width,
                        uint32_t kernel_height)
{
    struct edit *edit = edit_add_colour(list, blur_by_bell, sigma, false);
    edit->colour.kernel_width = kernel_width;
    edit->colour.kernel_height = kernel_height;
}

void edit_box_blur(struct edit_list *list, double radius)
{
    if (radius > 0)
        edit_add_colour(list, blur_by_boxes, radius, false);
}
