/* PNG, with libdeflate for the compressed data. A general PNG library spends several times longer
 * setting up than decoding when images are as small as MNIST's.
 *
 * Transparency and colour profiles are dropped, 16-bit samples keep their high byte, and an
 * animation gives its still. So does Pillow's convert("RGB"), except that it clips 16-bit grey. */
#ifndef HPC_PNG_H
#define HPC_PNG_H

#include "load/image/pixels/image_spec.h"
#include "load/image/pixels/pixels.h"

#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"
#define PNG_SIGNATURE_BYTES 8

struct png_reader;

struct png_reader *png_reader_new(void); /* NULL when memory runs out */
void png_reader_free(struct png_reader *reader);

/* Reads the header. `data` starts with the signature, and must last until the read. */
int png_reader_open(struct png_reader *reader, const uint8_t *data, size_t bytes,
                    struct image_info *info, struct error *err);

/* Checks the whole open image, whose sides are within IMAGE_MAX_SIDE, and decodes a region of it
 * into memory that lasts until the next open. */
int png_reader_read(struct png_reader *reader, const struct region *region, struct pixels *out,
                    struct error *err);

/* The same for an image of one channel, whose numbers it leaves as they are stored: a byte for
 * each, or at 16 bits two `channels`, with the high byte first. */
int png_reader_read_stored(struct png_reader *reader, const struct region *region,
                           struct pixels *out, struct error *err);

#endif
