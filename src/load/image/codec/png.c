/* PNG, with libdeflate for the compressed data: docs/performance.md has the reason.
 *
 * Transparency and colour profiles are dropped, 16-bit samples keep their high byte, and an
 * animation gives its still. So does Pillow's convert("RGB"), except that it clips 16-bit grey. */
#include "load/image/codec/codec.h"

#include "base/cursor.h"
#include "load/image/codec/unfilter.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

enum colour {
    COLOUR_GREY = 0,
    COLOUR_RGB = 2,
    COLOUR_PALETTE = 3,
    COLOUR_GREY_ALPHA = 4,
    COLOUR_RGB_ALPHA = 6,
};

static const struct {
    uint8_t samples;
    uint8_t depths; /* those allowed, or-ed together */
} colours[] = {
    [COLOUR_GREY] = {1, 1 | 2 | 4 | 8 | 16}, [COLOUR_RGB] = {3, 8 | 16},
    [COLOUR_PALETTE] = {1, 1 | 2 | 4 | 8},   [COLOUR_GREY_ALPHA] = {2, 8 | 16},
    [COLOUR_RGB_ALPHA] = {4, 8 | 16},
};

enum {
    SIGNATURE_BYTES = 8,
    HEADER_BYTES = 13,
    DEFLATE_MAX_EXPANSION = 1032
};

/* A grid of pixels that is stored as an image of its own. */
struct interlace_pass {
    uint8_t left, top, step_x, step_y;
};

static const struct interlace_pass one_pass[] = {{0, 0, 1, 1}};
static const struct interlace_pass adam7[] = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8},
                                              {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2},
                                              {0, 1, 1, 2}};

struct chunk {
    const uint8_t *type, *data;
    uint32_t bytes, crc;
};

struct png_reader {
    struct libdeflate_decompressor *inflater;
    struct buf joined;   /* the image data, where it comes in several chunks */
    struct buf rows;     /* inflated: each row is a filter type and packed samples */
    struct buf zeros;    /* the row above the first */
    struct buf expanded; /* the region as 8-bit grey or RGB, unless `rows` has it so */

    struct cursor rest; /* of the file */
    uint32_t width, height;
    uint8_t depth, colour;
    const struct interlace_pass *passes;
    size_t pass_count;
    uint8_t palette[256][3];
    bool as_stored; /* what the read at hand is to give */
};

static int damaged(struct error *err, const char *why)
{
    return error_set(err, ERR_DAMAGED, "the PNG image is damaged (%s)", why);
}

static uint32_t read_big_u32(struct cursor *cursor)
{
    return __builtin_bswap32(cursor_u32(cursor));
}

static bool chunk_is(const struct chunk *chunk, const char *type)
{
    return memcmp(chunk->type, type, 4) == 0;
}

/* Chunks that start with a small letter do not affect the pixels, so their damage is harmless. */
static int read_chunk(struct cursor *file, struct chunk *chunk, struct error *err)
{
    chunk->bytes = read_big_u32(file);
    chunk->type = cursor_bytes(file, 4);
    chunk->data = cursor_bytes(file, chunk->bytes);
    chunk->crc = read_big_u32(file);
    if (file->failed)
        return error_set(err, ERR_DAMAGED, "the PNG image is cut short");
    bool critical = !(chunk->type[0] & 0x20);
    if (critical && libdeflate_crc32(0, chunk->type, (size_t)chunk->bytes + 4) != chunk->crc)
        return damaged(err, "a checksum does not match");
    return 0;
}

static void *new_reader(void)
{
    struct png_reader *reader = calloc(1, sizeof *reader);
    if (reader && (reader->inflater = libdeflate_alloc_decompressor()))
        return reader;
    free(reader);
    return NULL;
}

static void free_reader(void *state)
{
    struct png_reader *reader = state;
    libdeflate_free_decompressor(reader->inflater);
    buf_free(&reader->joined);
    buf_free(&reader->rows);
    buf_free(&reader->zeros);
    buf_free(&reader->expanded);
    free(reader);
}

static int open_image(void *state, const uint8_t *data, size_t bytes, struct image_info *info,
                      struct error *err)
{
    struct png_reader *reader = state;
    struct chunk chunk;
    reader->rest = cursor_over(data + SIGNATURE_BYTES, bytes - SIGNATURE_BYTES);
    int rc = read_chunk(&reader->rest, &chunk, err);
    if (rc)
        return rc;
    if (!chunk_is(&chunk, "IHDR") || chunk.bytes != HEADER_BYTES)
        return damaged(err, "it has no header");

    struct cursor header = cursor_over(chunk.data, chunk.bytes);
    reader->width = read_big_u32(&header);
    reader->height = read_big_u32(&header);
    uint8_t depth = reader->depth = cursor_u8(&header);
    uint8_t colour = reader->colour = cursor_u8(&header);
    uint16_t methods = cursor_u16(&header); /* of compression and filtering */
    uint8_t interlace = cursor_u8(&header);
    if (!reader->width || !reader->height || colour >= COUNT_OF(colours) || (depth & (depth - 1)) ||
        !(depth & colours[colour].depths) || methods != 0 || interlace > 1)
        return damaged(err, "its header is invalid");

    reader->passes = interlace ? adam7 : one_pass;
    reader->pass_count = interlace ? COUNT_OF(adam7) : 1;
    *info = (struct image_info){reader->width,
                                reader->height,
                                .channels = colours[colour].samples,
                                .depth = depth,
                                .palette = colour == COLOUR_PALETTE,
                                .lossless = true};
    return 0;
}

/* Reads the remaining chunks, for the palette and the compressed rows. */
static int gather(struct png_reader *reader, struct cursor *compressed, struct error *err)
{
    bool needs_palette = reader->colour == COLOUR_PALETTE;
    *compressed = (struct cursor){0};
    buf_clear(&reader->joined);
    for (;;) {
        struct chunk chunk;
        int rc = read_chunk(&reader->rest, &chunk, err);
        if (rc)
            return rc;
        if (chunk_is(&chunk, "IEND"))
            return needs_palette ? damaged(err, "it has no palette") : 0;

        if (chunk_is(&chunk, "PLTE")) {
            memset(reader->palette, 0, sizeof reader->palette);
            memcpy(reader->palette, chunk.data, MIN_OF(chunk.bytes, sizeof reader->palette));
            needs_palette = false;
        } else if (chunk_is(&chunk, "IDAT") && !compressed->left) {
            *compressed = cursor_over(chunk.data, chunk.bytes);
        } else if (chunk_is(&chunk, "IDAT")) {
            if (!reader->joined.len)
                buf_put(&reader->joined, compressed->at, compressed->left);
            buf_put(&reader->joined, chunk.data, chunk.bytes);
            if (reader->joined.failed)
                return error_set(err, ERR_NOMEM, "cannot decode the PNG image");
            *compressed = cursor_over(reader->joined.data, reader->joined.len);
        }
    }
}

/* How many of start, start + step, ... lie before `end`. */
static uint32_t steps_before(uint32_t end, uint32_t start, uint32_t step)
{
    return end > start ? (end - start + step - 1) / step : 0;
}

static size_t packed_bytes(const struct png_reader *reader, size_t pixels)
{
    return (pixels * colours[reader->colour].samples * reader->depth + 7) / 8;
}

static size_t pass_row_bytes(const struct png_reader *reader, const struct interlace_pass *pass)
{
    return packed_bytes(reader, steps_before(reader->width, pass->left, pass->step_x));
}

static uint64_t pass_bytes(const struct png_reader *reader, const struct interlace_pass *pass)
{
    uint64_t row_bytes = pass_row_bytes(reader, pass);
    return row_bytes ? (1 + row_bytes) * steps_before(reader->height, pass->top, pass->step_y) : 0;
}

static int inflate_rows(struct png_reader *reader, struct cursor compressed, struct error *err)
{
    uint64_t wanted = 0;
    for (size_t i = 0; i < reader->pass_count; i++)
        wanted += pass_bytes(reader, &reader->passes[i]);
    if (wanted / DEFLATE_MAX_EXPANSION >= compressed.left)
        return damaged(err, "it holds too few pixels");

    /* Some encoders write a little too much, which other decoders forgive. */
    uint64_t capacity = wanted + wanted / 8 + 4096;
    int rc = pixels_reserve(&reader->rows, capacity, err);
    if (rc)
        return rc;
    size_t got;
    if (libdeflate_zlib_decompress(reader->inflater, compressed.at, compressed.left,
                                   reader->rows.data, capacity, &got) != LIBDEFLATE_SUCCESS)
        return damaged(err, "its compressed data is invalid");
    return got < wanted ? damaged(err, "it holds too few pixels") : 0;
}

static int unfilter_rows(const struct png_reader *reader, uint8_t *rows, size_t row_bytes,
                         uint32_t count, struct error *err)
{
    size_t pixel_bytes = packed_bytes(reader, 1);
    const uint8_t *above = reader->zeros.data;
    for (uint32_t y = 0; y < count; y++, above = rows + 1, rows += 1 + row_bytes)
        if (!unfilter_row(rows[0], rows + 1, above, row_bytes, pixel_bytes))
            return damaged(err, "a row has an unknown filter");
    return 0;
}

/* The value of pixel `x` where pixels have one sample, of at most 8 bits. */
static unsigned small_sample(const uint8_t *row, size_t x, unsigned depth)
{
    size_t bit = x * depth;
    return row[bit / 8] >> (8 - depth - bit % 8) & ((1U << depth) - 1);
}

/* Converts pixels `x` to `end` of a row, and writes them `step` bytes apart. */
static void expand_row(const struct png_reader *reader, const uint8_t *row, size_t x, size_t end,
                       uint8_t *out, size_t step)
{
    unsigned depth = reader->depth;
    size_t pixel_bytes = packed_bytes(reader, 1);
    if (reader->as_stored && depth == 16) {
        for (; x < end; x++, out += step)
            memcpy(out, row + 2 * x, 2);
    } else if (reader->as_stored) {
        for (; x < end; x++, out += step)
            *out = small_sample(row, x, depth);
    } else if (reader->colour == COLOUR_PALETTE) {
        for (; x < end; x++, out += step)
            memcpy(out, reader->palette[small_sample(row, x, depth)], 3);
    } else if (reader->colour == COLOUR_GREY && depth < 16) {
        unsigned gain = 255 / ((1U << depth) - 1);
        for (; x < end; x++, out += step)
            *out = small_sample(row, x, depth) * gain;
    } else if (reader->colour == COLOUR_GREY || reader->colour == COLOUR_GREY_ALPHA) {
        for (; x < end; x++, out += step)
            *out = row[x * pixel_bytes];
    } else {
        for (; x < end; x++, out += step)
            for (size_t c = 0; c < 3; c++)
                out[c] = row[x * pixel_bytes + c * (depth / 8)];
    }
}

/* Fills in the pixels of `out` that belong to one pass. */
static int expand_pass(const struct png_reader *reader, const struct interlace_pass *pass,
                       uint8_t *rows, const struct region *region, const struct pixels *out,
                       struct error *err)
{
    uint32_t first_x = steps_before(region->left, pass->left, pass->step_x);
    uint32_t end_x = steps_before(region->left + region->width, pass->left, pass->step_x);
    uint32_t first_y = steps_before(region->top, pass->top, pass->step_y);
    uint32_t end_y = steps_before(region->top + region->height, pass->top, pass->step_y);
    if (first_x == end_x)
        return 0;

    size_t row_bytes = pass_row_bytes(reader, pass);
    int rc = unfilter_rows(reader, rows, row_bytes, end_y, err);
    if (rc)
        return rc;
    size_t column = pass->left + first_x * pass->step_x - region->left;
    for (size_t y = first_y; y < end_y; y++) {
        uint8_t *to = pixels_row(out, pass->top + y * pass->step_y - region->top);
        expand_row(reader, rows + y * (1 + row_bytes) + 1, first_x, end_x,
                   to + column * out->channels, (size_t)pass->step_x * out->channels);
    }
    return 0;
}

static int expand_region(struct png_reader *reader, const struct region *region, struct pixels *out,
                         struct error *err)
{
    bool grey = reader->colour == COLOUR_GREY || reader->colour == COLOUR_GREY_ALPHA;
    uint32_t channels = grey ? 1 : 3;
    if (reader->as_stored)
        channels = packed_bytes(reader, 1);
    int rc = pixels_init(out, &reader->expanded, region->width, region->height, channels, err);
    uint8_t *rows = reader->rows.data;
    for (size_t i = 0; !rc && i < reader->pass_count; i++) {
        rc = expand_pass(reader, &reader->passes[i], rows, region, out, err);
        rows += pass_bytes(reader, &reader->passes[i]);
    }
    return rc;
}

/* It checks the whole file, whatever the region. */
static int read_image(void *state, const struct region *region, bool as_stored, struct pixels *out,
                      struct error *err)
{
    struct png_reader *reader = state;
    reader->as_stored = as_stored;
    struct cursor compressed;
    size_t row_bytes = packed_bytes(reader, reader->width);
    if (gather(reader, &compressed, err) || inflate_rows(reader, compressed, err) ||
        pixels_reserve(&reader->zeros, row_bytes, err))
        return err->code;
    memset(reader->zeros.data, 0, row_bytes);

    bool ready =
        reader->pass_count == 1 && reader->depth == 8 &&
        (reader->as_stored || reader->colour == COLOUR_GREY || reader->colour == COLOUR_RGB);
    if (!ready)
        return expand_region(reader, region, out, err);

    uint32_t channels = colours[reader->colour].samples;
    uint8_t *corner =
        reader->rows.data + region->top * (1 + row_bytes) + 1 + region->left * channels;
    *out = (struct pixels){corner, 1 + row_bytes, region->width, region->height, channels};
    return unfilter_rows(reader, reader->rows.data, row_bytes, region->top + region->height, err);
}

const struct image_codec png_codec = {"PNG",      "png",       "\x89PNG\r\n\x1a\n", 0,
                                      new_reader, free_reader, open_image,          read_image};
