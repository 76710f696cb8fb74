/* Crops, resizes, flips and constant padding, merged into as few windows as give the same bytes. */
#include "load/image/edit/canvas.h"

#include <string.h>

static bool resizes(const struct crop *window)
{
    return window->x.resized != window->x.length || window->y.resized != window->y.length;
}

static bool pads(const struct edit *edit)
{
    return edit->window.x.keep < edit->result.width || edit->window.y.keep < edit->result.height;
}

static int resample(struct canvas *canvas, const struct edit *edit, const uint8_t *planes,
                    struct image_shape from, struct error *err)
{
    struct region needed;
    struct pixels in;
    if (resampler_prepare(&canvas->resampler, &edit->window, &needed, err) ||
        pixels_init(&in, &canvas->scratch, from.width, from.height, from.channels, err))
        return err->code;
    if (from.channels == 3)
        canvas_merge_rgb(planes, (size_t)from.width * from.height, in.data);
    else
        memcpy(in.data, planes, (size_t)from.width * from.height);

    const struct image_spec spec = {
        .width = edit->result.width, edit->result.height, from.channels};
    in = pixels_part(&in, &needed);
    return resampler_run(&canvas->resampler, &in, &spec, canvas->data, err);
}

bool edit_blends(const struct edit *window)
{
    enum hpcload_interpolation filter = window->window.interpolation;
    return resizes(&window->window) && filter != HPCLOAD_NEAREST && filter != HPCLOAD_NEAREST_FLOOR;
}

int canvas_move_array(struct canvas *canvas, const struct edit *window, const struct raster *in,
                      enum hpcload_layout layout, void *out, struct error *err)
{
    const struct image_spec spec = {.layout = layout, window->result.width, window->result.height};
    if (!edit_blends(window))
        return nearest_run(in, &window->window, &spec, &canvas->scratch, out, err);

    struct region needed;
    canvas->resampler.unrounded = true;
    if (resampler_prepare(&canvas->resampler, &window->window, &needed, err))
        return err->code;
    const uint64_t *strides = in->view.strides;
    const float *corner =
        (const float *)(const void *)in->file + needed.top * strides[1] + needed.left;
    for (size_t c = 0; c < window->result.channels; c++)
        if (resampler_run_floats(&canvas->resampler, corner + c * strides[0], strides[1], &spec,
                                 (float *)out + c * spec.width * spec.height, err))
            return err->code;
    return 0;
}

static int apply(struct canvas *canvas, const struct edit *edit, struct error *err)
{
    struct image_shape from = canvas->shape;
    const uint8_t *planes;
    if (canvas_turn(canvas, edit->result, &planes, err))
        return err->code;
    if (!canvas->is_array && (resizes(&edit->window) || pads(edit)))
        return resample(canvas, edit, planes, from, err);

    const struct raster in = {
        .file = planes,
        .view = {canvas->type,
                 3,
                 {from.channels, from.height, from.width},
                 {(uint64_t)from.width * from.height, from.width, 1}},
        .y_dim = 1,
    };
    return canvas_move_array(canvas, edit, &in, HPCLOAD_NCHW, canvas->data, err);
}

static struct crop_axis whole(uint32_t length)
{
    return (struct crop_axis){.length = length, .resized = length, .keep = length};
}

static struct edit *add_window(struct edit_list *list)
{
    struct edit *edit = edit_add(list, apply);
    edit->window = (struct crop){whole(list->shape.width), whole(list->shape.height)};
    return edit;
}

/* The window that the list ends with, which may be a new one. */
static struct edit *last_window(struct edit_list *list)
{
    struct edit *last = list->count ? edit_at(list, list->count - 1) : NULL;
    return last && last->apply == apply ? last : add_window(list);
}

static void set_size(struct edit_list *list, struct edit *edit, uint32_t width, uint32_t height)
{
    list->shape.width = width;
    list->shape.height = height;
    edit->result = list->shape;
}

void edit_list_start(struct edit_list *list, struct image_shape image, enum edit_subject subject)
{
    buf_clear(&list->memory);
    list->count = list->erasures.count = 0;
    list->shape = image;
    list->subject = subject;
    add_window(list);
}

void edit_list_set_window(struct edit_list *list, const struct crop *window, uint32_t width,
                          uint32_t height)
{
    struct edit *edit = last_window(list);
    edit->window = *window;
    set_size(list, edit, width, height);
}

static bool overlaps(const struct crop_axis *axis, int64_t first, uint32_t count)
{
    return first < (int64_t)axis->place + axis->keep && first + count > axis->place;
}

/* Keeps `count` outputs from `first` on. */
static void narrow(struct crop_axis *axis, int64_t first, uint32_t count)
{
    int64_t end = (int64_t)axis->place + axis->keep;
    int64_t low = MAX_OF(first, axis->place), high = MIN_OF(first + count, end);
    axis->skip += axis->mirrored ? end - high : low - axis->place;
    axis->keep = high - low;
    axis->place = low - first;
}

static bool has_fill(const struct crop *window, struct edit_fill fill)
{
    return window->fill[0] == fill.values[0] && window->fill[1] == fill.values[1] &&
           window->fill[2] == fill.values[2];
}

void edit_crop(struct edit_list *list, int64_t left, int64_t top, uint32_t width, uint32_t height,
               struct edit_fill fill)
{
    if (!left && !top && width == list->shape.width && height == list->shape.height)
        return;
    bool grows = left < 0 || top < 0 || left + width > list->shape.width ||
                 top + height > list->shape.height;
    struct edit *edit = last_window(list);
    if (!overlaps(&edit->window.x, left, width) || !overlaps(&edit->window.y, top, height) ||
        (grows && pads(edit) && !has_fill(&edit->window, fill)))
        edit = add_window(list);

    if (grows)
        memcpy(edit->window.fill, fill.values, sizeof fill.values);
    narrow(&edit->window.x, left, width);
    narrow(&edit->window.y, top, height);
    set_size(list, edit, width, height);
}

static void stretch(struct crop_axis *axis, uint32_t size)
{
    *axis = (struct crop_axis){axis->start + axis->skip, axis->keep, .resized = size, .keep = size};
}

void edit_resize(struct edit_list *list, uint32_t width, uint32_t height,
                 enum hpcload_interpolation interpolation)
{
    if (width == list->shape.width && height == list->shape.height)
        return;
    /* The filter rounds, so it gives a mirror image other bytes. */
    struct edit *edit = last_window(list);
    if (resizes(&edit->window) || pads(edit) || edit->window.x.mirrored || edit->window.y.mirrored)
        edit = add_window(list);

    stretch(&edit->window.x, width);
    stretch(&edit->window.y, height);
    edit->window.interpolation = interpolation;
    set_size(list, edit, width, height);
}

void edit_flip(struct edit_list *list, bool vertical)
{
    struct edit *edit = last_window(list);
    struct crop_axis *axis = vertical ? &edit->window.y : &edit->window.x;
    axis->mirrored = !axis->mirrored;
    axis->place = (vertical ? list->shape.height : list->shape.width) - axis->place - axis->keep;
}
