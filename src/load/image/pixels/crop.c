#include "load/image/pixels/crop.h"

#include "base/buf.h"
#include "load/image/pixels/dice.h"

#include <math.h>

enum {
    RANDOM_ATTEMPTS = 10
};

double round_half_even(double value)
{
    double rounded = floor(value + 0.5);
    return rounded - value == 0.5 && fmod(rounded, 2) != 0 ? rounded - 1 : rounded;
}

static struct crop_axis stretch(uint32_t start, uint32_t length, uint32_t output)
{
    return (struct crop_axis){.start = start, .length = length, .resized = output, .keep = output};
}

/* The largest central box whose shape is allowed. */
static struct crop fallback_crop(const struct image_spec *spec, uint32_t width, uint32_t height)
{
    uint32_t w = width, h = height;
    double ratio = (double)width / height;
    if (ratio < spec->ratio_min)
        h = fmax(1, round_half_even(width / spec->ratio_min));
    else if (ratio > spec->ratio_max)
        w = fmax(1, round_half_even(height * spec->ratio_max));
    return (struct crop){stretch((width - w) / 2, w, spec->width),
                         stretch((height - h) / 2, h, spec->height)};
}

struct crop crop_draw(const struct image_spec *spec, uint32_t width, uint32_t height,
                      uint64_t *dice)
{
    for (int attempt = 0; attempt < RANDOM_ATTEMPTS; attempt++) {
        double area = dice_between(dice, spec->scale_min, spec->scale_max) * width * height;
        double ratio = exp(dice_between(dice, log(spec->ratio_min), log(spec->ratio_max)));
        double w = round_half_even(sqrt(area * ratio));
        double h = round_half_even(sqrt(area / ratio));
        if (w >= 1 && w <= width && h >= 1 && h <= height) {
            uint32_t top = dice_next(dice) % (height - (uint32_t)h + 1);
            uint32_t left = dice_next(dice) % (width - (uint32_t)w + 1);
            return (struct crop){stretch(left, w, spec->width), stretch(top, h, spec->height)};
        }
    }
    return fallback_crop(spec, width, height);
}

static struct crop_axis centre(uint32_t length, uint64_t resized, uint32_t output)
{
    struct crop_axis axis = {.length = length, .resized = resized, .keep = MIN_OF(resized, output)};
    if (resized >= output)
        axis.skip = round_half_even((double)(resized - output) / 2);
    else
        axis.place = (output - resized) / 2;
    return axis;
}

static struct crop centre_crop(const struct image_spec *spec, uint32_t width, uint32_t height)
{
    uint32_t shorter = MIN_OF(width, height);
    uint64_t target = spec->resize ? spec->resize : shorter;
    return (struct crop){centre(width, target * width / shorter, spec->width),
                         centre(height, target * height / shorter, spec->height)};
}

struct crop crop_plan(const struct image_spec *spec, uint32_t width, uint32_t height, uint64_t key)
{
    uint64_t dice = dice_next(&key);
    /* Drawn even when unused, so that flipping moves no crop. */
    bool mirrored = dice_between(&dice, 0, 1) >= 1 - spec->flip_chance;

    struct crop crop;
    if (spec->transform == HPCLOAD_RANDOM_RESIZED_CROP)
        crop = crop_draw(spec, width, height, &dice);
    else if (spec->transform == HPCLOAD_CENTER_CROP)
        crop = centre_crop(spec, width, height);
    else
        crop = (struct crop){stretch(0, width, spec->width), stretch(0, height, spec->height)};

    if (mirrored) {
        crop.x.mirrored = true;
        crop.x.place = spec->width - crop.x.place - crop.x.keep;
    }
    return crop;
}

/* Moves a cut from a side of `from` pixels to one of `to`, with its ends at the nearest edges. */
static void rescale(struct crop_axis *axis, uint64_t from, uint64_t to)
{
    uint32_t start = (axis->start * to + from / 2) / from;
    uint32_t end = ((axis->start + axis->length) * to + from / 2) / from;
    axis->start = MIN_OF(start, to - 1);
    axis->length = MAX_OF(end - axis->start, 1);
}

struct crop crop_plan_shared(const struct image_spec *spec, uint32_t width, uint32_t height,
                             struct image_draw *draw)
{
    if (spec->transform != HPCLOAD_RANDOM_RESIZED_CROP)
        return crop_plan(spec, width, height, draw->key);
    if (!draw->width) {
        draw->width = width;
        draw->height = height;
    }
    struct crop crop = crop_plan(spec, draw->width, draw->height, draw->key);
    rescale(&crop.x, draw->width, width);
    rescale(&crop.y, draw->height, height);
    return crop;
}

void crop_rescale(struct crop *crop, const struct image_info *image, uint32_t width,
                  uint32_t height)
{
    rescale(&crop->x, image->width, width);
    rescale(&crop->y, image->height, height);
}

struct crop_picker crop_picker(const struct crop_axis *axis,
                               enum hpcload_interpolation interpolation, bool is_16_bit)
{
    double scale = (double)axis->length / (double)axis->resized;
    /* So far into a sliver that was blown up, the sum would take long, and Pillow gigabytes. */
    struct crop_picker picker = {axis,
                                 interpolation == HPCLOAD_NEAREST_FLOOR,
                                 is_16_bit || axis->skip > IMAGE_MAX_SIDE,
                                 scale,
                                 scale * 0.5,
                                 axis->skip};
    for (uint64_t i = 0; !picker.multiplies && i < axis->skip; i++)
        picker.sum += scale;
    return picker;
}
