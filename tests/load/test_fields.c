/* How files become arrays, and what happens to those that cannot. */
#include "fixture.h"

#include "image/encode.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const sources[] = {"data", "data.tar", "data.tar.zst", "stored.tar.zst"};

static void archive_data(void)
{
    shell(NULL, "tar -cf data.tar data");
    write_pack("data", "data.tar.zst", 3);
    write_pack("data", "stored.tar.zst", 0);
}

static void tensor_files_load_whatever_their_byte_order(void **state)
{
    (void)state;
    const uint8_t values[] = {1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0}, swapped[] = {0, 3, 0, 4};
    write_npy("data/0.npy", "<i2", "2, 1", values, 4);
    write_npy("data/1.npy", ">i2", "2, 1", swapped, 4);
    write_npy("data/2.npy", "<i2", "2, 1", values + 8, 4);
    archive_data();

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct hpcload *loader = open_loader(OPTIONS(.path = sources[i], .batch_size = 2));
        const struct hpcload_field *field = hpcload_get_info(loader)->fields[0];
        assert_true(field->dtype == HPCLOAD_INT16 && field->ndim == 3 && field->shape[1] == 2);
        assert_holds(take_batches(loader, SIZE_MAX), (int16_t[]){1, 2, 3, 4, 5, 6}, 12);
        hpcload_close(loader);
    }
}

static void check_second_tensor(const char *type, const char *shape, size_t bytes,
                                const char *message)
{
    const float values[8] = {0};
    write_npy("data/a.npy", "<f4", "2, 3", values, 24);
    write_npy("data/b.npy", type, shape, values, bytes);
    archive_data();
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_epoch_fails(open_loader(OPTIONS(.path = sources[i])), HPCLOAD_ERROR_DATA,
                           path_of("%s/b.npy: %s", sources[i], message));
}

static void a_tensor_of_another_shape_or_type_is_named(void **state)
{
    (void)state;
    check_second_tensor("<f4", "3, 2", 24,
                        "it holds float32 [3, 2], but the field 'tensor' is float32 [2, 3]");
    check_second_tensor("<i4", "2, 3", 24, "it holds int32 [2, 3]");
    check_second_tensor("<f4", "2, 3", 23, "");
    check_second_tensor("<f4", "2, 3, 1", 24, "it holds float32 [2, 3, 1]");
    assert_contains(hpcload_last_error(), "every sample must be like stored.tar.zst/a.npy");

    const struct hpcload_field_options wanted[] = {FIELD(.dtype = HPCLOAD_FLOAT16)};
    assert_refused(OPTIONS(.path = "data", FIELDS(wanted)), HPCLOAD_ERROR_DATA,
                   "data/a.npy: it holds float32");
}

static void image_options_are_refused_where_they_would_do_nothing(void **state)
{
    (void)state;
    write_npy("data/0.npy", "|u1", "1,", "x", 1);
    assert_refused(OPTIONS(.path = "data", .image = IMAGES(.flip = true)), HPCLOAD_ERROR_USAGE,
                   "this data has none");

    write_image("data/0.png", 1);
    struct hpcload_field_options fields[] = {FIELD(.suffix = "png", .dtype = HPCLOAD_FLOAT16),
                                             FIELD(.suffix = "npy")};
    struct hpcload *loader =
        open_loader(OPTIONS(.path = "data", FIELDS(fields), .image = IMAGES(.flip = true)));
    assert_int_equal(hpcload_get_info(loader)->fields[0]->dtype, HPCLOAD_FLOAT16);
    hpcload_close(loader);
    fields[1].image = IMAGES(.std = {1, 1, 1});
    assert_refused(OPTIONS(.path = "data", FIELDS(fields)), HPCLOAD_ERROR_USAGE,
                   "the field 'npy' holds none");
}

static void lists_of_files_pair_by_position(void **state)
{
    (void)state;
    for (uint8_t i = 0; i < 3; i++) {
        write_npy(path_of("data/lr/%d.npy", i), "|u1", "1,", &i, 1);
        write_npy(path_of("data/hr/%d.npy", i), "|u1", "2,", (uint8_t[]){10 + i, 20 + i}, 2);
    }
    archive_data();
    char *absolute = realpath("data/hr/2.npy", NULL);
    const char *low[] = {"lr/2.npy", "./lr/0.npy"}, *high[] = {absolute, "hr/0.npy", "hr/9.npy"};
    struct hpcload_field_options fields[] = {FIELD(.name = "lr", .files = low, .file_count = 2),
                                             FIELD(.name = "hr", .files = high, .file_count = 2)};
    const uint8_t expected[] = {2, 0, 12, 22, 10, 20};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_holds(take_epoch(OPTIONS(.path = sources[i], FIELDS(fields), .batch_size = 2)),
                     expected, 6);

    assert_int_equal(chdir("data"), 0);
    struct hpcload *loader = open_loader(OPTIONS(FIELDS(fields), .batch_size = 2, .prefetch = 1));
    assert_int_equal(chdir(".."), 0);
    for (int epoch = 0; epoch < 3; epoch++)
        assert_holds(take_batches(loader, SIZE_MAX), expected, 6);
    hpcload_close(loader);

    fields[1].file_count = 3;
    assert_refused(OPTIONS(.path = "data", FIELDS(fields)), HPCLOAD_ERROR_DATA,
                   "the field 'hr' has 3 samples, but 'lr' has 2");
    assert_refused(OPTIONS(.path = "data.tar", FIELDS(fields)), HPCLOAD_ERROR_IO,
                   "there is no file hr/9.npy in data.tar");
    free(absolute);
}

static void rows_of_one_array_pair_with_labels_in_another(void **state)
{
    (void)state;
    enum {
        ROWS = 50,
        WIDTH = 300
    };
    static uint8_t rows[ROWS][WIDTH], labels[ROWS][2];
    uint64_t random = 1;
    random_fill(&random, rows, sizeof rows);
    for (int i = 0; i < ROWS; i++)
        labels[i][1] = (uint8_t)i;
    write_npy("data/x.npy", "|u1", "50, 100, 3", rows, sizeof rows);
    write_npy("data/y.npy", ">i2", "50,", labels, sizeof labels);
    archive_data();

    const struct hpcload_field_options fields[] = {FIELD(.name = "x", .file = "x.npy"),
                                                   FIELD(.name = "y", .file = "y.npy")};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct buf got = take_epoch(OPTIONS(.path = sources[i], FIELDS(fields), .shuffle = true));
        assert_int_equal(got.len, ROWS * (WIDTH + 2));
        for (const uint8_t *at = got.data; at < got.data + got.len; at += WIDTH + 2) {
            int16_t label;
            memcpy(&label, at + WIDTH, 2);
            assert_memory_equal(at, rows[label], WIDTH);
        }
        buf_free(&got);
    }
    assert_holds(take_epoch(OPTIONS(.path = "data/x.npy", .batch_size = 7)), rows, sizeof rows);

    write_npy("p0.npy", "|u1", "20, 300", rows, 20 * WIDTH);
    write_npy("p1.npy", "|u1", "0, 300", rows, 0);
    write_npy("p2.npy", "|u1", "30, 300", rows[20], 30 * WIDTH);
    assert_holds(take_epoch(OPTIONS(.path = "p{0..2}.npy", .batch_size = 7)), rows, sizeof rows);
}

static void arrays_without_usable_rows_are_refused(void **state)
{
    (void)state;
    const uint8_t zeros[6] = {0};
    write_npy("none.npy", "|u1", "0, 3", zeros, 0);
    write_npy("scalar.npy", "|u1", "", zeros, 1);
    write_npy("cut.npy", "|u1", "2, 3", zeros, 5);
    write_npy("a0.npy", "|u1", "2, 3", zeros, 6);
    write_npy("a1.npy", "|u1", "3, 2", zeros, 6);
    shell(NULL, "LC_ALL=C sed 's/False/True /' a0.npy >fortran.npy");

    assert_refused(OPTIONS(.path = "none.npy"), HPCLOAD_ERROR_DATA, "none.npy holds no samples");
    assert_refused(OPTIONS(.path = "scalar.npy"), HPCLOAD_ERROR_DATA,
                   "scalar.npy: it holds a single number");
    assert_refused(OPTIONS(.path = "cut.npy"), HPCLOAD_ERROR_DATA, "cut.npy");
    assert_refused(OPTIONS(.path = "a{0..1}.npy"), HPCLOAD_ERROR_DATA,
                   "a1.npy: it holds uint8 [2]");
    assert_refused(OPTIONS(.path = "fortran.npy"), HPCLOAD_ERROR_UNSUPPORTED, "ascontiguousarray");

    struct hpcload *loader = open_loader(OPTIONS(.path = "a0.npy", .prefetch = 1));
    assert_int_equal(truncate("a0.npy", 130), 0);
    assert_epoch_fails(loader, HPCLOAD_ERROR_DATA, "a0.npy was replaced or changed");
}

static void token_files_are_cut_into_windows(void **state)
{
    (void)state;
    const uint16_t tokens[] = {0, 1, 2, 3, 4, 5, 6, 65535};
    write_bytes("data/train.bin", tokens, sizeof tokens);
    write_npy("data/more.npy", "<i4", "4,", (int32_t[]){-1, 70000, 8, 9}, 16);
    archive_data();

    struct hpcload_field_options field[] = {FIELD(.window = 3)};
    assert_holds(take_epoch(OPTIONS(.path = "data/train.bin", FIELDS(field))),
                 (int64_t[]){0, 1, 2, 3, 4, 5}, 48);

    const char *files[] = {"train.bin", "more.npy"};
    const struct hpcload_field_options both[] = {
        FIELD(.window = 4, .stride = 2, .files = files, .file_count = 2)};
    const int64_t windows[] = {0, 1, 2, 3, 2, 3, 4, 5, 4, 5, 6, 65535, -1, 70000, 8, 9};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_holds(take_epoch(OPTIONS(.path = sources[i], FIELDS(both), .batch_size = 3)),
                     windows, sizeof windows);

    field[0].dtype = HPCLOAD_FLOAT32;
    assert_refused(OPTIONS(.path = "data/train.bin", FIELDS(field)), HPCLOAD_ERROR_DATA,
                   "tokens must be integers");
    field[0].dtype = HPCLOAD_INT64;
    assert_refused(OPTIONS(.path = "data/train.bin", FIELDS(field)), HPCLOAD_ERROR_DATA,
                   "shorter than one window");
    write_text("odd.bin", "123456789");
    assert_refused(OPTIONS(.path = "odd.bin", FIELDS(field)), HPCLOAD_ERROR_DATA,
                   "odd.bin: its 9 bytes");

    field[0].dtype = HPCLOAD_UINT8;
    shell(NULL, "cp odd.bin saved.pt && cp odd.bin spoilt.npy");
    assert_refused(OPTIONS(.path = "saved.pt", FIELDS(field)), HPCLOAD_ERROR_UNSUPPORTED,
                   "saved.pt: tokens must be raw integers or a .npy");
    field[0].dtype = HPCLOAD_DTYPE_DEFAULT;
    assert_refused(OPTIONS(.path = "spoilt.npy", FIELDS(field)), HPCLOAD_ERROR_UNSUPPORTED,
                   "spoilt.npy: not a .npy file");
}

static void raw_bytes_are_padded_and_come_with_their_sizes(void **state)
{
    (void)state;
    write_text("data/a.wav", "hello");
    write_text("data/b", "");
    write_text("data/c.bin", "hi");
    write_text("data/.hpcstage", "bookkeeping, not a sample");
    archive_data();

    struct hpcload_field_options field[] = {FIELD(.kind = HPCLOAD_BYTES)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct hpcload *loader =
            open_loader(OPTIONS(.path = sources[i], FIELDS(field), .prefetch = 1));
        assert_holds(take_field(loader, "bytes_size", SIZE_MAX), (int64_t[]){5, 0, 2}, 24);
        assert_holds(take_field(loader, "bytes", SIZE_MAX), "hello\0\0\0\0\0hi\0\0\0", 15);
        hpcload_close(loader);
    }
    field[0].ndim = 1;
    field[0].shape[0] = 4;
    assert_epoch_fails(open_loader(OPTIONS(.path = "data", FIELDS(field))), HPCLOAD_ERROR_DATA,
                       "data/a.wav: it has 5 bytes");
}

static int parse_pair(void *scale, const struct hpcload_sample *sample, void *out, size_t out_bytes)
{
    if (sample->bytes != 1) {
        snprintf(sample->error, sample->error_bytes, "%s is no digit",
                 strrchr(sample->name, '/') + 1);
        return 1;
    }
    const int32_t pair[] = {(*(const char *)sample->data - '0') * *(int *)scale,
                            (int32_t)sample->index};
    memcpy(out, pair, out_bytes);
    return 0;
}

static void a_callback_decodes_other_formats(void **state)
{
    (void)state;
    write_text("data/even/a.digit", "4");
    write_text("data/odd/b.digit", "7");
    int scale = 10;
    const struct hpcload_field_options field[] = {FIELD(.decode = parse_pair, .context = &scale,
                                                        .dtype = HPCLOAD_INT32, .ndim = 1,
                                                        .shape = {2})};
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", FIELDS(field), .batch_size = 2));
    assert_holds(take_field(loader, "data", SIZE_MAX), (int32_t[]){40, 0, 70, 1}, 16);
    assert_holds(take_field(loader, "label", SIZE_MAX), (int64_t[]){0, 1}, 16);
    hpcload_close(loader);

    write_text("data/odd/c.digit", "11");
    assert_epoch_fails(open_loader(OPTIONS(.path = "data", FIELDS(field))), HPCLOAD_ERROR_DATA,
                       "data/odd/c.digit: c.digit is no digit");
}

static void a_label_that_is_no_number_is_named(void **state)
{
    (void)state;
    static const char *const texts[] = {"", "cat", "1 2", "1.5", "-", "99999999999999999999"};
    write_image("data/0.png", 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        write_text("data/0.cls", texts[i]);
        assert_epoch_fails(open_loader(OPTIONS(.path = "data")), HPCLOAD_ERROR_DATA,
                           "data/0.cls: it does not hold one whole number");
    }
}

static void the_images_of_a_sample_get_the_same_crop(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++) {
        write_image(path_of("data/%d.input.png", i), 1);
        write_image(path_of("data/%d.target.png", i), 1);
    }
    struct hpcload *loader = open_loader(
        OPTIONS(.path = "data", .image = IMAGES(.transform = HPCLOAD_RANDOM_RESIZED_CROP,
                                                .width = 4, .height = 4, .flip = true)));
    struct buf inputs = take_field(loader, "input.png", SIZE_MAX);
    assert_memory_not_equal(inputs.data, inputs.data + 48, 48);
    assert_works(hpcload_set_epoch(loader, 0));
    assert_same(take_field(loader, "target.png", SIZE_MAX), inputs);
    hpcload_close(loader);
}

static void a_mask_is_cropped_and_flipped_with_its_image(void **state)
{
    (void)state;
    uint16_t places[IMAGE_HEIGHT * IMAGE_WIDTH];
    for (size_t i = 0; i < COUNT_OF(places); i++)
        places[i] = (uint16_t)(1000 + i);
    write_image("data/0.png", 1);
    write_npy("data/0.npy", "<u2", "10, 12", places, sizeof places);

    struct hpcload_field_options fields[] = {FIELD(.suffix = "png"), FIELD(.suffix = "npy")};
    struct hpcload_options options =
        OPTIONS(.path = "data", FIELDS(fields),
                .image = IMAGES(.transform = HPCLOAD_CENTER_CROP, .width = 2, .height = 2,
                                .flip_chance = 1, .std = {1, 1, 1}));
    assert_refused(options, HPCLOAD_ERROR_USAGE, "kind=\"mask\"");
    fields[1].kind = HPCLOAD_MASK;
    fields[1].dtype = HPCLOAD_INT32;
    struct hpcload *loader = open_loader(options);
    assert_holds(take_field(loader, "npy", SIZE_MAX), (int32_t[]){1054, 1053, 1066, 1065}, 16);
    hpcload_close(loader);
}

static int give_random(void *context, const struct hpcload_sample *sample, void *out, size_t bytes)
{
    (void)context;
    memcpy(out, &sample->random, bytes);
    return 0;
}

static void a_callback_gets_other_random_numbers_for_each_repeat_and_view(void **state)
{
    (void)state;
    write_text("data/0.txt", "x");
    struct hpcload_field_options fields[] = {
        FIELD(.name = "a", .suffix = "txt", .decode = give_random, .dtype = HPCLOAD_UINT64),
        FIELD(.name = "b", .suffix = "txt", .decode = give_random, .dtype = HPCLOAD_UINT64)};
    struct buf got = take_epoch(
        OPTIONS(.path = "data", FIELDS(fields), .indices = (uint64_t[3]){0}, .index_count = 3));
    const uint64_t *numbers = (uint64_t *)got.data;
    assert_int_equal(got.len, 6 * sizeof *numbers);
    for (size_t i = 0; i < 6; i++)
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(numbers[i], numbers[j]);
    buf_free(&got);
}

/* Spoils four of twelve images, the first among them, each in another way. */
static void write_bad_images(void)
{
    struct buf bomb = {0};
    put_png_header(&bomb, &(struct png_recipe){100000, 100000, .colour = 2, .depth = 8});
    put_png_chunk(&bomb, "IDAT", "x", 1);
    write_classes("data", 12);
    write_bytes("data/c0/000.png", bomb.data, bomb.len);
    buf_free(&bomb);

    struct stat st;
    assert_int_equal(stat("data/c0/003.jpg", &st), 0);
    assert_int_equal(truncate("data/c0/003.jpg", st.st_size - 40), 0);
    assert_int_equal(unlink("data/c1/004.png"), 0);
    assert_int_equal(mkfifo("data/c1/004.png", 0644), 0);
    struct buf other = encode_png(&(struct png_recipe){3, 3, .colour = 2, .depth = 8}, 1, NULL);
    write_bytes("data/c2/002.png", other.data, other.len);
    buf_free(&other);
}

static void a_bad_image_is_named_and_the_earliest_one_wins(void **state)
{
    (void)state;
    write_bad_images();
    assert_refused(OPTIONS(.path = "data"), HPCLOAD_ERROR_DATA, "data/c0/000.png: ");
    assert_contains(hpcload_last_error(), "pixels");

    const struct hpcload_image_options *sized =
        IMAGES(.width = IMAGE_WIDTH, .height = IMAGE_HEIGHT);
    const uint64_t subset[] = {2, 3, 8, 5, 1};
    static const char *const names[] = {
        "data/c2/002.png: ", "data/c1/004.png: it is not a regular file", "data/c0/003.jpg: "};
    for (size_t skip = 0; skip < 3; skip++)
        for (int threads = 1; threads <= 4; threads++)
            assert_epoch_fails(
                open_loader(OPTIONS(.path = "data", .image = sized, .batch_size = 5,
                                    .threads = threads, .indices = subset + (skip ? 2 + skip : 0),
                                    .index_count = skip ? 3 - skip : 5)),
                skip == 1 ? HPCLOAD_ERROR_IO : HPCLOAD_ERROR_DATA, names[skip]);
}

static void substitutes_are_good_samples_and_keep_ranks_in_step(void **state)
{
    (void)state;
    write_bad_images();
    uint64_t substituted = 0;
    for (int rank = 0; rank < 2; rank++) {
        struct hpcload_options options =
            OPTIONS(.path = "data", .substitute = true, .shuffle = true, .return_index = true,
                    .batch_size = 2, .rank = rank, .world_size = 2, .threads = 3,
                    .image = IMAGES(.width = IMAGE_WIDTH, .height = IMAGE_HEIGHT));
        struct hpcload *loader = open_loader(options);
        struct buf indices = take_field(loader, "index", SIZE_MAX);
        assert_int_equal(indices.len, 6 * sizeof(int64_t));
        for (const int64_t *i = (int64_t *)indices.data; i < (int64_t *)indices.data + 6; i++)
            assert_true(*i != 0 && *i != 1 && *i != 5 && *i != 8);
        substituted += stats_of(loader).substituted;
        buf_free(&indices);

        assert_works(hpcload_set_epoch(loader, 0));
        options.threads = 1;
        options.image = NULL;
        assert_same(take_batches(loader, SIZE_MAX), take_epoch(options));
        hpcload_close(loader);
    }
    assert_int_equal(substituted, 4);

    assert_epoch_fails(open_loader(OPTIONS(.path = "data", .substitute = true,
                                           .indices = (uint64_t[]){1}, .index_count = 1)),
                       HPCLOAD_ERROR_DATA, "all are bad");
}

static void an_odd_first_sample_is_the_one_that_is_substituted(void **state)
{
    (void)state;
    write_npy("data/0.npy", "|u1", "2,", "xx", 2);
    for (int i = 1; i < 4; i++)
        write_npy(path_of("data/%d.npy", i), "|u1", "1,", "y", 1);
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", .substitute = true));
    assert_holds(take_batches(loader, SIZE_MAX), "yyyy", 4);
    assert_int_equal(stats_of(loader).substituted, 1);
    hpcload_close(loader);
}

static void a_loader_holds_a_columns_chunks_until_it_closes_or_fails(void **state)
{
    (void)state;
    struct test_column words = make_column("z"), numbers = make_column("i");
    struct hpcload_array *array =
        ARRAY(.data = "uvwxyz", .dtype = HPCLOAD_UINT8, .ndim = 2, .shape = {3, 2});
    const struct hpcload_field_options fields[] = {
        FIELD(.name = "word", .arrow = &words.stream, .kind = HPCLOAD_BYTES),
        FIELD(.name = "number", .arrow = &numbers.stream), FIELD(.name = "pair", .array = array)};
    const struct hpcload_options options = OPTIONS(FIELDS(fields), .batch_size = 2);

    struct hpcload *loader = open_loader(options);
    assert_true(words.unreleased == 2 && numbers.unreleased == 2 && words.stream.release);
    assert_holds(take_field(loader, "word", SIZE_MAX), "a\0\0bc\0def", 9);
    assert_holds(take_field(loader, "number", SIZE_MAX), (int32_t[]){0, 1, 3}, 12);
    assert_holds(take_field(loader, "pair", SIZE_MAX), "uvwxyz", 6);
    hpcload_close(loader);

    array->data = NULL;
    assert_refused(options, HPCLOAD_ERROR_USAGE, "the array 'pair': its `data` is NULL");
    array->shape[1] = -2;
    assert_refused(options, HPCLOAD_ERROR_USAGE, "its shape is negative");
    numbers.format = "tdD";
    assert_refused(options, HPCLOAD_ERROR_UNSUPPORTED, "'number': it holds the Arrow type 'tdD'");
    numbers.fails = true;
    assert_refused(options, HPCLOAD_ERROR_IO, "the column 'number': the disk has gone");
    assert_true(!words.unreleased && !numbers.unreleased);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(tensor_files_load_whatever_their_byte_order),
        scratch_test(a_tensor_of_another_shape_or_type_is_named),
        scratch_test(image_options_are_refused_where_they_would_do_nothing),
        scratch_test(lists_of_files_pair_by_position),
        scratch_test(rows_of_one_array_pair_with_labels_in_another),
        scratch_test(arrays_without_usable_rows_are_refused),
        scratch_test(a_loader_holds_a_columns_chunks_until_it_closes_or_fails),
        scratch_test(token_files_are_cut_into_windows),
        scratch_test(raw_bytes_are_padded_and_come_with_their_sizes),
        scratch_test(a_callback_decodes_other_formats),
        scratch_test(a_label_that_is_no_number_is_named),
        scratch_test(the_images_of_a_sample_get_the_same_crop),
        scratch_test(a_mask_is_cropped_and_flipped_with_its_image),
        scratch_test(a_callback_gets_other_random_numbers_for_each_repeat_and_view),
        scratch_test(a_bad_image_is_named_and_the_earliest_one_wins),
        scratch_test(substitutes_are_good_samples_and_keep_ranks_in_step),
        scratch_test(an_odd_first_sample_is_the_one_that_is_substituted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
