/* Turns hues. Pillow goes through an HSV image of bytes, where a step of hue is up to six levels,
 * so each rounding on the way there is kept, whether in floats or in doubles. */
#include "load/image/edit/canvas.h"
#include "load/image/edit/vector_loop.h"

#include <math.h>

#define RUN_PIXELS 1024

/* The hue in sixths of a turn is `base` + `plus` - `minus`. */
struct hue_parts {
    float base, plus, minus, saturation, value;
};

static ALWAYS_INLINE struct hue_parts take_apart(float red, float green, float blue)
{
    float most = red > green ? red : green, least = red < green ? red : green;
    most = most > blue ? most : blue;
    least = least < blue ? least : blue;
    float range = most - least, divisor = range > 1 ? range : 1;
    float base = green == most ? 2 : 4, plus = green == most ? red : green;
    float minus = green == most ? blue : red;
    return (struct hue_parts){
        .base = red == most ? 0 : base,
        .plus = (most - (red == most ? blue : plus)) / divisor,
        .minus = (most - (red == most ? green : minus)) / divisor,
        .saturation = range / (most > 1 ? most : 1),
        .value = most,
    };
}

/* One channel, which has the value in `sixth` 5 and 0, then falls, rests at the least and rises.
 * So in each sixth only one channel is on the slope. */
static ALWAYS_INLINE uint8_t channel_at(uint8_t sixth, uint8_t value, uint8_t slope, uint8_t least)
{
    /* Masks, since the compiler would make branches of choices that depend on each other. */
    sixth -= 6 & -(sixth >= 6);
    uint8_t slopes = -((sixth == 1) | (sixth == 4)), rests = -((sixth == 2) | (sixth == 3));
    return (slope & slopes) | (least & rests) | (value & ~(slopes | rests));
}

VECTOR_LOOP(to_hsv,
            (uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue, size_t count,
             int steps),
            (red, green, blue, count, steps))
{
    for (size_t i = 0; i < count; i++) {
        struct hue_parts parts = take_apart(red[i], green[i], blue[i]);
        double turns = (float)((double)parts.base + parts.plus - parts.minus) / 6.0 + 1.0;
        red[i] = (int)((float)(turns - (int)turns) * 255.0) + steps;
        green[i] = (int)(parts.saturation * 255.0);
        blue[i] = (int)parts.value;
    }
}

VECTOR_LOOP(from_hsv,
            (uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue, size_t count),
            (red, green, blue, count))
{
    for (size_t i = 0; i < count; i++) {
        uint16_t sixths = red[i] * 6, sixth = sixths / 255, value = blue[i];
        uint16_t least = (uint16_t)(value * (255 - green[i]) + 127) / 255;
        uint16_t past = sixths - sixth * 255, down = past ^ (255 & (sixth % 2 - 1));
        uint16_t lost = green[i] * down;
        int rounded_up = value * lost + 255 * 255 / 2;
        int slope = value - (int)((float)rounded_up * (1.0F / (255 * 255)));
        red[i] = channel_at(sixth, value, slope, least);
        green[i] = channel_at(sixth + 4, value, slope, least);
        blue[i] = channel_at(sixth + 2, value, slope, least);
    }
}

VECTOR_LOOP(turn_floats,
            (uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue, size_t count,
             float by),
            (red, green, blue, count, by))
{
    for (size_t i = 0; i < count; i++) {
        struct hue_parts parts = take_apart(red[i], green[i], blue[i]);
        float sixths = parts.base + parts.plus - parts.minus + 6 * by + 6;
        int sixth = (int)sixths;
        float past = sixths - (float)sixth, top = parts.value * (255.999F / 255);
        int least = (int)(top * (1 - parts.saturation));
        int slope = (int)(top * (1 - parts.saturation * fabsf((float)(~sixth & 1) - past)));
        sixth %= 6;
        red[i] = channel_at(sixth, (int)top, slope, least);
        green[i] = channel_at(sixth + 4, (int)top, slope, least);
        blue[i] = channel_at(sixth + 2, (int)top, slope, least);
    }
}

static int apply(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    (void)err;
    canvas_settle(canvas);
    size_t pixels = canvas_pixels(canvas);
    for (size_t at = 0; at < pixels; at += RUN_PIXELS) {
        uint8_t *red = canvas->data + at, *green = red + pixels, *blue = green + pixels;
        size_t count = MIN_OF(pixels - at, RUN_PIXELS);
        if (edit->colour.as_tensor) {
            turn_floats(red, green, blue, count, (float)edit->colour.amount);
        } else {
            to_hsv(red, green, blue, count, (int)(edit->colour.amount * 255));
            from_hsv(red, green, blue, count);
        }
    }
    return 0;
}

void edit_hue(struct edit_list *list, double turns, bool as_tensor)
{
    if (list->shape.channels == 3)
        edit_add_colour(list, apply, turns, as_tensor);
}
