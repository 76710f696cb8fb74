#include "load/image/codec/foreign.h"

#include "load/tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

#define PALETTE_BYTES (256 * 3)

struct foreign_reader {
    struct hpcload_image_request request; /* first, so that it leads back here */
    hpcload_read_image_fn *read_image;
    void *context;
    uint64_t max_pixels;
    bool upright;

    struct error refusal;   /* of the pixels that were given */
    struct image_info info; /* of width 0 until there are any */
    struct pixels stored;   /* 16 bits are two channels, with the high byte first */
    uint8_t palette[PALETTE_BYTES];
    struct buf stored_memory, expanded_memory;
};

static void *new_reader(void)
{
    return calloc(1, sizeof(struct foreign_reader));
}

static void free_reader(void *state)
{
    struct foreign_reader *reader = state;
    buf_free(&reader->stored_memory);
    buf_free(&reader->expanded_memory);
    free(reader);
}

void foreign_prepare(void *state, hpcload_read_image_fn *read_image, void *context,
                     uint64_t max_pixels, bool upright)
{
    struct foreign_reader *reader = state;
    reader->read_image = read_image;
    reader->context = context;
    reader->max_pixels = max_pixels;
    reader->upright = upright;
}

static int copy_pixels(struct foreign_reader *reader, const struct hpcload_pixels *given,
                       struct error *err)
{
    if (given->size < sizeof *given)
        return error_set(err, ERR_USAGE, "set `size` to sizeof(struct hpcload_pixels)");
    bool wide = given->dtype == HPCLOAD_UINT16;
    bool known = wide || given->dtype == HPCLOAD_UINT8 || !given->dtype;
    bool fits = given->channels == 1 ? !(wide && given->palette)
                                     : given->channels == 3 && !wide && !given->palette;
    if (!given->data || given->width < 1 || given->height < 1 || !known || !fits)
        return error_set(
            err, ERR_USAGE,
            "`read_image` must give RGB, a palette's indices, or grey of 8 or 16 bits");
    if (pixels_init(&reader->stored, &reader->stored_memory, given->width, given->height,
                    wide ? 2 : given->channels, err))
        return err->code;

    size_t bytes = reader->stored.stride_bytes * given->height;
    uint8_t *to = reader->stored.data;
    const uint8_t *from = given->data;
    if (wide && !HOST_IS_BIG_ENDIAN)
        for (size_t i = 0; i < bytes; i++)
            to[i] = from[i ^ 1];
    else
        memcpy(to, from, bytes);
    if (given->palette)
        memcpy(reader->palette, given->palette, PALETTE_BYTES);
    reader->info = (struct image_info){
        .width = given->width,
        .height = given->height,
        .channels = given->channels,
        .depth = wide ? 16 : 8,
        .palette = given->palette != NULL,
        .lossless = true,
    };
    return 0;
}

int foreign_take_pixels(struct hpcload_image_request *request, const struct hpcload_pixels *given,
                        struct error *err)
{
    struct foreign_reader *reader = (struct foreign_reader *)request;
    int rc = copy_pixels(reader, given, err);
    if (rc)
        reader->refusal = *err;
    return rc;
}

/* It leaves `err` as it is for a format that the caller does not read either. */
static int open_image(void *state, const uint8_t *data, size_t bytes, struct image_info *info,
                      struct error *err)
{
    struct foreign_reader *reader = state;
    char why[256] = "";
    reader->request = (struct hpcload_image_request){data, bytes,      reader->max_pixels,
                                                     why,  sizeof why, reader->upright};
    reader->info.width = 0;
    reader->refusal.code = 0;

    int status = reader->read_image(reader->context, &reader->request);
    if (reader->refusal.code) {
        *err = reader->refusal;
        return err->code;
    }
    if (status == HPCLOAD_ERROR_UNSUPPORTED)
        return *why ? error_hint(err, "%.*s", (int)sizeof why, why) : err->code;
    if (status == HPCLOAD_ERROR_MEMORY)
        return error_set(err, ERR_NOMEM, "cannot decode the image");
    if (status)
        return error_set(err, ERR_DAMAGED, "%.*s", (int)sizeof why,
                         *why ? why : "the callback refused it");
    if (!reader->info.width) /* not the sample's fault, so nothing may be put in its place */
        return error_set(err, ERR_CONFLICT, "`read_image` ended without giving any pixels");
    *info = reader->info;
    return 0;
}

static int read_image(void *state, const struct region *region, bool as_stored, struct pixels *out,
                      struct error *err)
{
    struct foreign_reader *reader = state;
    const struct pixels *stored = &reader->stored;
    uint32_t step = stored->channels;
    bool looks_up = reader->info.palette && !as_stored;
    uint32_t channels = looks_up ? 3 : as_stored ? step : reader->info.channels;

    /* Always a copy, since the caller may change it in place. */
    if (pixels_init(out, &reader->expanded_memory, region->width, region->height, channels, err))
        return err->code;
    for (size_t y = 0; y < region->height; y++) {
        const uint8_t *from = pixels_row(stored, region->top + y) + (size_t)region->left * step;
        uint8_t *to = pixels_row(out, y);
        if (channels == step)
            memcpy(to, from, out->stride_bytes);
        else if (looks_up)
            for (size_t x = 0; x < region->width; x++)
                memcpy(to + 3 * x, reader->palette + (size_t)3 * from[x], 3);
        else
            for (size_t x = 0; x < region->width; x++)
                to[x] = from[2 * x];
    }
    return 0;
}

const struct image_codec foreign_codec = {
    .new_reader = new_reader,
    .free_reader = free_reader,
    .open = open_image,
    .read = read_image,
};
