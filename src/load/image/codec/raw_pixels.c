/* Images that need no decoding: .npy files of uint8, which is also how the rows of arrays come. */
#include "load/image/codec/codec.h"

#include "load/tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

struct raw_reader {
    const uint8_t *first;
    size_t y_step, x_step, channel_step;
    uint32_t channels;
    struct buf memory;
};

static void *new_reader(void)
{
    return calloc(1, sizeof(struct raw_reader));
}

static void free_reader(void *reader)
{
    buf_free(&((struct raw_reader *)reader)->memory);
    free(reader);
}

static bool counts_channels(uint64_t length)
{
    return length == 1 || length == 3 || length == 4;
}

static int open_array(void *reader, const uint8_t *data, size_t bytes, struct image_info *info,
                      struct error *err)
{
    struct tensor_view view;
    if (npy_parse(data, bytes, bytes, &view, err))
        return err->code;
    if (view.dims == 2)
        view.shape[view.dims++] = 1;
    int channel = counts_channels(view.shape[2]) ? 2 : 0, y = !channel;
    if (view.type != HPCLOAD_UINT8 || view.dims != 3 || !counts_channels(view.shape[channel]) ||
        !tensor_bytes(&view))
        return error_set(err, ERR_UNSUPPORTED,
                         "an array is an image if it is uint8 [H, W], [H, W, C] or [C, H, W], with "
                         "1, 3 or 4 channels");

    /* A fourth channel is alpha, which is ignored as in any image. */
    struct raw_reader *self = reader;
    self->first = data + view.offset_bytes;
    self->y_step = view.strides[y];
    self->x_step = view.strides[y + 1];
    self->channel_step = view.strides[channel];
    self->channels = MIN_OF(view.shape[channel], 3);
    *info = (struct image_info){.width = MIN_OF(view.shape[y + 1], UINT32_MAX),
                                .height = MIN_OF(view.shape[y], UINT32_MAX),
                                .channels = self->channels,
                                .depth = 8};
    return 0;
}

static int read_array(void *reader, const struct region *region, bool as_stored, struct pixels *out,
                      struct error *err)
{
    (void)as_stored;
    struct raw_reader *self = reader;
    const size_t channels = self->channels, x_step = self->x_step, step = self->channel_step;
    if (pixels_init(out, &self->memory, region->width, region->height, channels, err))
        return err->code;

    bool interleaved = x_step == channels && (channels == 1 || step == 1);
    for (size_t y = 0; y < region->height; y++) {
        const uint8_t *in = self->first + (region->top + y) * self->y_step + region->left * x_step;
        uint8_t *row = pixels_row(out, y);
        if (interleaved)
            memcpy(row, in, region->width * channels);
        for (size_t c = 0; !interleaved && c < channels; c++)
            for (size_t x = 0; x < region->width; x++)
                row[x * channels + c] = in[x * x_step + c * step];
    }
    return 0;
}

/* It has no suffixes, since a .npy file is a tensor unless its field says otherwise. */
const struct image_codec raw_pixels_codec = {
    .name = "NumPy",
    .magic = "\x93NUMPY",
    .new_reader = new_reader,
    .free_reader = free_reader,
    .open = open_array,
    .read = read_array,
};
