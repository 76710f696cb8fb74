/* Edits that go by each pixel's grey. */
#include "load/image/edit/canvas.h"
#include "load/image/edit/vector_loop.h"

#include <string.h>

#define RUN_PIXELS 2048 /* whose greys stay in the nearest cache */

/* ITU-R 601 luma. Pillow rounds it, and torchvision rounds it down. */
VECTOR_LOOP(find_greys,
            (const uint8_t *red, size_t plane_bytes, size_t count, bool as_tensor,
             uint8_t *restrict greys),
            (red, plane_bytes, count, as_tensor, greys))
{
    const uint8_t *green = red + plane_bytes, *blue = green + plane_bytes;
    if (as_tensor)
        for (size_t i = 0; i < count; i++)
            greys[i] =
                (int)(0.2989F * (float)red[i] + 0.587F * (float)green[i] + 0.114F * (float)blue[i]);
    else
        for (size_t i = 0; i < count; i++)
            greys[i] = (red[i] * 19595 + green[i] * 38470 + blue[i] * 7471 + 0x8000) >> 16;
}

VECTOR_LOOP(add_up, (const uint8_t *levels, size_t count, uint64_t *total), (levels, count, total))
{
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += levels[i];
    *total += sum;
}

VECTOR_LOOP(blend_from,
            (const uint8_t *restrict greys, size_t count, float factor, uint8_t *restrict levels),
            (greys, count, factor, levels))
{
    for (size_t i = 0; i < count; i++)
        levels[i] = level_blend(greys[i], levels[i], factor);
}

double canvas_mean_grey(struct canvas *canvas, bool as_tensor)
{
    canvas_settle(canvas);
    uint64_t total = 0;
    size_t pixels = canvas_pixels(canvas);
    for (size_t at = 0; at < pixels; at += RUN_PIXELS) {
        uint8_t greys[RUN_PIXELS];
        size_t count = MIN_OF(pixels - at, RUN_PIXELS);
        if (canvas->shape.channels == 3)
            find_greys(canvas->data + at, pixels, count, as_tensor, greys);
        add_up(canvas->shape.channels == 3 ? greys : canvas->data + at, count, &total);
    }
    return (double)total / (double)pixels;
}

static int saturate(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    canvas_settle(canvas);
    size_t pixels = canvas_pixels(canvas);
    for (size_t at = 0; at < pixels; at += RUN_PIXELS) {
        uint8_t greys[RUN_PIXELS];
        size_t count = MIN_OF(pixels - at, RUN_PIXELS);
        find_greys(canvas->data + at, pixels, count, edit->colour.as_tensor, greys);
        for (size_t c = 0; c < 3; c++)
            blend_from(greys, count, (float)edit->colour.amount, canvas_plane(canvas, c) + at);
    }
    return 0;
}

static int make_grey(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    size_t pixels = canvas_pixels(canvas), channels = canvas->shape.channels;
    const uint8_t *planes;
    if (canvas_turn(canvas, edit->result, &planes, err))
        return err->code;
    if (channels == 3)
        find_greys(planes, pixels, pixels, edit->colour.as_tensor, canvas->data);
    else
        memcpy(canvas->data, planes, pixels);
    for (size_t c = 1; c < canvas->shape.channels; c++)
        memcpy(canvas_plane(canvas, c), canvas->data, pixels);
    return 0;
}

void edit_saturation(struct edit_list *list, double factor, bool as_tensor)
{
    if (list->shape.channels == 3)
        edit_add_colour(list, saturate, factor, as_tensor);
}

void edit_grey(struct edit_list *list, uint32_t channels, bool as_tensor)
{
    if (list->subject != EDIT_IMAGE || (channels == 1 && list->shape.channels == 1))
        return;
    list->shape.channels = channels;
    edit_add_colour(list, make_grey, 0, as_tensor);
}
