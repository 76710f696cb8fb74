/* timm's AugmentOp, and its RandAugment of them. */
#include "load/image/ops/operation.h"

#include <string.h>

#define LEVELLED                                                                         \
    " magnitude has_magnitude magnitude_std magnitude_max interpolation fill mask_fill " \
    "translate max_size "
#define FULL_MAGNITUDE 10.0
#define RAND_MOVES 15

/* How a level, which is 1 at the full magnitude, becomes an edit. */
enum timm_rule {
    PLAIN,
    FACTOR,
    FACTOR_EITHER_WAY,
    BITS,
    BITS_FALLING,
    BITS_FROM_FOUR,
    THRESHOLD,
    THRESHOLD_FALLING,
    LIFT,
    DESATURATE,
    BLUR,
    BLUR_UP_TO,
    TURN,
    SHEAR,
    SHIFT_SHARE,
    SHIFT_PIXELS,
};

static const struct timm_move {
    const char *name;
    enum timm_rule rule;
    enum hpcload_op_kind kind;
    bool vertical;
} moves[] = {
    /* RandAugment's are the first RAND_MOVES, or with `increasing` those that end six later. */
    {"Posterize", BITS},
    {"Solarize", THRESHOLD},
    {"Color", FACTOR, HPCLOAD_OP_SATURATION},
    {"Contrast", FACTOR, HPCLOAD_OP_CONTRAST},
    {"Brightness", FACTOR, HPCLOAD_OP_BRIGHTNESS},
    {"Sharpness", FACTOR, HPCLOAD_OP_SHARPNESS},

    {"AutoContrast", PLAIN, HPCLOAD_OP_AUTOCONTRAST},
    {"Equalize", PLAIN, HPCLOAD_OP_EQUALIZE},
    {"Invert", PLAIN, HPCLOAD_OP_INVERT},
    {"SolarizeAdd", LIFT},
    {"Rotate", TURN},
    {"ShearX", SHEAR},
    {"ShearY", SHEAR, .vertical = true},
    {"TranslateXRel", SHIFT_SHARE},
    {"TranslateYRel", SHIFT_SHARE, .vertical = true},

    {"PosterizeIncreasing", BITS_FALLING},
    {"SolarizeIncreasing", THRESHOLD_FALLING},
    {"ColorIncreasing", FACTOR_EITHER_WAY, HPCLOAD_OP_SATURATION},
    {"ContrastIncreasing", FACTOR_EITHER_WAY, HPCLOAD_OP_CONTRAST},
    {"BrightnessIncreasing", FACTOR_EITHER_WAY, HPCLOAD_OP_BRIGHTNESS},
    {"SharpnessIncreasing", FACTOR_EITHER_WAY, HPCLOAD_OP_SHARPNESS},

    {"PosterizeOriginal", BITS_FROM_FOUR},
    {"TranslateX", SHIFT_PIXELS},
    {"TranslateY", SHIFT_PIXELS, .vertical = true},
    {"Desaturate", DESATURATE},
    {"GaussianBlur", BLUR},
    {"GaussianBlurRand", BLUR_UP_TO},
};

enum {
    FIRST_INCREASING = 6
};

static double draw_level(const struct hpcload_op *given, struct op_draw *draw)
{
    double magnitude = given->magnitude;
    if (isinf(given->magnitude_std))
        magnitude = dice_between(&draw->dice, 0, magnitude);
    else if (given->magnitude_std > 0)
        magnitude += given->magnitude_std * dice_normal(&draw->dice);
    return fmin(fmax(magnitude, 0), given->magnitude_max) / FULL_MAGNITUDE;
}

static void move_pixels(const struct recipe_op *op, struct op_draw *draw,
                        const struct timm_move *move, double level)
{
    bool vertical = move->vertical;
    if (move->rule == TURN) {
        op_add_rotation(op, draw, level * 30);
    } else if (move->rule == SHEAR) {
        double shear = level * 0.3;
        op_add_warp(op, draw, (double[]){1, vertical ? 0 : shear, 0, vertical ? shear : 0, 1, 0});
    } else {
        struct image_shape lead = op_lead(op, draw).image;
        double shift = move->rule == SHIFT_PIXELS ? level * op->given.max_size
                                                  : level * op->given.translate[vertical] *
                                                        (vertical ? lead.height : lead.width);
        op_add_shift(op, draw, vertical ? 0 : -shift, vertical ? -shift : 0);
    }
}

static void make_move(const struct recipe_op *op, struct op_draw *draw,
                      const struct timm_move *move)
{
    struct edit_list *edits = draw->edits;
    double level = draw_level(&op->given, draw), either_way = op_either_sign(draw, level);
    int bits = (int)(level * 4), threshold = (int)fmin(level * 256, 256);
    switch (move->rule) {
    case PLAIN:
    case FACTOR:
        op_add_colour(op, draw, move->kind, level * 1.8 + 0.1);
        break;
    case FACTOR_EITHER_WAY:
        op_add_colour(op, draw, move->kind, fmax(1 + either_way * 0.9, 0.1));
        break;
    case BITS:
    case BITS_FROM_FOUR:
        edit_posterize(edits, move->rule == BITS ? bits : 4 + bits);
        break;
    case BITS_FALLING:
        edit_posterize(edits, 4 - bits);
        break;
    case THRESHOLD:
    case THRESHOLD_FALLING:
        edit_solarize(edits, move->rule == THRESHOLD ? threshold : 256 - threshold);
        break;
    case LIFT:
        edit_lift_shadows(edits, (int)fmin(level * 110, 128));
        break;
    case DESATURATE:
        op_add_colour(op, draw, HPCLOAD_OP_SATURATION, 1 - fmin(0.5 + 0.5 * level, 1));
        break;
    case BLUR:
        edit_box_blur(edits, fmin(0.1 + 1.9 * level, 2));
        break;
    case BLUR_UP_TO:
        edit_box_blur(edits, dice_between(&draw->dice, 0.1, 2 * fmin(level, 1)));
        break;
    default:
        move_pixels(op, draw, move, either_way);
    }
}

static int settle_levels(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    if (!given->has_magnitude && given->magnitude == 0)
        given->magnitude = FULL_MAGNITUDE;
    given->magnitude_max = given->magnitude_max != 0 ? given->magnitude_max : FULL_MAGNITUDE;
    given->max_size = given->max_size ? given->max_size : 250;
    op_default_range(given->translate, 0.45, 0.45);
    return op_settle_warp(given, HPCLOAD_BILINEAR_OR_BICUBIC, err);
}

static int settle_one(struct recipe_op *op, struct error *err)
{
    const char *name = op->given.name ? op->given.name : "";
    while (strcmp(name, moves[op->variant].name) != 0)
        if (++op->variant == COUNT_OF(moves))
            return error_set(err, ERR_USAGE, "timm has no operation with the `name` '%s'", name);
    return settle_levels(op, err);
}

static int draw_one(const struct recipe_op *op, struct op_draw *draw)
{
    make_move(op, draw, &moves[op->variant]);
    return 0;
}

static int settle_rand(struct recipe_op *op, struct error *err)
{
    op->given.count = op->given.count ? op->given.count : 2;
    return settle_levels(op, err);
}

static int draw_rand(const struct recipe_op *op, struct op_draw *draw)
{
    const struct timm_move *first = moves + (op->given.increasing ? FIRST_INCREASING : 0);
    for (int i = 0; i < op->given.count; i++)
        if (dice_below(&draw->dice, 2))
            make_move(op, draw, first + dice_below(&draw->dice, RAND_MOVES));
    return 0;
}

const struct op_row op_timm_augment = {"timm's AugmentOp", OP_MIXES, " name" LEVELLED, draw_one,
                                       settle_one};
const struct op_row op_timm_rand_augment = {"timm's RandAugment", OP_MIXES,
                                            " count increasing" LEVELLED, draw_rand, settle_rand};
