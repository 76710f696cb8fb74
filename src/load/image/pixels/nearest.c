#include "load/image/pixels/nearest.h"

#include "load/image/pixels/pixels.h"

#include <string.h>

/* Gives each kept output its input's offset. */
static void pick_inputs(struct crop_picker picker, size_t step_bytes, size_t *offsets)
{
    const struct crop_axis *axis = picker.axis;
    for (uint32_t i = 0; i < axis->keep; i++)
        offsets[axis->mirrored ? axis->keep - 1 - i : i] =
            ((size_t)axis->start + crop_picker_next(&picker)) * step_bytes;
}

/* Repeats the first `bytes` of `out` up to `total_bytes`. */
static void repeat(uint8_t *out, size_t bytes, size_t total_bytes)
{
    for (; bytes < total_bytes; bytes *= 2)
        memcpy(out + bytes, out, MIN_OF(bytes, total_bytes - bytes));
}

/* Inlined, for constant sizes. */
__attribute__((always_inline)) static inline void pick_row(const uint8_t *in, const size_t *offsets,
                                                           size_t count, uint8_t *out,
                                                           size_t step_bytes, size_t bytes)
{
    for (size_t x = 0; x < count; x++)
        memcpy(out + x * step_bytes, in + offsets[x], bytes);
}

int nearest_run(const struct raster *in, const struct crop *crop, const struct image_spec *spec,
                struct buf *memory, void *out, struct error *err)
{
    const struct tensor_view *view = &in->view;
    if (pixels_reserve(memory, ((uint64_t)crop->x.keep + crop->y.keep) * sizeof(size_t), err))
        return err->code;
    size_t bytes = dtype_bytes(view->type);
    size_t *across = (void *)memory->data, *down = across + crop->x.keep;
    bool is_16_bit = view->type == HPCLOAD_UINT16;
    size_t column_bytes = view->strides[in->y_dim + 1] * bytes;
    pick_inputs(crop_picker(&crop->x, crop->interpolation, is_16_bit), column_bytes, across);
    pick_inputs(crop_picker(&crop->y, crop->interpolation, is_16_bit),
                view->strides[in->y_dim] * bytes, down);

    bool planar = spec->layout == HPCLOAD_NCHW;
    size_t width = spec->width, height = spec->height, channel_dim = in->y_dim == 1 ? 0 : 2;
    size_t channels = view->dims == 3 ? view->shape[channel_dim] : 1;
    size_t plane_bytes = (size_t)width * height * bytes;
    size_t step_bytes = planar ? bytes : channels * bytes;
    bool copies = crop->x.resized == crop->x.length && !crop->x.mirrored && step_bytes == bytes &&
                  column_bytes == bytes;
    if (crop->x.keep < width || crop->y.keep < height) {
        dtype_store(view->type, crop->fill[0], out);
        if (view->swapped)
            tensor_swap_bytes(view->type, out, bytes);
        repeat(out, bytes, channels * plane_bytes);
    }

    for (size_t c = 0; c < channels; c++) {
        const uint8_t *plane =
            in->file + view->offset_bytes + c * view->strides[channel_dim] * bytes;
        for (size_t y = 0; y < crop->y.keep; y++) {
            uint8_t *row = (uint8_t *)out + c * (planar ? plane_bytes : bytes) +
                           ((crop->y.place + y) * width + crop->x.place) * step_bytes;
            if (copies)
                memcpy(row, plane + down[y] + across[0], crop->x.keep * bytes);
            else if (bytes == 1)
                pick_row(plane + down[y], across, crop->x.keep, row, step_bytes, 1);
            else if (bytes == 2)
                pick_row(plane + down[y], across, crop->x.keep, row, step_bytes, 2);
            else if (bytes == 4)
                pick_row(plane + down[y], across, crop->x.keep, row, step_bytes, 4);
            else if (bytes == 8)
                pick_row(plane + down[y], across, crop->x.keep, row, step_bytes, 8);
            else
                pick_row(plane + down[y], across, crop->x.keep, row, step_bytes, bytes);
        }
    }
    if (view->swapped)
        tensor_swap_bytes(view->type, out, channels * plane_bytes);
    return 0;
}
