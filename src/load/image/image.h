/* An image file's bytes in, a transformed uint8 image out, with the pixels that Pillow and
 * torchvision give. No I/O and no shared state. Errors say what is wrong with the bytes: the
 * caller adds the sample's name with error_prefix. */
#pragma once

#include "load/image/codec/codec.h"
#include "load/image/pixels/resample.h"
#include "load/tensor/tensor.h"

/* Scratch memory and codec state, reused from image to image. Each thread zero-initialises one. */
struct image_decoder {
    void *readers[CODEC_MAX_ROWS]; /* made at first use */
    size_t row;                    /* of the open image's codec */
    struct resampler resampler;
};

void image_decoder_free(struct image_decoder *decoder);

/* Reads the header alone. Fails as image_decode does. */
int image_probe(struct image_decoder *decoder, const void *data, size_t bytes, uint64_t max_pixels,
                struct image_info *out, struct error *err);

/* Writes channels * height * width bytes to `out`, and says what the image was. The same bytes,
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
