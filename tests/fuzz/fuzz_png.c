/* PNG files. Each chunk gets its right CRC, and one called "ROWS" is compressed into an IDAT, so
 * that changes reach the filters. Any region of an image must equal that part of the whole. */
#include "decoding.h"

#include "../load/image/encode.h"
#include "base/cursor.h"
#include "load/image/codec/codec.h"

#include <libdeflate.h>
#include <string.h>

static struct libdeflate_compressor *compressor;
static void *readers[2];

void fuzz_start(void)
{
    static const struct png_recipe recipes[] = {
        {9, 5, 0, 1, true}, {3, 4, 0, 16},      {5, 3, 2, 8, .chunk_bytes = 20},
        {9, 9, 3, 4, true}, {2, 3, 4, 8, true}, {3, 2, 6, 16},
    };
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        fuzz_seed_buf(encode_png(&recipes[i], i, NULL));

        struct buf file = {0};
        uint8_t rows[150];
        for (size_t j = 0; j < sizeof rows; j++)
            rows[j] = j * j / 3 % 5; /* each is a valid filter too */
        put_png_header(&file, &recipes[i]);
        put_png_chunk(&file, "PLTE", rows, 12);
        put_png_chunk(&file, "ROWS", rows, sizeof rows);
        put_png_chunk(&file, "IEND", "", 0);
        fuzz_seed_buf(file);
    }
    fuzz_assert((compressor = libdeflate_alloc_compressor(1)));
    fuzz_assert((readers[0] = png_codec.new_reader()) && (readers[1] = png_codec.new_reader()));
}

static void put_rows(struct buf *file, const uint8_t *rows, size_t bytes)
{
    size_t room = libdeflate_zlib_compress_bound(compressor, bytes);
    uint8_t *data = malloc(room);
    fuzz_assert(data);
    put_png_chunk(file, "IDAT", data,
                  libdeflate_zlib_compress(compressor, rows, bytes, data, room));
    free(data);
}

/* What follows the last whole chunk stays as it is. */
static struct buf reseal(const uint8_t *data, size_t bytes)
{
    struct buf file = {0};
    struct cursor in = cursor_over(data, bytes), rest = in;
    buf_puts(&file, png_codec.magic);
    for (cursor_bytes(&in, strlen(png_codec.magic)); !in.failed;) {
        rest = in;
        uint32_t length = __builtin_bswap32(cursor_u32(&in));
        const uint8_t *type = cursor_bytes(&in, 4), *content = cursor_bytes(&in, length);
        if (!cursor_bytes(&in, 4) || memchr(type, '\0', 4))
            break;
        char name[5] = "";
        if (strcmp(memcpy(name, type, 4), "ROWS"))
            put_png_chunk(&file, name, content, length);
        else
            put_rows(&file, content, length);
    }
    buf_put(&file, rest.at, rest.left);
    return file;
}

static bool decodes(void *reader, const uint8_t *data, size_t bytes, const struct region *region,
                    struct pixels *out)
{
    struct image_info info;
    struct error err;
    return !png_codec.open(reader, data, bytes, &info, &err) &&
           !png_codec.read(reader, region, false, out, &err);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct buf file = reseal(data, bytes);
    uint8_t *exact = fuzz_exact_copy(&file);
    struct image_info info;
    struct region region;
    struct pixels whole, part;
    if (fuzz_image(exact, file.len, &info, &region) &&
        decodes(readers[0], exact, file.len, &(struct region){0, 0, info.width, info.height},
                &whole)) {
        fuzz_assert(decodes(readers[1], exact, file.len, &region, &part));
        fuzz_assert(fuzz_pixels_match(&part, &whole, region.left, region.top));
    }
    free(exact);
    buf_free(&file);
}
