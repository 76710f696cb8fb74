/* The codecs. The Python tests compare them with Pillow too. */
#include "encode.h"

#include "load/image/codec/codec.h"
#include "load/image/codec/jpeg.h"
#include "load/image/codec/unfilter.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct jpeg_recipe small_jpeg = {40, 56, 3, 2, 2};
static const struct png_recipe small_png = {9, 12, 2, 8};

static struct image_spec as_is(uint32_t width, uint32_t height)
{
    return (struct image_spec){HPCLOAD_TRANSFORM_NONE, HPCLOAD_NHWC, width, height, 3};
}

/* Needs only the middle of an image. */
static const struct image_spec centre = {HPCLOAD_CENTER_CROP, HPCLOAD_NHWC, 4, 4, 3};

static void assert_refused(void *decoder, const struct buf *file, struct image_spec spec, int code,
                           const char *why)
{
    struct error err;
    assert_null(decode_exactly(decoder, file->data, file->len, spec, 0, &err));
    assert_contains(err.message, why);
    assert_int_equal(err.code, code);
}

static void assert_decodes_to(void *decoder, const struct buf *file, struct image_spec spec,
                              const uint8_t *rgb)
{
    struct error err;
    uint8_t *got = decode_exactly(decoder, file->data, file->len, spec, 0, &err);
    assert_ok(got == NULL);
    assert_memory_equal(got, rgb, (size_t)spec.width * spec.height * 3);
    free(got);
}

static struct region random_region(uint64_t *random, uint32_t width, uint32_t height)
{
    uint32_t left = random_below(random, width), top = random_below(random, height);
    return (struct region){left, top, 1 + random_below(random, width - left),
                           1 + random_below(random, height - top)};
}

static void any_region_of_a_jpeg_equals_the_whole_decoding(void **state)
{
    (void)state;
    static const int sampling[][2] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}};
    void *ours = jpeg_reader_new(jpeg_trial_run() == JPEG_TRUSTED);
    void *theirs = jpeg_reader_new(false);
    assert_true(ours && theirs);
    uint64_t random = 1;
    for (int round = 0; round < 600; round++) {
        const int *luma = sampling[round % COUNT_OF(sampling)];
        struct jpeg_recipe recipe = {.luma_across = luma[0], .luma_down = luma[1]};
        recipe.width = 1 + random_below(&random, 90);
        recipe.height = 1 + random_below(&random, 90);
        recipe.channels = random_below(&random, 5) ? 3 : 1;
        recipe.progressive = random_below(&random, 5) == 0;
        recipe.scan_by_channel = random_below(&random, 10) == 0;
        recipe.restart_blocks = random_below(&random, 4) ? 0 : 1 + random_below(&random, 3);
        recipe.quality = random_below(&random, 4) ? 1 + (int)random_below(&random, 100) : 100;
        recipe.own_tables = random_below(&random, 2);
        struct buf file = encode_jpeg(&recipe, round);
        uint8_t *rgb = decode_whole_jpeg(&file);
        for (int i = 0; i < 25; i++) {
            void *reader = i < 20 ? ours : theirs;
            struct region region = random_region(&random, recipe.width, recipe.height);
            struct image_info info;
            struct pixels got;
            struct error err;
            assert_ok(jpeg_codec.open(reader, file.data, file.len, &info, &err));
            assert_ok(jpeg_codec.read(reader, &region, false, &got, &err));
            assert_is_region(&got, &region, rgb, recipe.width);
        }
        free(rgb);
        buf_free(&file);
    }
    jpeg_codec.free_reader(ours);
    jpeg_codec.free_reader(theirs);
}

static void any_region_of_every_kind_of_png_is_right(void **state)
{
    static const uint8_t kinds[][2] = {{0, 1}, {0, 2},  {0, 4},  {0, 8}, {0, 16},
                                       {2, 8}, {2, 16}, {3, 1},  {3, 2}, {3, 4},
                                       {3, 8}, {4, 8},  {4, 16}, {6, 8}, {6, 16}};
    void *reader = png_codec.new_reader();
    assert_non_null(reader);
    uint64_t random = 2;
    for (int round = 0; round < 900; round++) {
        const uint8_t *kind = kinds[round % COUNT_OF(kinds)];
        struct png_recipe recipe = {.colour = kind[0], .depth = kind[1], .interlaced = round % 2};
        recipe.width = 1 + random_below(&random, round < 300 ? 6 : 40);
        recipe.height = 1 + random_below(&random, round < 300 ? 6 : 40);
        recipe.chunk_bytes = random_below(&random, 2) ? 0 : 50;
        uint8_t *rgb;
        struct buf file = encode_png(&recipe, round, &rgb);
        assert_decodes_to(*state, &file, as_is(recipe.width, recipe.height), rgb);

        struct region region = random_region(&random, recipe.width, recipe.height);
        struct image_info info;
        struct pixels got;
        struct error err;
        assert_ok(png_codec.open(reader, file.data, file.len, &info, &err));
        assert_ok(png_codec.read(reader, &region, false, &got, &err));
        assert_is_region(&got, &region, rgb, recipe.width);
        free(rgb);
        buf_free(&file);
    }
    png_codec.free_reader(reader);
}

static void the_paeth_filter_is_the_standards_for_all_neighbours(void **state)
{
    (void)state;
    for (int all = 0; all < 1 << 24; all++) {
        int left = all & 255, up = all >> 8 & 255, corner = all >> 16;
        uint8_t above[] = {corner, up}, row[] = {left - corner, 0};
        unfilter_row(4, row, above, 2, 1);
        if (row[0] != left || row[1] != standard_paeth(left, up, corner))
            fail_msg("left %d, up %d, corner %d", left, up, corner);
    }
}

static void a_file_cut_anywhere_is_refused_whatever_the_crop(void **state)
{
    struct buf files[] = {encode_jpeg(&small_jpeg, 1),
                          encode_jpeg(&(struct jpeg_recipe){24, 40, 3, 1, 1, true, 2}, 1),
                          encode_png(&small_png, 1, NULL)};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        for (struct buf cut = files[i]; --cut.len >= strlen(png_codec.magic);)
            assert_refused(*state, &cut, centre, ERR_DAMAGED, "cut short");
        buf_free(&files[i]);
    }
}

/* Inserts bytes after the start marker. */
static struct buf jpeg_with(const struct buf *file, const void *data, size_t bytes)
{
    struct buf out = {0};
    buf_put(&out, file->data, 2);
    buf_put(&out, data, bytes);
    buf_put(&out, file->data + 2, file->len - 2);
    return out;
}

static void the_end_of_a_thumbnail_is_not_the_end_of_the_file(void **state)
{
    struct buf plain = encode_jpeg(&small_jpeg, 1);
    struct buf file = jpeg_with(&plain, "\xff\xe1\x00\x06\xff\xd8\xff\xd9", 8);
    file.len -= 10;
    assert_refused(*state, &file, centre, ERR_DAMAGED, "cut short");
    buf_free(&file);
    buf_free(&plain);
}

static void harmless_oddities_are_forgiven(void **state)
{
    struct buf plain = encode_jpeg(&small_jpeg, 1);
    uint8_t *rgb = decode_whole_jpeg(&plain);
    struct buf file = jpeg_with(&plain, "\xff\xfe\x00\x02junk\xff\xff", 10);
    buf_puts(&file, "and a trailer");
    assert_decodes_to(*state, &file, as_is(small_jpeg.width, small_jpeg.height), rgb);
    buf_free(&plain);
    buf_free(&file);
    free(rgb);

    file = encode_png(&(struct png_recipe){9, 12, 2, 8, .extra_bytes = 28}, 1, &rgb);
    buf_puts(&file, "and a trailer");
    assert_decodes_to(*state, &file, as_is(9, 12), rgb);
    buf_free(&file);
    free(rgb);
}

static void missing_pixels_are_not_made_up(void **state)
{
    struct buf file = encode_jpeg(&small_jpeg, 1);
    struct image_spec whole = as_is(small_jpeg.width, small_jpeg.height);
    for (int lost = 1; lost < 300; lost++) {
        file.len -= 3;
        buf_puts(&file, "\xff\xd9");
        assert_refused(*state, &file, whole, ERR_DAMAGED, "Corrupt JPEG data");
    }
    buf_free(&file);

    file = encode_jpeg(&small_jpeg, 1);
    for (size_t at = file.len - 400; at < file.len - 380; at += 2) /* no code is all ones */
        memcpy(file.data + at, (uint8_t[]){0xff, 0}, 2);
    assert_refused(*state, &file, whole, ERR_DAMAGED, "bad Huffman code");
    buf_free(&file);

    file = encode_png(&(struct png_recipe){9, 12, 2, 8, .extra_bytes = -1}, 1, NULL);
    assert_refused(*state, &file, centre, ERR_DAMAGED, "too few pixels");
    buf_free(&file);
}

static void a_jpeg_never_borrows_the_tables_of_the_one_before(void **state)
{
    struct buf file = encode_jpeg(&small_jpeg, 1);
    struct error err;
    free(decode_exactly(*state, file.data, file.len, centre, 0, &err));
    for (uint8_t *table; (table = memmem(file.data, file.len, "\xff\xdb", 2));)
        table[1] = 0xfe; /* now a comment */
    assert_refused(*state, &file, centre, ERR_DAMAGED, "Quantization table");
    buf_free(&file);
}

static void a_flipped_bit_in_a_png_is_refused_or_harmless(void **state)
{
    uint8_t *rgb;
    struct buf file = encode_png(&(struct png_recipe){9, 12, 3, 4, true}, 1, &rgb);
    for (size_t bit = 0; bit < 8 * file.len; bit++) {
        struct error err;
        file.data[bit / 8] ^= 1 << bit % 8;
        uint8_t *got = decode_exactly(*state, file.data, file.len, as_is(9, 12), 0, &err);
        if (got)
            assert_memory_equal(got, rgb, 9 * 12 * 3);
        free(got);
        file.data[bit / 8] ^= 1 << bit % 8;
    }
    buf_free(&file);
    free(rgb);
}

/* JPEG has no checksum, so much damage goes unseen; but it must never reach the host program. */
static void a_corrupt_jpeg_neither_prints_nor_spoils_the_decoder(void **state)
{
    struct image_spec spec = {HPCLOAD_RANDOM_RESIZED_CROP, HPCLOAD_NCHW, 8, 8, 3,
                              .max_pixels = 1 << 16};
    int saved = dup(STDERR_FILENO), log = open("log", O_WRONLY | O_CREAT, 0600);
    assert_true(saved >= 0 && log >= 0 && dup2(log, STDERR_FILENO) >= 0);

    void *decoder = NULL;
    assert_int_equal(decoder_set_up(&decoder), 0);
    uint64_t random = 3;
    unsigned refused = 0;
    for (int round = 0; round < 4000; round++) {
        struct jpeg_recipe recipe = {24, 24, 3 + round % 2, 2, 2, round % 3 == 0, round % 5 == 0};
        struct buf file = encode_jpeg(&recipe, 1);
        for (int i = 0; i < 3; i++)
            file.data[random_below(&random, file.len)] = random_next(&random);
        struct error err;
        uint8_t *got = decode_exactly(decoder, file.data, file.len, spec, round, &err);
        refused += !got;
        free(got);
        buf_free(&file);
    }
    assert_true(dup2(saved, STDERR_FILENO) >= 0 && close(saved) == 0 && close(log) == 0);
    assert_file_holds("log", "");
    assert_true(refused > 1000);

    struct buf file = encode_jpeg(&small_jpeg, 1);
    uint8_t *rgb = decode_whole_jpeg(&file);
    assert_decodes_to(decoder, &file, as_is(small_jpeg.width, small_jpeg.height), rgb);
    free(rgb);
    buf_free(&file);
    decoder_tear_down(&decoder);
    (void)state;
}

static void assert_png_claim_refused(void *decoder, struct png_recipe claim, int code,
                                     const char *why)
{
    struct buf file = {0};
    put_png_header(&file, &claim);
    put_png_chunk(&file, "IDAT", "\x78\x9c\x03\x00\x00\x00\x00\x01", 8);
    put_png_chunk(&file, "IEND", "", 0);
    assert_refused(decoder, &file, centre, code, why);
    buf_free(&file);
}

static void impossible_png_headers_are_refused(void **state)
{
    const struct png_recipe invalid[] = {{0, 1, 0, 8}, {1, 0, 0, 8}, {1, 1, 1, 8}, {1, 1, 7, 8},
                                         {1, 1, 0, 0}, {1, 1, 0, 3}, {1, 1, 2, 4}, {1, 1, 3, 16}};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_png_claim_refused(*state, invalid[i], ERR_DAMAGED, "header is invalid");
    assert_png_claim_refused(*state, (struct png_recipe){1, 1, 3, 8}, ERR_DAMAGED, "no palette");
}

static void bombs_are_refused_before_they_take_memory(void **state)
{
    assert_png_claim_refused(*state, (struct png_recipe){UINT32_MAX, UINT32_MAX, 6, 16},
                             ERR_REFUSED, "claims 4294967295 x 4294967295 pixels");
    assert_png_claim_refused(*state, (struct png_recipe){1 << 27, 1, 0, 1}, ERR_REFUSED, "a side");
    assert_png_claim_refused(*state, (struct png_recipe){13000, 13000, 6, 16}, ERR_DAMAGED,
                             "too few pixels");

    struct buf file = encode_jpeg(&small_jpeg, 1);
    struct image_spec strict = centre;
    strict.max_pixels = small_jpeg.width * small_jpeg.height - 1;
    assert_refused(*state, &file, strict, ERR_REFUSED, "claims 40 x 56 pixels");

    struct buf scans = {0};
    buf_put(&scans, file.data, file.len - 2);
    for (int i = 0; i < JPEG_MAX_SCANS; i++)
        buf_put(&scans, "\xff\xda\x00\x02", 4);
    buf_puts(&scans, "\xff\xd9");
    assert_refused(*state, &scans, centre, ERR_REFUSED, "over 500 scans");

    uint8_t *frame = memmem(file.data, file.len, "\xff\xc0", 2);
    assert_non_null(frame);
    memset(frame + 5, 0xf0, 4);
    assert_refused(*state, &file, centre, ERR_REFUSED, "claims 61680 x 61680 pixels");
    memset(frame + 5, 0x30, 4);
    assert_refused(*state, &file, centre, ERR_DAMAGED, "too few pixels");
    buf_free(&scans);
    buf_free(&file);
}

static void other_files_and_sizes_are_named(void **state)
{
    struct buf file = encode_png(&small_png, 1, NULL);
    assert_refused(*state, &file, as_is(9, 13), ERR_REFUSED, "is 9 x 12 pixels");
    buf_clear(&file);
    assert_refused(*state, &file, centre, ERR_DAMAGED, "empty");
    buf_puts(&file, "RIFF....WEB");
    assert_refused(*state, &file, centre, ERR_UNSUPPORTED, "not a JPEG, PNG or WebP");
    buf_puts(&file, "P");
    assert_refused(*state, &file, centre, ERR_DAMAGED, "the WebP image is");
    buf_clear(&file);
    buf_puts(&file, "GIF89a");
    assert_refused(*state, &file, centre, ERR_UNSUPPORTED, "a GIF image");
    buf_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_region_of_a_jpeg_equals_the_whole_decoding),
        cmocka_unit_test(any_region_of_every_kind_of_png_is_right),
        cmocka_unit_test(the_paeth_filter_is_the_standards_for_all_neighbours),
        cmocka_unit_test(a_file_cut_anywhere_is_refused_whatever_the_crop),
        cmocka_unit_test(the_end_of_a_thumbnail_is_not_the_end_of_the_file),
        cmocka_unit_test(harmless_oddities_are_forgiven),
        cmocka_unit_test(missing_pixels_are_not_made_up),
        cmocka_unit_test(a_jpeg_never_borrows_the_tables_of_the_one_before),
        cmocka_unit_test(a_flipped_bit_in_a_png_is_refused_or_harmless),
        scratch_test(a_corrupt_jpeg_neither_prints_nor_spoils_the_decoder),
        cmocka_unit_test(impossible_png_headers_are_refused),
        cmocka_unit_test(bombs_are_refused_before_they_take_memory),
        cmocka_unit_test(other_files_and_sizes_are_named),
    };
    return cmocka_run_group_tests(tests, decoder_set_up, decoder_tear_down);
}
