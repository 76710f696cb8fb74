/* An image file's bytes in, a transformed uint8 image out, with the pixels that Pillow and
 * torchvision give. No I/O and no shared state. Errors say what is wrong with the bytes: the
 * caller adds the sample's name with error_prefix. */
#pragma once

#include "load/image/codec/codec.h"
#include "load/image/edit/canvas.h"
#include "load/image/ops/recipe.h"
#include "load/tensor/tensor.h"

/* Scratch memory and codec state, reused from image to image. Each thread zero-initialises one. */
struct image_decoder {
    void *readers[CODEC_MAX_ROWS + 1]; /* made at first use */
    size_t row;                        /* of the open image's codec */
    /* If this is set, it gets what the codecs do not read, in a row after theirs. */
    hpcload_read_image_fn *read_image;
    void *read_image_context;
    bool upright;             /* it also gets what is stored turned, and is asked to undo that */
    struct recipe_draw drawn; /* for the last image; clear its `leads` for each sample */
    struct canvas canvas;

    /* The last image that was kept, and how it was read. */
    struct pixels kept;
    struct image_info kept_info;
    uint32_t kept_channels; /* 0 for 16-bit grey */
};

void image_decoder_free(struct image_decoder *decoder);

/* Reads the header alone. Fails as image_decode does. */
int image_probe(struct image_decoder *decoder, const void *data, size_t bytes, uint64_t max_pixels,
                struct image_info *out, struct error *err);

/* What the spec's edits are drawn for. */
struct image_subject {
    enum edit_subject kind;
    struct image_shape stored;
    struct image_shape scene; /* that it is a map of, and is stretched to; else `stored` again */
};

/* Draws decoder->drawn.edits. A result of another shape than the spec's is ERR_REFUSED. */
int image_plan(struct image_decoder *decoder, const struct image_spec *spec,
               const struct image_subject *subject, struct image_draw *draw, struct error *err);

/* Sets the `result` of a spec with a recipe. One that changes from draw to draw is ERR_USAGE. */
int image_find_result(struct image_decoder *decoder, struct image_spec *spec,
                      const struct image_subject *subject, struct error *err);

/* Writes the bytes of the spec's `result` to `out`, but for the erasures in decoder->drawn, and
 * says what the image was. The same bytes,
 * settled spec and draw give the same pixels on every thread and CPU. Fails with ERR_DAMAGED (cut
 * or corrupt), ERR_UNSUPPORTED (another format), ERR_REFUSED (too many pixels, or the wrong size
 * without a transform) or ERR_NOMEM; the decoder stays usable, and `out` may be partly written. */
int image_decode(struct image_decoder *decoder, const void *data, size_t bytes,
                 const struct image_spec *spec, struct image_draw *draw, void *out,
                 struct image_info *info, struct error *err);

/* Decodes a whole image into the numbers that it stores, such as a palette's indices: [H, W] of
 * uint8 or uint16, at `*numbers` until the decoder's next use. Colour is ERR_UNSUPPORTED, unless
 * each pixel has one number three times. Otherwise it fails as image_decode does. */
int image_decode_stored(struct image_decoder *decoder, const void *data, size_t bytes,
                        uint64_t max_pixels, const uint8_t **numbers, struct tensor_view *view,
                        struct error *err);
