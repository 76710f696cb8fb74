/* The JPEG decoder with libraries that are older, newer or other than we know. The functions here
 * stand in front of the real ones. */
#include "encode.h"

#include "load/image/codec/entropy.h"
#include "load/image/codec/jpeg.h"

#include <dlfcn.h>
#include <jerror.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static struct {
    const char *copyright;
    bool moved; /* the private structure starts with another member */
    enum {
        SAME_CALL,
        NO_CALL,
        NUMBER_FOR_BLOCKS,
        NUMBERS_IN_BLOCKS,
        ARGUMENTS_SWAPPED
    } call;            /* how it calls the member */
    bool other_blocks; /* the blocks of a foreign decoder give other pixels */
} library;

struct jpeg_error_mgr *jpeg_std_error(struct jpeg_error_mgr *errors)
{
    static const char *messages[512];
    REAL(jpeg_std_error)(errors);
    if (library.copyright) {
        memcpy(messages, errors->jpeg_message_table,
               (errors->last_jpeg_message + 1) * sizeof *messages);
        messages[JMSG_COPYRIGHT] = library.copyright;
        errors->jpeg_message_table = messages;
    }
    return errors;
}

/* What a caller finds in a library whose structure has moved on. */
static struct {
    void *added;
    struct entropy_module known;
} shown;
static struct jpeg_entropy_decoder *hidden;
static unsigned starts, skips;

static void show_moved(j_decompress_ptr codec)
{
    if (!library.moved)
        return;
    hidden = codec->entropy;
    memcpy(&shown.known, hidden, sizeof shown.known);
    codec->entropy = (void *)&shown;
}

static void restore(j_decompress_ptr codec)
{
    if (codec->entropy != (void *)&shown)
        return;
    assert_memory_equal(&shown.known, hidden, sizeof shown.known);
    codec->entropy = hidden;
}

boolean jpeg_start_decompress(j_decompress_ptr codec)
{
    boolean started = REAL(jpeg_start_decompress)(codec);
    starts++;
    show_moved(codec);
    return started;
}

/* libjpeg calls this itself for the header, when it has no such structure yet. */
int jpeg_consume_input(j_decompress_ptr codec)
{
    restore(codec);
    int status = REAL(jpeg_consume_input)(codec);
    if (codec->entropy)
        show_moved(codec);
    return status;
}

JDIMENSION jpeg_read_scanlines(j_decompress_ptr codec, JSAMPARRAY rows, JDIMENSION wanted)
{
    if (library.call) {
        __typeof__(shown.known.decode_mcu) member =
            ((struct entropy_module *)codec->entropy)->decode_mcu;
        JBLOCKROW *numbers = codec->mem->alloc_small((j_common_ptr)codec, JPOOL_IMAGE, 128);
        memset(numbers, 1, 128);
        if (library.call == NUMBER_FOR_BLOCKS)
            member(codec, (void *)numbers[0]);
        if (library.call == NUMBERS_IN_BLOCKS)
            member(codec, numbers);
        if (library.call == ARGUMENTS_SWAPPED)
            member((void *)numbers[0], (void *)codec);
        return wanted;
    }
    JDIMENSION got = REAL(jpeg_read_scanlines)(codec, rows, wanted);
    /* Only entropy.c sets `client_data`. Rows that libjpeg skips come here without memory. */
    if (library.other_blocks && codec->client_data && got && rows && wanted > 1)
        rows[0][codec->output_width] ^= 1;
    return got;
}

JDIMENSION jpeg_skip_scanlines(j_decompress_ptr codec, JDIMENSION rows)
{
    skips++;
    return REAL(jpeg_skip_scanlines)(codec, rows);
}

static int enter_test(void **state)
{
    (void)state;
    memset(&library, 0, sizeof library);
    starts = 0;
    return 0;
}

static void this_library_passes_whatever_its_year(void **state)
{
    (void)state;
    assert_int_equal(jpeg_trial_run(), JPEG_TRUSTED);
    library.copyright = "Copyright (C) 1991-2099 The libjpeg-turbo Project and many others";
    assert_int_equal(jpeg_trial_run(), JPEG_TRUSTED);
}

static void a_changed_call_is_found_without_following_its_arguments(void **state)
{
    (void)state;
    for (library.call = NO_CALL; library.call <= ARGUMENTS_SWAPPED; library.call++)
        assert_int_equal(jpeg_trial_run(), JPEG_OTHER_CALL);
}

static void a_moved_member_is_found_before_anything_is_written(void **state)
{
    (void)state;
    library.moved = true;
    assert_int_equal(jpeg_trial_run(), JPEG_OTHER_LAYOUT);
    assert_int_equal(starts, 1);
    assert_null(shown.added);
    assert_non_null(shown.known.start_pass);
}

static void one_wrong_pixel_is_enough_to_fail(void **state)
{
    (void)state;
    library.other_blocks = true;
    assert_int_equal(jpeg_trial_run(), JPEG_OTHER_PIXELS);
}

static void an_old_release_is_not_asked_for_what_it_gets_wrong(void **state)
{
    (void)state;
    library.copyright = "Copyright (C) 1991-2017 The libjpeg-turbo Project and many others";
    const struct jpeg_recipe grey = {64, 64, 1, 2, 2}, progressive = {64, 64, 3, 2, 2, true};
    const struct region region = {35, 31, 9, 9};
    void *reader = jpeg_reader_new(true);
    assert_non_null(reader);

    for (int i = 0; i < 2; i++) {
        struct buf file = encode_jpeg(i ? &progressive : &grey, 1);
        uint8_t *rgb = decode_whole_jpeg(&file);
        struct image_info info;
        struct pixels got;
        struct error err;
        skips = 0;
        assert_ok(jpeg_codec.open(reader, file.data, file.len, &info, &err));
        assert_ok(jpeg_codec.read(reader, &region, false, &got, &err));
        assert_true(i ? skips == 0 : skips == 1 && got.stride_bytes == grey.width);
        assert_is_region(&got, &region, rgb, 64);
        free(rgb);
        buf_free(&file);
    }
    jpeg_codec.free_reader(reader);
}

#define trial_test(test) cmocka_unit_test_setup(test, enter_test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        trial_test(this_library_passes_whatever_its_year),
        trial_test(a_changed_call_is_found_without_following_its_arguments),
        trial_test(a_moved_member_is_found_before_anything_is_written),
        trial_test(one_wrong_pixel_is_enough_to_fail),
        trial_test(an_old_release_is_not_asked_for_what_it_gets_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
