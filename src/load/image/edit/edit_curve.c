/* Edits that map each level to another. They only change the canvas's curves, so that a run of
 * them takes one pass. */
#include "load/image/edit/canvas.h"
#include "load/image/edit/vector_loop.h"

#include <string.h>

#define LEVELS 256

static void start_curves(struct canvas *canvas)
{
    for (size_t c = 0; !canvas->has_curves && c < canvas->shape.channels; c++)
        for (size_t level = 0; level < LEVELS; level++)
            canvas->curves[c][level] = level;
    canvas->has_curves = true;
}

static void follow_with(struct canvas *canvas, size_t channel, const uint8_t curve[LEVELS])
{
    start_curves(canvas);
    for (size_t level = 0; level < LEVELS; level++)
        canvas->curves[channel][level] = curve[canvas->curves[channel][level]];
}

static int map_all(struct canvas *canvas, int (*map)(int level, double base, double amount),
                   double base, double amount)
{
    uint8_t curve[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        curve[level] = map(level, base, amount);
    for (size_t c = 0; c < canvas->shape.channels; c++)
        follow_with(canvas, c, curve);
    return 0;
}

static int blended(int level, double base, double factor)
{
    return level_blend((float)base, (float)level, (float)factor);
}

static int solarized(int level, double threshold, double unused)
{
    (void)unused;
    return level < threshold ? level : 255 - level;
}

static int lifted(int level, double threshold, double levels)
{
    return level < threshold ? MIN_OF(level + (int)levels, 255) : level;
}

static int posterized(int level, double unused, double bits)
{
    (void)unused;
    return level & 0xff00 >> (int)bits;
}

static int brighten(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    return map_all(canvas, blended, 0, edit->colour.amount);
}

static int spread(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    double mean = canvas_mean_grey(canvas, edit->colour.as_tensor);
    return map_all(canvas, blended, edit->colour.as_tensor ? mean : (int)(mean + 0.5),
                   edit->colour.amount);
}

static int solarize(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    return map_all(canvas, solarized, edit->colour.amount, 0);
}

static int lift(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    return map_all(canvas, lifted, LEVELS / 2., edit->colour.amount);
}

static int posterize(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    return map_all(canvas, posterized, 0, edit->colour.amount);
}

/* ---- Curves that depend on the image ---- */

struct histogram {
    uint32_t counts[LEVELS];
    int lowest, highest;
};

/* Of a plane as its curve will leave it. Neighbours are often equal, so they are counted apart. */
static void count_levels(struct canvas *canvas, size_t channel, struct histogram *out)
{
    uint32_t apart[4][LEVELS] = {0};
    const uint8_t *plane = canvas_plane(canvas, channel);
    size_t i = 0, count = canvas_pixels(canvas);
    for (; i + 4 <= count; i += 4) {
        apart[0][plane[i]]++;
        apart[1][plane[i + 1]]++;
        apart[2][plane[i + 2]]++;
        apart[3][plane[i + 3]]++;
    }
    for (; i < count; i++)
        apart[0][plane[i]]++;

    start_curves(canvas);
    *out = (struct histogram){.highest = LEVELS - 1};
    for (size_t level = 0; level < LEVELS; level++)
        out->counts[canvas->curves[channel][level]] +=
            apart[0][level] + apart[1][level] + apart[2][level] + apart[3][level];
    while (!out->counts[out->lowest])
        out->lowest++;
    while (!out->counts[out->highest])
        out->highest--;
}

static int equalize(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)edit, (void)err;
    for (size_t c = 0; c < canvas->shape.channels; c++) {
        struct histogram levels;
        count_levels(canvas, c, &levels);
        size_t step = (canvas_pixels(canvas) - levels.counts[levels.highest]) / 255;
        if (!step)
            continue;
        uint8_t curve[LEVELS];
        for (size_t level = 0, below = step / 2; level < LEVELS; below += levels.counts[level++])
            curve[level] = MIN_OF(below / step, 255);
        follow_with(canvas, c, curve);
    }
    return 0;
}

static int autocontrast(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)edit, (void)err;
    for (size_t c = 0; c < canvas->shape.channels; c++) {
        struct histogram levels;
        count_levels(canvas, c, &levels);
        if (levels.lowest == levels.highest)
            continue;
        uint8_t curve[LEVELS];
        double scale = 255.0 / (levels.highest - levels.lowest), offset = -levels.lowest * scale;
        for (int level = 0; level < LEVELS; level++)
            curve[level] = level_of((float)(int)(level * scale + offset));
        follow_with(canvas, c, curve);
    }
    return 0;
}

void edit_brightness(struct edit_list *list, double factor)
{
    edit_add_colour(list, brighten, factor, false);
}

void edit_contrast(struct edit_list *list, double factor, bool as_tensor)
{
    edit_add_colour(list, spread, factor, as_tensor);
}

void edit_solarize(struct edit_list *list, double threshold)
{
    edit_add_colour(list, solarize, threshold, false);
}

void edit_lift_shadows(struct edit_list *list, int levels)
{
    edit_add_colour(list, lift, levels, false);
}

void edit_posterize(struct edit_list *list, int bits)
{
    edit_add_colour(list, posterize, MIN_OF(MAX_OF(bits, 0), 8), false);
}

void edit_equalize(struct edit_list *list)
{
    edit_add_colour(list, equalize, 0, false);
}

void edit_autocontrast(struct edit_list *list)
{
    edit_add_colour(list, autocontrast, 0, false);
}
