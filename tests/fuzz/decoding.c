#include "decoding.h"

#include "../support/support.h"
#include "load/image/codec/orientation.h"
#include "load/image/pixels/nearest.h"
#include "load/tensor/tensor.h"

#include <string.h>

#define MAX_COPY_BYTES (1 << 14)

void fuzz_seed_buf(struct buf file)
{
    fuzz_seed(file.data, file.len);
    buf_free(&file);
}

uint8_t *fuzz_exact_copy(const struct buf *file)
{
    uint8_t *copy = malloc(MAX_OF(file->len, 1));
    fuzz_assert(copy && !file->failed);
    return file->len ? memcpy(copy, file->data, file->len) : copy;
}

static void move_mask(const struct raster *mask, const struct image_spec *spec, uint64_t key)
{
    struct crop crop = crop_plan(spec, mask->view.shape[1], mask->view.shape[0], key);
    void *out = malloc((size_t)spec->width * spec->height * dtype_bytes(mask->view.type));
    struct buf memory = {0};
    struct error err;
    fuzz_assert(out && !nearest_run(mask, &crop, spec, &memory, out, &err));
    buf_free(&memory);
    free(out);
}

bool fuzz_image(const uint8_t *data, size_t bytes, struct image_info *info, struct region *region)
{
    static struct image_decoder kept;
    struct image_decoder *decoder = &kept;
    struct error err;
    (void)orientation_may_turn(data, bytes);
    if (image_probe(decoder, data, bytes, FUZZ_MAX_PIXELS, info, &err))
        return false;

    uint64_t random = bytes;
    struct image_spec spec = {.width = 9, .height = 7, .flip_chance = 0.5};
    spec.transform = HPCLOAD_RANDOM_RESIZED_CROP + random_below(&random, 3);
    spec.layout = random_below(&random, 2);
    spec.channels = random_below(&random, 2) ? 3 : 1;
    spec.resize = random_below(&random, 2) ? 8 : 0;
    spec.keep_grey16 = bytes % 2;
    size_t pixel_bytes = spec.keep_grey16 && image_is_grey16(info) ? 2 : spec.channels;
    uint8_t *out = malloc((size_t)spec.width * spec.height * pixel_bytes);
    fuzz_assert(out && !image_spec_settle(&spec, &err));
    int rc =
        image_decode(decoder, data, bytes, &spec, &(struct image_draw){bytes}, out, info, &err);
    fuzz_assert(!rc || rc == ERR_DAMAGED || rc == ERR_UNSUPPORTED || rc == ERR_REFUSED);
    free(out);

    struct raster mask = {0};
    if (!image_decode_stored(decoder, data, bytes, FUZZ_MAX_PIXELS, &mask.file, &mask.view, &err))
        move_mask(&mask, &spec, bytes);

    region->left = random_below(&random, info->width);
    region->top = random_below(&random, info->height);
    region->width = 1 + random_below(&random, info->width - region->left);
    region->height = 1 + random_below(&random, info->height - region->top);
    return true;
}

bool fuzz_pixels_match(const struct pixels *part, const struct pixels *whole, size_t left,
                       size_t top)
{
    bool same = part->channels == whole->channels;
    for (size_t y = 0; same && y < part->height; y++)
        same = !memcmp(pixels_row(part, y), pixels_row(whole, top + y) + left * whole->channels,
                       (size_t)part->width * part->channels);
    return same;
}

static void check_copy(struct tensor_view view, const uint8_t *data, size_t bytes)
{
    size_t size = tensor_bytes(&view), element_bytes = dtype_bytes(view.type);
    uint8_t *copy = malloc(MAX_OF(size, 1));
    fuzz_assert(copy);
    tensor_copy(&view, data, copy);
    view.swapped = false;
    tensor_copy(&view, data, copy);

    for (size_t i = 0; i < size / element_bytes; i++) {
        uint64_t at = view.offset_bytes, rest = i;
        for (size_t d = view.dims; d--; rest /= view.shape[d])
            at += rest % view.shape[d] * view.strides[d] * element_bytes;
        fuzz_assert(at < bytes && element_bytes <= bytes - at);
        fuzz_assert(!memcmp(copy + i * element_bytes, data + at, element_bytes));
    }
    free(copy);
}

void fuzz_tensor(const uint8_t *data, size_t bytes)
{
    struct tensor_view view;
    struct error err;
    int rc = tensor_parse(data, bytes, &view, &err);
    fuzz_assert(!rc || rc == ERR_DAMAGED || rc == ERR_UNSUPPORTED);
    if (rc || tensor_bytes(&view) > MAX_COPY_BYTES)
        return;
    check_copy(view, data, bytes);
    if (view.dims && view.shape[0])
        check_copy(tensor_row(&view, view.shape[0] - 1), data, bytes);
}
