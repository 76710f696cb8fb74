/* Lists of operations through the C interface. python/tests holds each against torchvision. */
#include "../fixture.h"

#include <math.h>

#define OP(name, ...) \
    ((struct hpcload_op){sizeof(struct hpcload_op), HPCLOAD_OP_##name, __VA_ARGS__})
#define OPS(...)                               \
    .ops = (struct hpcload_op[]){__VA_ARGS__}, \
    .op_count = sizeof((struct hpcload_op[]){__VA_ARGS__}) / sizeof(struct hpcload_op)
#define ALWAYS .chance = 1

static struct buf epoch_of(const struct hpcload_image_options *image, int threads)
{
    return take_epoch(OPTIONS(.path = "data", .image = image, .batch_size = 7, .threads = threads));
}

static void deits_recipe_does_not_depend_on_the_threads(void **state)
{
    (void)state;
    write_classes("data", 60);
    const struct hpcload_image_options *deit = IMAGES(
        OPS(OP(RANDOM_RESIZED_CROP, .height = 16, .width = 16, .interpolation = HPCLOAD_BICUBIC),
            OP(HORIZONTAL_FLIP, .chance = 0.5),
            OP(TIMM_RAND_AUGMENT, .magnitude = 9, .magnitude_std = 0.5, .increasing = true,
               .interpolation = HPCLOAD_BICUBIC, .fill = {124, 116, 104}),
            OP(ERASE, .chance = 0.25, .noise = HPCLOAD_NOISE_PER_PIXEL)),
        .mean = {0.485F, 0.456F, 0.406F}, .std = {0.229F, 0.224F, 0.225F});

    struct hpcload *loader = open_loader(OPTIONS(.path = "data", .image = deit));
    const struct hpcload_field *field = hpcload_get_info(loader)->fields[0];
    assert_true(field->dtype == HPCLOAD_FLOAT32 && field->shape[1] == 3 && field->shape[3] == 16);
    assert_different(take_batches(loader, SIZE_MAX), take_batches(loader, SIZE_MAX));
    hpcload_close(loader);
    assert_same(epoch_of(deit, 1), epoch_of(deit, 5));
}

static void operations_follow_the_released_transform(void **state)
{
    (void)state;
    write_classes("data", 20);
#define CROP .transform = HPCLOAD_RANDOM_RESIZED_CROP, .width = 9, .height = 7
    assert_same(epoch_of(IMAGES(CROP, .flip_chance = 1), 2),
                epoch_of(IMAGES(CROP, OPS(OP(INVERT, ALWAYS), OP(HORIZONTAL_FLIP, ALWAYS),
                                          OP(SOLARIZE, ALWAYS))),
                         2));
}

static void zeros_mean_the_documented_defaults(void **state)
{
    (void)state;
    write_classes("data", 40);
    const struct hpcload_op pairs[][2] = {
        {OP(RAND_AUGMENT, .chance = 0),
         OP(RAND_AUGMENT, ALWAYS, .count = 2, .magnitude = 9, .bins = 31)},
        {OP(AUTO_AUGMENT, ALWAYS),
         OP(AUTO_AUGMENT, .name = "imagenet", .interpolation = HPCLOAD_NEAREST)},
        {OP(TIMM_RAND_AUGMENT, ALWAYS),
         OP(TIMM_RAND_AUGMENT, .count = 2, .magnitude = 10, .translate = {0.45, 0.45})},
        {OP(ERASE, ALWAYS), OP(ERASE, .count = 1, .scale = {0.02, 0.33}, .ratio = {0.3, 3.3})},
        {OP(PILLOW_BLUR, ALWAYS), OP(PILLOW_BLUR, .amount = {0.1, 2})},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_same(epoch_of(IMAGES(OPS(pairs[i][0])), 2), epoch_of(IMAGES(OPS(pairs[i][1])), 2));
        assert_different(epoch_of(IMAGES(OPS(pairs[i][0])), 2), epoch_of(NULL, 2));
    }
    assert_same(epoch_of(IMAGES(OPS(OP(COLOR_JITTER, ALWAYS))), 2), epoch_of(NULL, 2));
    for (size_t i = 0; i < 4; i++) {
        struct hpcload_op jitter = OP(COLOR_JITTER, ALWAYS);
        jitter.jitter[i] = 0.3;
        assert_different(epoch_of(IMAGES(OPS(jitter)), 2), epoch_of(NULL, 2));
    }
}

static void views_are_numbered_fields(void **state)
{
    (void)state;
    write_classes("data", 6);
    const struct hpcload_image_options views[] = {
        *IMAGES(OPS(OP(CENTER_CROP, .height = 4, .width = 5))),
        *IMAGES(.channels = 1, .dtype = HPCLOAD_FLOAT16),
    };
    struct hpcload_options options =
        OPTIONS(.path = "data", .image = IMAGES(.views = views, .view_count = 2));
    for (size_t i = 0; i < 2; i++) {
        struct hpcload *both = open_loader(options);
        struct hpcload *one = open_loader(OPTIONS(.path = "data", .image = &views[i]));
        assert_same(take_field(both, i ? "image.1" : "image.0", SIZE_MAX),
                    take_field(one, "image", SIZE_MAX));
        hpcload_close(both);
        hpcload_close(one);
    }
    options.image = IMAGES(.views = views, .view_count = 2, .flip = true);
    assert_refused(options, HPCLOAD_ERROR_USAGE, "goes in each view");
}

static void operations_that_make_no_sense_are_named(void **state)
{
    (void)state;
    write_classes("data", 3);
    struct hpcload_op loop = OP(SEQUENCE, .op_count = 1);
    loop.ops = &loop;
    const struct {
        struct hpcload_op op;
        const char *message;
    } cases[] = {
        {{0}, "sizeof(struct hpcload_op)"},
        {{sizeof(struct hpcload_op)}, "no `kind`"},
        {loop, "16 deep"},
        {OP(SEQUENCE, .op_count = 1), "`ops` is NULL"},
        {OP(RANDOM_CHOICE, ALWAYS), "cannot choose 1 of 0"},
        {OP(INVERT, .chance = NAN), "a chance is from 0 to 1"},
        {OP(INVERT, .weight = 2), "for a RANDOM_CHOICE"},
        {OP(VERTICAL_FLIP, .scale = {1, 2}), "RandomVerticalFlip: `scale` would have no effect"},
        {OP(RANDOM_CROP, .height = 3), "needs `height` and `width`"},
        {OP(RESIZE, .shorter = {9}, .max_size = 9), "`max_size` must be more"},
        {OP(ROTATE, .amount = {INFINITY, INFINITY}), "`amount` cannot be inf"},
        {OP(ROTATE, .interpolation = HPCLOAD_LANCZOS), "nearest, bilinear or bicubic"},
        {OP(PAD, .fill = {256}), "`fill` is from 0 to 255"},
        {OP(HUE, .amount = {0, 0.6}), "cannot range from 0 to 0.6"},
        {OP(GAUSSIAN_BLUR, .height = 3, .width = 4), "must be odd"},
        {OP(RAND_AUGMENT, .magnitude = 31), "below 31"},
        {OP(AUTO_AUGMENT, .name = "mnist"), "not 'mnist'"},
        {OP(TIMM_AUGMENT, .name = "Twirl"), "'Twirl'"},
        {OP(ERASE, .count = 17), "16 erased boxes"},
        {OP(ERASE, .noise = HPCLOAD_NOISE_PER_BOX), "uint8 images cannot be erased with noise"},
        {OP(SEQUENCE, OPS(OP(ERASE, ALWAYS), OP(INVERT, ALWAYS))), "cannot follow erasing"},
        {OP(RANDOM_ORDER, OPS(OP(INVERT, ALWAYS), OP(ERASE, ALWAYS))), "cannot follow erasing"},
        {OP(GRAYSCALE, .chance = 0.5, .channels = 1), "at another time"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(OPTIONS(.path = "data", .image = IMAGES(OPS(cases[i].op))),
                       HPCLOAD_ERROR_USAGE, cases[i].message);

    struct {
        struct hpcload_op op;
        uint64_t later;
    } newer[] = {{OP(INVERT, ALWAYS)}, {OP(INVERT, ALWAYS)}};
    newer[0].op.size = newer[1].op.size = sizeof *newer;
    const struct hpcload_image_options *image = IMAGES(.ops = &newer->op, .op_count = 2);
    assert_same(epoch_of(image, 1), epoch_of(NULL, 1));
    newer[1].later = 1;
    assert_refused(OPTIONS(.path = "data", .image = image), HPCLOAD_ERROR_TOO_NEW, "upgrade");
}

/* For the sanitizers: slivers, and results that are far larger or smaller than their input. */
static void any_list_stays_inside_its_memory(void **state)
{
    (void)state;
    write_classes("data", 8);
    const struct hpcload_op blur[] = {OP(PAD, .padding = {2, 2}),
                                      OP(GAUSSIAN_BLUR, .height = 5, .width = 3)};
    for (uint64_t seed = 0; seed < 150; seed++) {
        uint64_t dice = seed;
        struct hpcload_op ops[7];
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            int a = 1 + (int)random_below(&dice, random_below(&dice, 2) ? 4 : 70);
            int b = 1 + (int)random_below(&dice, random_below(&dice, 2) ? 4 : 70);
            enum hpcload_interpolation filter = random_below(&dice, HPCLOAD_BICUBIC + 1);
            const struct hpcload_op some[] = {
                OP(RESIZE, .height = a, .width = b, .interpolation = random_below(&dice, 10)),
                OP(RANDOM_RESIZED_CROP, .height = a, .width = b, .interpolation = filter),
                OP(RANDOM_CROP, .height = a, .width = b, .padding = {b, 0, 1, a},
                   .pad_if_needed = true, .padding_mode = random_below(&dice, 4)),
                OP(ROTATE, .amount = {-180, 180}, .expand = true, .interpolation = filter),
                OP(AFFINE, .translate = {2, 2}, .scale = {1e-5, a}, .shear = {0, 90, 90, 90},
                   .interpolation = filter),
                OP(AFFINE, .amount = {0, 90}, .interpolation = HPCLOAD_NEAREST + a % 2,
                   .as_tensor = true),
                OP(VERTICAL_FLIP, .chance = 0.5),
                OP(COLOR_JITTER, .jitter = {1, 1, 1, 0.5}, .as_tensor = a % 2),
                OP(GRAYSCALE, .channels = a % 2 ? 1 : 3),
                OP(SEQUENCE, .ops = blur, .op_count = 2),
                OP(PILLOW_BLUR, .amount = {0, a}),
                OP(TIMM_RAND_AUGMENT, .count = 6, .magnitude = 20, .magnitude_std = INFINITY,
                   .magnitude_max = 20),
            };
            ops[i] = i == 5   ? some[1]
                     : i == 6 ? OP(ERASE, .count = 3)
                              : some[random_below(&dice, COUNT_OF(some))];
        }
        const struct hpcload_image_options *image =
            IMAGES(.ops = ops, .op_count = COUNT_OF(ops), .layout = seed % 2,
                   .channels = seed % 5 ? 3 : 1);
        assert_same(epoch_of(image, 1), epoch_of(image, 2));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(deits_recipe_does_not_depend_on_the_threads),
        scratch_test(operations_follow_the_released_transform),
        scratch_test(zeros_mean_the_documented_defaults),
        scratch_test(views_are_numbered_fields),
        scratch_test(operations_that_make_no_sense_are_named),
        scratch_test(any_list_stays_inside_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
