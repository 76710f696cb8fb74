#include "encode.h"

#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, MAX_OF(bytes, 1));
    assert_non_null(memory);
    return memory;
}

struct buf encode_jpeg(const struct jpeg_recipe *recipe, uint64_t seed)
{
    struct jpeg_compress_struct codec;
    struct jpeg_error_mgr errors;
    unsigned char *data = NULL;
    unsigned long bytes = 0;
    codec.err = jpeg_std_error(&errors);
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &data, &bytes);
    codec.image_width = recipe->width;
    codec.image_height = recipe->height;
    codec.input_components = recipe->channels;
    codec.in_color_space = recipe->channels == 1   ? JCS_GRAYSCALE
                           : recipe->channels == 3 ? JCS_RGB
                                                   : JCS_CMYK;
    jpeg_set_defaults(&codec);
    codec.comp_info[0].h_samp_factor = recipe->luma_across;
    codec.comp_info[0].v_samp_factor = recipe->luma_down;
    codec.restart_interval = recipe->restart_blocks;
    if (recipe->progressive)
        jpeg_simple_progression(&codec);
    if (recipe->quality)
        jpeg_set_quality(&codec, recipe->quality, TRUE);
    codec.optimize_coding = recipe->own_tables;
    const jpeg_scan_info scans[] = {
        {1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}, {1, {3}, 0, 63}};
    if (recipe->scan_by_channel) {
        codec.scan_info = scans;
        codec.num_scans = recipe->channels;
    }

    size_t row_bytes = (size_t)recipe->width * recipe->channels;
    uint8_t *row = allocate(row_bytes);
    jpeg_start_compress(&codec, TRUE);
    for (uint32_t y = 0; y < recipe->height; y++) {
        random_fill(&seed, row, row_bytes);
        jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
    jpeg_destroy_compress(&codec);

    struct buf file = {0};
    buf_put(&file, data, bytes);
    assert_false(file.failed);
    free(data);
    free(row);
    return file;
}

uint8_t *decode_whole_jpeg(const struct buf *file)
{
    struct jpeg_decompress_struct codec;
    struct jpeg_error_mgr errors;
    codec.err = jpeg_std_error(&errors);
    jpeg_create_decompress(&codec);
    jpeg_mem_src(&codec, file->data, file->len);
    jpeg_read_header(&codec, TRUE);
    codec.out_color_space = JCS_RGB;
    jpeg_start_decompress(&codec);
    size_t row_bytes = (size_t)codec.output_width * 3;
    uint8_t *rgb = allocate(row_bytes * codec.output_height);
    while (codec.output_scanline < codec.output_height) {
        uint8_t *row = rgb + codec.output_scanline * row_bytes;
        jpeg_read_scanlines(&codec, &row, 1);
    }
    jpeg_destroy_decompress(&codec);
    return rgb;
}

static void put_big_u32(struct buf *buf, uint32_t value)
{
    buf_put_u32(buf, __builtin_bswap32(value));
}

void put_png_chunk(struct buf *file, const char *type, const void *data, size_t bytes)
{
    put_big_u32(file, bytes);
    size_t start = file->len;
    buf_puts(file, type);
    buf_put(file, data, bytes);
    assert_false(file->failed);
    put_big_u32(file, libdeflate_crc32(0, file->data + start, file->len - start));
}

void put_png_header(struct buf *file, const struct png_recipe *recipe)
{
    struct buf header = {0};
    put_big_u32(&header, recipe->width);
    put_big_u32(&header, recipe->height);
    buf_put(&header, (uint8_t[]){recipe->depth, recipe->colour, 0, 0, recipe->interlaced}, 5);
    buf_puts(file, "\x89PNG\r\n\x1a\n");
    put_png_chunk(file, "IHDR", header.data, header.len);
    buf_free(&header);
}

enum {
    PALETTE_COLOURS = 200
}; /* so that some indices lie beyond it */

struct png_writer {
    const struct png_recipe *recipe;
    unsigned samples;
    uint64_t random;
    uint8_t palette[256][3];
    uint8_t *rgb;
    struct buf rows;
};

int standard_paeth(int a, int b, int c)
{
    int p = a + b - c, pa = abs(p - a), pb = abs(p - b), pc = abs(p - c);
    return pa <= pb && pa <= pc ? a : pb <= pc ? b : c;
}

static void put_filtered(struct png_writer *writer, const uint8_t *row, const uint8_t *above,
                         size_t bytes)
{
    size_t back = (writer->samples * writer->recipe->depth + 7) / 8;
    size_t type = random_below(&writer->random, 5);
    buf_put_u8(&writer->rows, type);
    for (size_t i = 0; i < bytes; i++) {
        int a = i < back ? 0 : row[i - back], b = above[i], c = i < back ? 0 : above[i - back];
        int guesses[] = {0, a, b, (a + b) / 2, standard_paeth(a, b, c)};
        buf_put_u8(&writer->rows, row[i] - guesses[type]);
    }
}

/* Makes up a pixel, packs it at `*bit` of the row, and says what it looks like. */
static void invent_pixel(struct png_writer *writer, uint8_t *row, size_t *bit, uint8_t rgb[3])
{
    unsigned depth = writer->recipe->depth, colour = writer->recipe->colour, values[4] = {0};
    unsigned top = (1U << depth) - 1;
    for (unsigned s = 0; s < writer->samples; s++) {
        values[s] = random_below(&writer->random, top + 1);
        for (unsigned b = depth; b-- > 0; ++*bit)
            row[*bit / 8] |= (values[s] >> b & 1) << (7 - *bit % 8);
    }
    for (unsigned c = 0; c < 3; c++) {
        unsigned value = values[writer->samples < 3 ? 0 : c];
        if (colour == 3)
            rgb[c] = writer->palette[value][c];
        else if (depth == 16)
            rgb[c] = value >> 8;
        else
            rgb[c] = value * 255 / MAX_OF(top, 1);
    }
}

static void put_pass(struct png_writer *writer, int pass)
{
    /* The standard's picture of which pass each pixel belongs to. */
    static const char *const adam7[8] = {"16462646", "77777777", "56565656", "77777777",
                                         "36463646", "77777777", "56565656", "77777777"};
    const struct png_recipe *recipe = writer->recipe;
    uint8_t *above = allocate((size_t)recipe->width * 8);
    for (size_t y = 0; y < recipe->height; y++) {
        uint8_t *row = allocate((size_t)recipe->width * 8);
        size_t bits = 0;
        for (size_t x = 0; x < recipe->width; x++)
            if (!recipe->interlaced || adam7[y % 8][x % 8] == '0' + pass)
                invent_pixel(writer, row, &bits, writer->rgb + 3 * (y * recipe->width + x));
        if (bits) {
            put_filtered(writer, row, above, (bits + 7) / 8);
            memcpy(above, row, (bits + 7) / 8);
        }
        free(row);
    }
    free(above);
}

static void put_compressed(struct buf *file, const struct buf *rows, size_t chunk_bytes)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(6);
    assert_non_null(compressor);
    size_t room = libdeflate_zlib_compress_bound(compressor, rows->len);
    uint8_t *data = allocate(room);
    size_t bytes = libdeflate_zlib_compress(compressor, rows->data, rows->len, data, room);
    size_t step = chunk_bytes ? chunk_bytes : bytes;
    for (size_t at = 0; at < bytes; at += step)
        put_png_chunk(file, "IDAT", data + at, MIN_OF(step, bytes - at));
    free(data);
    libdeflate_free_compressor(compressor);
}

struct buf encode_png(const struct png_recipe *recipe, uint64_t seed, uint8_t **rgb)
{
    static const unsigned samples[] = {1, 0, 3, 1, 2, 0, 4};
    struct png_writer writer = {recipe, samples[recipe->colour], seed};
    writer.rgb = allocate((size_t)recipe->width * recipe->height * 3);
    random_fill(&writer.random, writer.palette, 3 * PALETTE_COLOURS);
    for (int pass = 1; pass <= (recipe->interlaced ? 7 : 1); pass++)
        put_pass(&writer, pass);
    if (recipe->extra_bytes > 0)
        buf_put_zeros(&writer.rows, recipe->extra_bytes);
    else
        writer.rows.len += recipe->extra_bytes;

    struct buf file = {0};
    put_png_header(&file, recipe);
    put_png_chunk(&file, "tEXt", "Title\0noise", 11);
    if (recipe->colour == 3)
        put_png_chunk(&file, "PLTE", writer.palette, 3 * PALETTE_COLOURS);
    put_compressed(&file, &writer.rows, recipe->chunk_bytes);
    put_png_chunk(&file, "IEND", "", 0);
    buf_free(&writer.rows);
    if (rgb)
        *rgb = writer.rgb;
    else
        free(writer.rgb);
    return file;
}

uint8_t *decode_exactly(struct image_decoder *decoder, const void *file, size_t bytes,
                        struct image_spec spec, uint64_t key, struct error *err)
{
    if (image_spec_settle(&spec, err))
        fail_msg("%s", err->message);
    uint8_t *in = memcpy(allocate(bytes), file, bytes);
    uint8_t *out = allocate((size_t)spec.width * spec.height * spec.channels);
    int rc = image_decode(decoder, in, bytes, &spec, &(struct image_draw){key}, out,
                          &(struct image_info){0}, err);
    free(in);
    if (!rc)
        return out;
    assert_int_equal(rc, err->code);
    free(out);
    return NULL;
}

void assert_is_region(const struct pixels *got, const struct region *region, const uint8_t *rgb,
                      size_t width)
{
    assert_int_equal(got->width, region->width);
    assert_int_equal(got->height, region->height);
    for (size_t y = 0; y < region->height; y++)
        for (size_t x = 0; x < region->width; x++)
            for (size_t c = 0; c < 3; c++)
                if (pixels_row(got, y)[x * got->channels + c % got->channels] !=
                    rgb[3 * ((region->top + y) * width + region->left + x) + c])
                    fail_msg("pixel %zu, %zu of %u x %u at %u, %u differs", x, y, region->width,
                             region->height, region->left, region->top);
}

int decoder_set_up(void **state)
{
    *state = calloc(1, sizeof(struct image_decoder));
    return *state ? 0 : -1;
}

int decoder_tear_down(void **state)
{
    image_decoder_free(*state);
    free(*state);
    return 0;
}
