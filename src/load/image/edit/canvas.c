#include "load/image/edit/canvas.h"

#include "load/image/edit/vector_loop.h"

#include <string.h>

void canvas_free(struct canvas *canvas)
{
    buf_free(&canvas->front);
    buf_free(&canvas->back);
    buf_free(&canvas->scratch);
    resampler_free(&canvas->resampler);
}

void canvas_settle(struct canvas *canvas)
{
    for (size_t c = 0; canvas->has_curves && c < canvas->shape.channels; c++) {
        const uint8_t *restrict curve = canvas->curves[c];
        uint8_t *restrict plane = canvas_plane(canvas, c);
#pragma GCC unroll 8
        for (size_t i = 0, count = canvas_pixels(canvas); i < count; i++)
            plane[i] = curve[plane[i]];
    }
    canvas->has_curves = false;
}

int canvas_turn(struct canvas *canvas, struct image_shape shape, const uint8_t **old,
                struct error *err)
{
    canvas_settle(canvas);
    uint64_t values = (uint64_t)shape.width * shape.height * shape.channels;
    if (pixels_reserve(&canvas->back, values * dtype_bytes(canvas->type), err))
        return err->code;

    struct buf front = canvas->back;
    canvas->back = canvas->front;
    canvas->front = front;
    *old = canvas->data;
    canvas->data = front.data;
    canvas->shape = shape;
    return 0;
}

void *canvas_scratch(struct canvas *canvas, uint64_t bytes, struct error *err)
{
    return pixels_reserve(&canvas->scratch, bytes, err) ? NULL : canvas->scratch.data;
}

VECTOR_LOOP(merge, (const uint8_t *restrict planes, size_t pixels, uint8_t *restrict rgb),
            (planes, pixels, rgb))
{
    for (size_t i = 0; i < pixels; i++) {
        rgb[3 * i] = planes[i];
        rgb[3 * i + 1] = planes[pixels + i];
        rgb[3 * i + 2] = planes[2 * pixels + i];
    }
}

void canvas_merge_rgb(const uint8_t *planes, size_t pixels, uint8_t *rgb)
{
    merge(planes, pixels, rgb);
}

static int start(struct canvas *canvas, const struct edit_list *list, enum hpcload_dtype type,
                 struct error *err)
{
    const uint8_t *old;
    canvas->type = type;
    canvas->is_array = list->subject != EDIT_IMAGE;
    canvas->has_curves = false;
    return canvas_turn(canvas, edit_at(list, 0)->result, &old, err);
}

/* Goes on from the first edit's result. */
static int finish(struct canvas *canvas, const struct edit_list *list, enum hpcload_layout layout,
                  void *out, struct error *err)
{
    for (size_t i = 1; i < list->count; i++)
        if (edit_at(list, i)->apply(canvas, edit_at(list, i), err))
            return err->code;
    canvas_settle(canvas);

    size_t pixels = canvas_pixels(canvas), channels = canvas->shape.channels;
    size_t bytes = dtype_bytes(canvas->type);
    if (layout == HPCLOAD_NCHW || channels == 1) {
        memcpy(out, canvas->data, pixels * channels * bytes);
    } else if (bytes == 1 && channels == 3) {
        canvas_merge_rgb(canvas->data, pixels, out);
    } else {
        const struct tensor_view view = {canvas->type, 2, {pixels, channels}, {1, pixels}};
        tensor_copy(&view, canvas->data, out);
    }
    return 0;
}

int canvas_prepare(struct canvas *canvas, const struct edit_list *list, bool grey16,
                   struct region *needed, struct error *err)
{
    canvas->resampler.unrounded = grey16;
    return resampler_prepare(&canvas->resampler, &edit_at(list, 0)->window, needed, err);
}

int canvas_paint(struct canvas *canvas, const struct edit_list *list, const struct pixels *in,
                 enum hpcload_layout layout, void *out, struct error *err)
{
    struct image_shape first = edit_at(list, 0)->result;
    struct image_spec spec = {.width = first.width, first.height, first.channels};
    if (canvas->resampler.unrounded)
        return resampler_run_grey16(&canvas->resampler, in, &spec, out, err);
    if (list->count == 1) {
        spec.layout = layout;
        return resampler_run(&canvas->resampler, in, &spec, out, err);
    }
    if (start(canvas, list, HPCLOAD_UINT8, err) ||
        resampler_run(&canvas->resampler, in, &spec, canvas->data, err))
        return err->code;
    return finish(canvas, list, layout, out, err);
}

int canvas_paint_array(struct canvas *canvas, const struct edit_list *list, const struct raster *in,
                       enum hpcload_layout layout, void *out, struct error *err)
{
    const struct edit *first = edit_at(list, 0);
    if (list->count == 1 && (layout == HPCLOAD_NCHW || !edit_blends(first)))
        return canvas_move_array(canvas, first, in, layout, out, err);
    if (start(canvas, list, in->view.type, err) ||
        canvas_move_array(canvas, first, in, HPCLOAD_NCHW, canvas->data, err))
        return err->code;
    return finish(canvas, list, layout, out, err);
}
