/* The .npy and .pt parsers. The Python tests give them files from NumPy and PyTorch too. */
#include "../../support/support.h"
#include "encode_tensor.h"

#include "load/tensor/tensor.h"

#include <string.h>

static const struct zip_writer plain_zip = {.crcs = true};

/* Parses and copies from a block of exactly the file's size, so that a sanitizer sees overruns. */
static int load(const struct buf *file, struct buf *out, struct error *err)
{
    uint8_t *exact = malloc(MAX_OF(file->len, 1));
    assert_non_null(exact);
    memcpy(exact, file->data, file->len);
    struct tensor_view view;
    int rc = tensor_parse(exact, file->len, &view, err);
    buf_clear(out);
    if (!rc && tensor_bytes(&view) < 1 << 16) {
        tensor_copy(&view, exact, buf_reserve(out, tensor_bytes(&view) + 1));
        out->len = tensor_bytes(&view);
    }
    free(exact);
    return rc;
}

/* These two free the file. */
static void assert_holds(struct buf file, const char *expected)
{
    struct buf data = {0}, text = {0};
    struct error err;
    assert_ok(load(&file, &data, &err));
    for (size_t i = 0; i < data.len / 2; i++)
        buf_printf(&text, "%s%d", i ? " " : "", ((int16_t *)data.data)[i]);
    assert_string_equal(buf_text(&text), expected);
    buf_free(&text);
    buf_free(&data);
    buf_free(&file);
}

static void assert_refused(struct buf file, int code, const char *why)
{
    struct buf data = {0};
    struct error err;
    assert_int_equal(load(&file, &data, &err), code);
    assert_contains(err.message, why);
    buf_free(&file);
}

static void npy_files_come_out_in_c_order_and_native_bytes(void **state)
{
    (void)state;
    assert_holds(make_npy(1, NPY("'<i2'", "False", "(2, 3)")), "0 1 2 3 4 5");
    assert_holds(make_npy(2, NPY("'<i2'", "True", "(2, 3)")), "0 2 4 1 3 5");
    assert_holds(make_npy(3, NPY("'<i2'", "True", "(2, 3, 2)")), "0 6 2 8 4 10 1 7 3 9 5 11");
    assert_holds(make_npy(1, NPY("'>i2'", "False", "(3L,)")), "0 256 512");
    assert_holds(make_npy(1, NPY("'>c8'", "False", "()")), "256 0 768 512");
    assert_holds(make_npy(1, NPY("'<i2'", "False", "(99, 0)")), "");
    assert_holds(make_npy(1, "{\"shape\":(2,),\"fortran_order\":False,\"descr\":\"<i2\"}"), "0 1");
}

static void a_header_is_enough_to_find_the_rows(void **state)
{
    (void)state;
    struct buf file = make_npy(1, NPY("'<i2'", "False", "(5000000000, 3)"));
    size_t header_bytes = file.len - sizeof numbers;
    struct tensor_view view;
    struct error err;
    uint64_t file_bytes = header_bytes + UINT64_C(30000000000);
    assert_int_equal(npy_parse(file.data, header_bytes, file_bytes - 1, &view, &err), ERR_DAMAGED);
    assert_ok(npy_parse(file.data, header_bytes, file_bytes, &view, &err));
    struct tensor_view last = tensor_row(&view, UINT64_C(4999999999));
    assert_true(last.type == HPCLOAD_INT16 && last.dims == 1 && last.shape[0] == 3);
    assert_true(tensor_is_contiguous(&last));
    assert_int_equal(last.offset_bytes, file_bytes - 6);
    buf_free(&file);
}

static void npy_files_of_anything_else_are_refused(void **state)
{
    (void)state;
    assert_refused(make_npy(1, NPY("'|O'", "False", "(1,)")), ERR_UNSUPPORTED, "pickled objects");
    assert_refused(make_npy(1, NPY("'<U3'", "False", "(1,)")), ERR_UNSUPPORTED, "'<U3'");
    assert_refused(make_npy(1, NPY("[('a', '<i2')]", "False", "(1,)")), ERR_UNSUPPORTED, "records");
    assert_refused(make_npy(4, NPY("'<i2'", "False", "(1,)")), ERR_UNSUPPORTED, "too new");
    assert_refused(make_npy(1, NPY("'<i2'", "False", "(1,1,1,1,1,1,1,1,1)")), ERR_UNSUPPORTED,
                   "over 8 dimensions");
    assert_refused(make_npy(1, NPY("'<i2'", "False", "(-1,)")), ERR_DAMAGED, "header");
    assert_refused(make_npy(1, NPY("'<i2'", "False", "(18446744073709551617,)")), ERR_DAMAGED,
                   "header");
    assert_refused(make_npy(1, NPY("'<i2'", "False", "(4294967296, 4294967296)")), ERR_DAMAGED,
                   "cut short");
    assert_refused(make_npy(1, "{'descr': '<i2', 'shape': (1,)}"), ERR_DAMAGED, "header");
}

static void pt_files_honour_offset_and_strides(void **state)
{
    (void)state;
    assert_holds(make_pt_view(plain_zip, (struct view){6, {2, 3}, {3, 1}}), "6 7 8 9 10 11");
    assert_holds(make_pt_view(plain_zip, (struct view){1, {2, 2}, {4, 1}}), "1 2 5 6");
    assert_holds(make_pt_view(plain_zip, (struct view){0, {3, 2}, {1, 3}}), "0 3 1 4 2 5");
    assert_holds(make_pt_view(plain_zip, (struct view){10, {2, 2}, {0, 1}}), "10 11 10 11");
    assert_holds(make_pt_view(plain_zip, (struct view){99, {0, 2}, {2, 1}}), "");
    assert_holds(make_pt_view((struct zip_writer){.zip64 = true}, (struct view){3, {1, 2}, {9, 1}}),
                 "3 4");
}

static void a_view_never_reaches_outside_its_storage(void **state)
{
    (void)state;
    const struct view outside[] = {
        {7, {2, 3}, {3, 1}},
        {INT64_MAX, {1, 1}, {1, 1}},
        {0, {5, 1}, {INT64_C(1) << 62, 1}},
        {0, {3, 3}, {INT64_MAX, 1}},
        {0, {INT64_MAX, INT64_MAX}, {0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_refused(make_pt_view(plain_zip, outside[i]), ERR_DAMAGED, "runs past its data");
    assert_refused(make_pt_view(plain_zip, (struct view){5, {2, 1}, {-1, 1}}), ERR_UNSUPPORTED,
                   "not one plain tensor");
}

static void a_pickle_of_anything_else_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\x80\2cfractions\nFraction\nK\1\x85R.", "needs fractions.Fraction"},
        {"\x80\2}.", "holds a dict"},
        {"\x80\2].", "holds a list"},
        {"\x80\2K\1K\2\x86.", "holds a tuple"},
        {"\x80\2K\1.", "something else"},
        {"\x80\2K\1K\1\x93.", "something else"},
        {"\x80\2cm\nC\n)\x81.", "opcode 0x81"},
        {"\x80\2R.", "opcode 0x52"},
        {"\x80\2h\1.", "opcode 0x68"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(make_pt(plain_zip, cases[i][0], strlen(cases[i][0])), ERR_UNSUPPORTED,
                       cases[i][1]);

    char endless[1000];
    memset(endless, '(', sizeof endless);
    assert_refused(make_pt(plain_zip, endless, sizeof endless), ERR_UNSUPPORTED, "refused");
}

static void files_cut_anywhere_are_refused(void **state)
{
    (void)state;
    struct buf files[] = {make_npy(1, NPY("'<i2'", "False", "(12,)")),
                          make_pt_view(plain_zip, (struct view){0, {1, 1}, {1, 1}})};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct buf data = {0};
        struct error err;
        while (files[i].len--)
            assert_int_equal(load(&files[i], &data, &err), ERR_DAMAGED);
        buf_free(&files[i]);
    }
}

static void a_flipped_bit_in_a_pt_file_is_refused_or_harmless(void **state)
{
    (void)state;
    struct buf file = make_pt_view(plain_zip, (struct view){0, {3, 4}, {4, 1}}), data = {0};
    for (size_t bit = 0; bit < 8 * file.len; bit++) {
        struct error err;
        file.data[bit / 8] ^= 1 << bit % 8;
        if (load(&file, &data, &err) == 0) {
            assert_int_equal(data.len, sizeof numbers);
            assert_memory_equal(data.data, numbers, sizeof numbers);
        }
        file.data[bit / 8] ^= 1 << bit % 8;
    }
    buf_free(&file);
    buf_free(&data);
}

/* Without CRCs, so that the damage reaches the pickle. */
static void random_damage_gives_an_error_or_a_view_inside_the_file(void **state)
{
    (void)state;
    uint64_t random = 1;
    struct buf data = {0};
    for (int round = 0; round < 60000; round++) {
        struct zip_writer zip = {.zip64 = round % 2};
        struct buf file = round % 3 ? make_pt_view(zip, (struct view){1, {3, 2}, {1, 3}})
                                    : make_npy(1, NPY("'>i2'", "True", "(3, 4)"));
        for (size_t i = random_below(&random, 3); i < 3; i++)
            file.data[random_below(&random, file.len)] = file.data[random_below(&random, file.len)];
        struct error err;
        int rc = load(&file, &data, &err);
        assert_true(rc == 0 || rc == ERR_DAMAGED || rc == ERR_UNSUPPORTED);
        buf_free(&file);
    }
    buf_free(&data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_files_come_out_in_c_order_and_native_bytes),
        cmocka_unit_test(a_header_is_enough_to_find_the_rows),
        cmocka_unit_test(npy_files_of_anything_else_are_refused),
        cmocka_unit_test(pt_files_honour_offset_and_strides),
        cmocka_unit_test(a_view_never_reaches_outside_its_storage),
        cmocka_unit_test(a_pickle_of_anything_else_is_refused),
        cmocka_unit_test(files_cut_anywhere_are_refused),
        cmocka_unit_test(a_flipped_bit_in_a_pt_file_is_refused_or_harmless),
        cmocka_unit_test(random_damage_gives_an_error_or_a_view_inside_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
