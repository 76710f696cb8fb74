/* Crops, resizing and normalising. The Python tests compare them with torchvision too. */
#include "encode.h"

#include "load/image/normalize.h"
#include "load/image/pixels/crop.h"

#include <math.h>
#include <string.h>

static struct image_spec settled(struct image_spec spec)
{
    struct error err;
    assert_ok(image_spec_settle(&spec, &err));
    return spec;
}

/* The share of source position `input` in `output`, before the shares are made to sum to one. */
static double share(const struct crop_axis *axis, uint32_t output, uint32_t input)
{
    if (output < axis->place || output >= axis->place + axis->keep)
        return 0;
    output -= axis->place;
    if (axis->mirrored)
        output = axis->keep - 1 - output;
    double scale = axis->length / (double)axis->resized;
    double centre = ((double)(axis->skip + output) + 0.5) * scale;
    return fmax(0, 1 - fabs(input + 0.5 - centre) / fmax(scale, 1));
}

/* One output value in floating point, in a single pass. */
static double ideal(const struct crop *crop, const uint8_t *rgb, uint32_t width, uint32_t x,
                    uint32_t y, const double mix[3])
{
    double sum = 0, total = 0;
    for (uint32_t j = 0; j < crop->y.length; j++) {
        double down = share(&crop->y, y, j);
        for (uint32_t i = 0; down > 0 && i < crop->x.length; i++) {
            const uint8_t *in = rgb + 3 * ((crop->y.start + j) * width + crop->x.start + i);
            double weight = down * share(&crop->x, x, i);
            sum += weight * round(mix[0] * in[0] + mix[1] * in[1] + mix[2] * in[2]);
            total += weight;
        }
    }
    return total > 0 ? sum / total : 0;
}

static void assert_near_ideal(const uint8_t *got, const struct image_spec *spec,
                              const struct crop *crop, const uint8_t *rgb, uint32_t width)
{
    static const double mixes[][3] = {
        {1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {19595. / 65536, 38470. / 65536, 7471. / 65536}};
    size_t pixels = (size_t)spec->width * spec->height;
    for (size_t i = 0; i < pixels; i++) {
        for (size_t c = 0; c < spec->channels; c++) {
            uint8_t value =
                got[spec->layout == HPCLOAD_NCHW ? c * pixels + i : i * spec->channels + c];
            double wanted = ideal(crop, rgb, width, i % spec->width, i / spec->width,
                                  mixes[spec->channels == 1 ? 3 : c]);
            assert_true(fabs(value - wanted) <= 1.01); /* two roundings */
        }
    }
}

static void every_transform_and_layout_follows_its_plan(void **state)
{
    uint64_t random = 1;
    for (int round = 0; round < 600; round++) {
        struct png_recipe recipe = {.colour = random_below(&random, 4) ? 2 : 0, .depth = 8};
        recipe.width = 1 + random_below(&random, 50);
        recipe.height = 1 + random_below(&random, 50);
        struct image_spec spec = {.transform = round % 4, .flip_chance = 0.5};
        spec.layout = random_below(&random, 2);
        spec.channels = random_below(&random, 4) ? 3 : 1;
        spec.width = spec.transform ? 1 + random_below(&random, 36) : recipe.width;
        spec.height = spec.transform ? 1 + random_below(&random, 20) : recipe.height;
        spec.resize = random_below(&random, 2) * random_below(&random, 60);
        spec = settled(spec);

        uint8_t *rgb;
        struct error err;
        struct buf file = encode_png(&recipe, round, &rgb);
        uint8_t *got = decode_exactly(*state, file.data, file.len, spec, round, &err);
        assert_non_null(got);
        struct crop crop = crop_plan(&spec, recipe.width, recipe.height, round);
        assert_near_ideal(got, &spec, &crop, rgb, recipe.width);
        free(got);
        free(rgb);
        buf_free(&file);
    }
}

static void a_centre_crop_rounds_and_pads_as_torchvision_does(void **state)
{
    (void)state;
    struct image_spec spec = settled((struct image_spec){HPCLOAD_CENTER_CROP, 0, 224, 224, 3, 256});
    struct crop crop = crop_plan(&spec, 500, 375, 0);
    assert_int_equal(crop.x.resized, 341);
    assert_int_equal(crop.x.skip, 58); /* from 58.5 */
    assert_int_equal(crop.y.skip, 16);
    assert_int_equal(crop_plan(&spec, 256, 343, 0).y.skip, 60); /* from 59.5 */

    spec.resize = 0;
    crop = crop_plan(&spec, 221, 300, 0);
    assert_int_equal(crop.x.place, 1);
    assert_int_equal(crop.x.keep, 221);
    assert_int_equal(crop.y.skip, 38);
}

static void random_crops_keep_to_their_ranges_and_half_are_flipped(void **state)
{
    (void)state;
    struct image_spec spec =
        settled((struct image_spec){HPCLOAD_RANDOM_RESIZED_CROP, 0, 8, 8, 3, .flip_chance = 0.5,
                                    .scale_min = 0.2, .scale_max = 0.4});
    enum {
        DRAWS = 20000,
        SIDE = 1000
    };
    double areas = 0, log_ratios = 0, centres = 0, flips = 0;
    for (uint64_t key = 0; key < DRAWS; key++) {
        struct crop crop = crop_plan(&spec, SIDE, SIDE, key);
        double area = (double)crop.x.length * crop.y.length / SIDE / SIDE;
        double ratio = (double)crop.x.length / crop.y.length;
        assert_true(area > 0.199 && area < 0.401 && ratio > 0.747 && ratio < 1.337);
        assert_true(crop.x.start + crop.x.length <= SIDE && crop.y.start + crop.y.length <= SIDE);
        areas += area;
        log_ratios += log(ratio);
        centres += crop.x.start + crop.x.length / 2.0;
        flips += crop.x.mirrored;
    }
    /* Each bound is about four standard errors. */
    assert_true(fabs(areas / DRAWS - 0.3) < 0.0017);
    assert_true(fabs(log_ratios / DRAWS) < 0.005);
    assert_true(fabs(centres / DRAWS - SIDE / 2.0) < 4);
    assert_true(fabs(flips / DRAWS - 0.5) < 0.015);
}

static void a_strip_that_no_crop_fits_gives_its_middle(void **state)
{
    (void)state;
    struct image_spec spec = settled((struct image_spec){HPCLOAD_RANDOM_RESIZED_CROP, 0, 8, 8, 3});
    struct crop crop = crop_plan(&spec, 3000, 30, 1);
    assert_true(crop.x.start == 1480 && crop.x.length == 40 && crop.y.length == 30);
    crop = crop_plan(&spec, 30, 3000, 1);
    assert_true(crop.y.start == 1480 && crop.y.length == 40 && crop.x.length == 30);
}

static void the_images_of_a_sample_share_a_crop_whatever_their_sizes(void **state)
{
    (void)state;
    struct image_spec spec =
        settled((struct image_spec){HPCLOAD_RANDOM_RESIZED_CROP, 0, 8, 8, 3, .flip_chance = 0.5});
    for (uint64_t key = 0; key < 2000; key++) {
        struct image_draw draw = {key};
        struct crop alone = crop_plan(&spec, 50, 37, key);
        struct crop first = crop_plan_shared(&spec, 50, 37, &draw);
        struct crop large = crop_plan_shared(&spec, 200, 111, &draw);
        struct crop small = crop_plan_shared(&spec, 5, 1, &draw);
        assert_true(first.x.start == alone.x.start && first.x.length == alone.x.length);
        assert_true(first.y.start == alone.y.start && first.y.length == alone.y.length);
        assert_true(large.x.start == 4 * first.x.start && large.x.length == 4 * first.x.length);
        assert_true(large.y.start == 3 * first.y.start && large.y.length == 3 * first.y.length);
        assert_int_equal(large.x.mirrored, first.x.mirrored);
        assert_true(small.x.length >= 1 && small.x.start + small.x.length <= 5);
        assert_true(abs((int)(10 * small.x.start - first.x.start)) <= 10);
        assert_true(small.y.start == 0 && small.y.length == 1);
    }
}

/* A resumed run must see the crops that the first would have, after an upgrade too. */
static void what_a_key_yields_never_changes(void **state)
{
    (void)state;
    struct image_spec spec = settled((struct image_spec){HPCLOAD_RANDOM_RESIZED_CROP, 0, 8, 8, 3});
    struct crop crop = crop_plan(&spec, 500, 375, 42);
    assert_int_equal(crop.x.start, 196);
    assert_int_equal(crop.x.length, 172);
    assert_int_equal(crop.y.start, 47);
    assert_int_equal(crop.y.length, 155);
}

static void senseless_specs_are_refused(void **state)
{
    (void)state;
    struct image_spec specs[] = {
        {0, 0, 0, 8, 3},
        {0, 0, 8, IMAGE_MAX_SIDE + 1, 3},
        {0, 0, 8, 8, 2},
        {0, 0, 8, 8, 3, .scale_min = 0.5, .scale_max = 0.4},
        {0, 0, 8, 8, 3, .scale_min = NAN, .scale_max = 1},
        {0, 0, 8, 8, 3, .ratio_min = 0, .ratio_max = 1},
        {0, 0, 8, 8, 3, .ratio_min = 1, .ratio_max = INFINITY},
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        assert_int_equal(image_spec_settle(&specs[i], &err), ERR_USAGE);
    assert_int_equal(image_spec_settle(&(struct image_spec){9, 0, 8, 8, 3}, &err), ERR_TOO_NEW);
    assert_int_equal(image_spec_settle(&(struct image_spec){0, 2, 8, 8, 3}, &err), ERR_TOO_NEW);

    struct normalizer normalizer;
    const float zero = 0, one = 1, nan = NAN;
    assert_int_equal(normalizer_init(&normalizer, HPCLOAD_FLOAT32, 1, &one, &zero, true, &err),
                     ERR_USAGE);
    assert_int_equal(normalizer_init(&normalizer, HPCLOAD_FLOAT32, 1, &nan, &one, true, &err),
                     ERR_USAGE);
    assert_int_equal(normalizer_init(&normalizer, HPCLOAD_FLOAT64, 1, &one, &one, true, &err),
                     ERR_USAGE);
}

static void assert_normalises(enum hpcload_dtype type, enum hpcload_layout layout, size_t channels,
                              size_t pixels, size_t misalignment)
{
    enum {
        IMAGES = 2
    };
    const float mean[] = {0.485F, 0.456F, 0.406F}, std[] = {0.229F, 0.224F, 0.225F};
    size_t count = IMAGES * pixels * channels, width = dtype_bytes(type);
    uint8_t *in = malloc(count), *memory = malloc((count + misalignment) * width);
    assert_true(in && memory);
    uint8_t *out = memory + misalignment * width;
    random_fill(&(uint64_t){pixels}, in, count);

    struct normalizer normalizer;
    struct error err;
    assert_ok(normalizer_init(&normalizer, type, channels, mean, std, true, &err));
    normalize_images(&normalizer, layout, in, out, IMAGES, pixels);
    for (size_t i = 0; i < count; i++) {
        size_t c = (layout == HPCLOAD_NCHW ? i / pixels : i) % channels;
        if (type == HPCLOAD_FLOAT32)
            assert_true(((float *)out)[i] == ((float)in[i] / 255 - mean[c]) / std[c]);
        else
            assert_int_equal(((uint16_t *)out)[i], normalizer.tables.levels[c][in[i]]);
    }
    free(in);
    free(memory);
}

static void each_channel_is_normalised_by_its_own_numbers(void **state)
{
    (void)state;
    const size_t sizes[] = {1, 7, 64, 1001, 50001};
    for (enum hpcload_dtype type = HPCLOAD_FLOAT16; type <= HPCLOAD_FLOAT32; type++)
        for (enum hpcload_layout layout = HPCLOAD_NCHW; layout <= HPCLOAD_NHWC; layout++)
            for (size_t channels = 1; channels <= 3; channels += 2)
                for (size_t i = 0; i < COUNT_OF(sizes); i++)
                    assert_normalises(type, layout, channels, sizes[i], i + channels);
}

static void short_floats_round_to_nearest_even(void **state)
{
    (void)state;
    const struct {
        float value;
        uint16_t float16, bfloat16;
    } cases[] = {
        {1, 0x3c00, 0x3f80},           {-2, 0xc000, 0xc000},         {0x1.002p0F, 0x3c00, 0x3f80},
        {0x1.006p0F, 0x3c02, 0x3f80},  {0x1.01p0F, 0x3c04, 0x3f80},  {0x1.03p0F, 0x3c0c, 0x3f82},
        {65519, 0x7bff, 0x4780},       {65520, 0x7c00, 0x4780},      {-0x1p20F, 0xfc00, 0xc980},
        {0x1p-14F, 0x0400, 0x3880},    {0x1.8p-24F, 0x0002, 0x33c0}, {0x1p-25F, 0x0000, 0x3300},
        {0x1.02p-25F, 0x0001, 0x3301}, {0x1p-40F, 0x0000, 0x2b80},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct normalizer normalizer;
        struct error err;
        const float mean = -cases[i].value, std = 1;
        assert_ok(normalizer_init(&normalizer, HPCLOAD_FLOAT16, 1, &mean, &std, true, &err));
        assert_int_equal(normalizer.tables.levels[0][0], cases[i].float16);
        assert_ok(normalizer_init(&normalizer, HPCLOAD_BFLOAT16, 1, &mean, &std, true, &err));
        assert_int_equal(normalizer.tables.levels[0][0], cases[i].bfloat16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_transform_and_layout_follows_its_plan),
        cmocka_unit_test(a_centre_crop_rounds_and_pads_as_torchvision_does),
        cmocka_unit_test(random_crops_keep_to_their_ranges_and_half_are_flipped),
        cmocka_unit_test(a_strip_that_no_crop_fits_gives_its_middle),
        cmocka_unit_test(the_images_of_a_sample_share_a_crop_whatever_their_sizes),
        cmocka_unit_test(what_a_key_yields_never_changes),
        cmocka_unit_test(senseless_specs_are_refused),
        cmocka_unit_test(each_channel_is_normalised_by_its_own_numbers),
        cmocka_unit_test(short_floats_round_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, decoder_set_up, decoder_tear_down);
}
