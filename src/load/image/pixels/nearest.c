#include "load/image/pixels/nearest.h"

#include "load/image/pixels/pixels.h"

#include <string.h>

/* Gives each kept output its input's offset. Where a centre falls on an edge between two inputs,
 * rounding decides: Pillow multiplies for 16-bit images, and adds up steps for all others. */
static void pick_inputs(const struct crop_axis *axis, bool multiplies, size_t step_bytes,
                        size_t *offsets)
{
    double scale = (double)axis->length / (double)axis->resized;
    double sum = scale * 0.5;
    /* So far into a sliver that was blown up, the sum would take long, and Pillow gigabytes. */
    multiplies |= axis->skip > IMAGE_MAX_SIDE;
    for (uint64_t i = 0; !multiplies && i < axis->skip; i++)
        sum += scale;

    for (uint32_t i = 0; i < axis->keep; i++) {
        double centre = multiplies ? scale * ((double)(axis->skip + i) + 0.5) : sum;
        size_t input = axis->start + MIN_OF((uint32_t)centre, axis->length - 1);
        offsets[axis->mirrored ? axis->keep - 1 - i : i] = input * step_bytes;
        sum += scale;
    }
}

/* Inlined, for constant sizes. */
__attribute__((always_inline)) static inline void pick_row(const uint8_t *in, const size_t *offsets,
                                                           size_t count, uint8_t *out,
                                                           size_t step_bytes, size_t bytes)
{
    for (size_t x = 0; x < count; x++)
        memcpy(out + x * step_bytes, in + offsets[x], bytes);
}

int nearest_run(const struct raster *in, const struct crop *crop, uint32_t width, uint32_t height,
                struct buf *memory, void *out, struct error *err)
{
    const struct tensor_view *view = &in->view;
    if (pixels_reserve(memory, ((uint64_t)crop->x.keep + crop->y.keep) * sizeof(size_t), err))
        return err->code;
    size_t bytes = dtype_bytes(view->type);
    size_t *across = (void *)memory->data, *down = across + crop->x.keep;
    bool multiplies = view->type == HPCLOAD_UINT16;
    pick_inputs(&crop->x, multiplies, view->strides[in->y_dim + 1] * bytes, across);
    pick_inputs(&crop->y, multiplies, view->strides[in->y_dim] * bytes, down);

    bool planar = in->y_dim == 1;
    size_t channel_dim = planar ? 0 : 2;
    size_t channels = view->dims == 3 ? view->shape[channel_dim] : 1;
    size_t plane_bytes = (size_t)width * height * bytes;
    size_t step_bytes = planar ? bytes : channels * bytes;
    if (crop->x.keep < width || crop->y.keep < height)
        memset(out, 0, channels * plane_bytes);

    for (size_t c = 0; c < channels; c++) {
        const uint8_t *plane =
            in->file + view->offset_bytes + c * view->strides[channel_dim] * bytes;
        for (size_t y = 0; y < crop->y.keep; y++) {
            uint8_t *row = (uint8_t *)out + c * (planar ? plane_bytes : bytes) +
                           ((crop->y.place + y) * width + crop->x.place) * step_bytes;
            if (bytes == 1)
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
