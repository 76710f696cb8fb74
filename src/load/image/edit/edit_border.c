/* Padding that repeats the image, as numpy.pad does. */
#include "load/image/edit/canvas.h"

#include <string.h>

/* Which of `length` inputs stands at `at`, which may lie any distance outside them. */
static size_t source_of(int64_t at, int64_t length, enum hpcload_padding_mode mode)
{
    if (mode == HPCLOAD_PAD_EDGE || length == 1)
        return MIN_OF(MAX_OF(at, 0), length - 1);
    bool repeats_edge = mode == HPCLOAD_PAD_SYMMETRIC;
    int64_t period = repeats_edge ? 2 * length : 2 * length - 2;
    at = (at % period + period) % period;
    return at < length ? at : period - at - repeats_edge;
}

static int apply(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape from = canvas->shape, to = edit->result;
    size_t bytes = dtype_bytes(canvas->type), left = edit->border.left;
    size_t margins = to.width - from.width;
    size_t *sources = canvas_scratch(canvas, margins * sizeof *sources, err);
    const uint8_t *planes;
    if (!sources || canvas_turn(canvas, to, &planes, err))
        return err->code;
    for (size_t i = 0; i < margins; i++)
        sources[i] = source_of((int64_t)(i < left ? i : i + from.width) - (int64_t)left, from.width,
                               edit->border.mode);

    uint8_t *out = canvas->data;
    for (size_t c = 0; c < to.channels; c++) {
        for (int64_t y = 0; y < to.height; y++, out += to.width * bytes) {
            size_t row = source_of(y - edit->border.top, from.height, edit->border.mode);
            const uint8_t *in = planes + (c * from.height + row) * from.width * bytes;
            memcpy(out + left * bytes, in, from.width * bytes);
            for (size_t i = 0; i < margins; i++)
                for (size_t b = 0; b < bytes; b++)
                    out[(i < left ? i : i + from.width) * bytes + b] = in[sources[i] * bytes + b];
        }
    }
    return 0;
}

void edit_border(struct edit_list *list, const uint32_t sides[4], enum hpcload_padding_mode mode)
{
    if (!(sides[0] | sides[1] | sides[2] | sides[3]))
        return;
    list->shape.width += sides[0] + sides[2];
    list->shape.height += sides[1] + sides[3];
    struct edit *edit = edit_add(list, apply);
    edit->border.left = sides[0];
    edit->border.top = sides[1];
    edit->border.mode = mode;
}
