/* The formats of images. Each has a file that defines its row, and codec.c lists the rows. */
#pragma once

#include "load/image/pixels/image_spec.h"
#include "load/image/pixels/pixels.h"

struct image_codec {
    const char *name, *suffixes; /* "JPEG", "jpg;jpeg" */
    const char *magic;
    size_t magic_offset;

    /* A reader is one thread's memory, reused from image to image. NULL when memory runs out. */
    void *(*new_reader)(void);
    void (*free_reader)(void *reader);
    /* Reads the header. `data` has the magic, and must last until the read. */
    int (*open)(void *reader, const uint8_t *data, size_t bytes, struct image_info *info,
                struct error *err);
    /* Decodes a region of the open image, whose sides are within IMAGE_MAX_SIDE, into memory that
     * lasts until the next open. `as_stored` is for one channel, and leaves its numbers as they
     * are: a byte for each, or at 16 bits two `channels`, with the high byte first. */
    int (*read)(void *reader, const struct region *region, bool as_stored, struct pixels *out,
                struct error *err);
};

extern const struct image_codec jpeg_codec, png_codec, webp_codec, raw_pixels_codec;

#define CODEC_MAX_ROWS 8
extern const struct image_codec *const codec_rows[CODEC_MAX_ROWS]; /* up to the first NULL */

/* The row for a file's content. An error says what the file is instead. */
int codec_find(const uint8_t *data, size_t bytes, size_t *row, struct error *err);

struct codec_summary {
    char names[128], suffixes[128]; /* of the rows: "JPEG, PNG or WebP", "jpg;jpeg;png;webp" */
    char image_suffixes[256];       /* those, and whatever else is an image to a user */
};

const struct codec_summary *codec_summary(void);
