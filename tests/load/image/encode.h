/* Makes the JPEG and PNG files that the decoder's tests read. */
#pragma once

#include "../../support/support.h"

#include "load/image/image.h"
#include "load/image/pixels/pixels.h"

struct jpeg_recipe {
    uint32_t width, height;
    int channels;               /* 1, 3, or 4 for CMYK */
    int luma_across, luma_down; /* samples of luma for each of colour */
    bool progressive;
    unsigned restart_blocks;
    int quality;          /* 1 to 100, or 0 for libjpeg's default */
    bool own_tables;      /* Huffman tables made for this image */
    bool scan_by_channel; /* sequential, but not interleaved */
};

/* Of seeded noise, in which any misplaced pixel shows. */
struct buf encode_jpeg(const struct jpeg_recipe *recipe, uint64_t seed);

/* libjpeg's own decoding of a whole file, as interleaved RGB, to free. */
uint8_t *decode_whole_jpeg(const struct buf *file);

struct png_recipe {
    uint32_t width, height;
    uint8_t colour, depth;
    bool interlaced;
    size_t chunk_bytes;    /* the most in one IDAT; 0 is no limit */
    ptrdiff_t extra_bytes; /* more, or fewer, than the rows need */
};

/* Of seeded noise, with every filter. Where `rgb` is not NULL it gets the pixels, to free. */
struct buf encode_png(const struct png_recipe *recipe, uint64_t seed, uint8_t **rgb);

/* As the PNG standard writes it, of the left, upper and corner neighbours. */
int standard_paeth(int a, int b, int c);

void put_png_chunk(struct buf *file, const char *type, const void *data, size_t bytes);
/* The signature and the IHDR chunk. */
void put_png_header(struct buf *file, const struct png_recipe *recipe);

/* Decodes from and to blocks of exactly the right size, so that a sanitizer sees any overrun.
 * The spec need not be settled. Returns pixels to free, or NULL after an error. */
uint8_t *decode_exactly(struct image_decoder *decoder, const void *file, size_t bytes,
                        struct image_spec spec, uint64_t key, struct error *err);

/* `rgb` is the whole image, of `width` pixels a row. */
void assert_is_region(const struct pixels *got, const struct region *region, const uint8_t *rgb,
                      size_t width);

/* A group's set-up and tear-down, which make each test's state one shared decoder. */
int decoder_set_up(void **state);
int decoder_tear_down(void **state);
