/* RandAugment, TrivialAugmentWide and AutoAugment, with torchvision's moves and magnitudes. */
#include "load/image/ops/operation.h"

#include <string.h>

#define POLICY " interpolation fill mask_fill v2 "
#define AUTO_BINS 10

enum policy_move {
    IDENTITY,
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X,
    TRANSLATE_Y,
    ROTATE,
    BRIGHTNESS,
    COLOR,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    AUTOCONTRAST,
    EQUALIZE,
    INVERT, /* only in AutoAugment */
};

/* What the last bin stands for. */
struct policy_reach {
    double shear, shift_share, shift_pixels, degrees, factor, bits;
};

static const struct policy_reach usual = {0.3, 150.0 / 331.0, 0, 30, 0.9, 4};
static const struct policy_reach wide = {0.99, 0, 32, 135, 0.99, 6};

/* Entry `bin` of torch.linspace, to the bit: shifts and thresholds are rounded from it. */
static double spaced(double first, double last, int bin, int bins)
{
    float step = ((float)last - (float)first) / (float)(bins - 1);
    return bin < bins / 2 ? fmaf(step, (float)bin, (float)first)
                          : fmaf(-step, (float)(bins - 1 - bin), (float)last);
}

static void make_move(const struct recipe_op *op, struct op_draw *draw, enum policy_move move,
                      int bin, int bins)
{
    static const enum hpcload_op_kind kinds[] = {
        [BRIGHTNESS] = HPCLOAD_OP_BRIGHTNESS, [COLOR] = HPCLOAD_OP_SATURATION,
        [CONTRAST] = HPCLOAD_OP_CONTRAST,     [SHARPNESS] = HPCLOAD_OP_SHARPNESS,
        [EQUALIZE] = HPCLOAD_OP_EQUALIZE,     [AUTOCONTRAST] = HPCLOAD_OP_AUTOCONTRAST,
        [INVERT] = HPCLOAD_OP_INVERT,
    };
    const struct policy_reach *reach = op->row == &op_trivial_augment ? &wide : &usual;
    double sign = op_either_sign(draw, 1);

    if (move == SHEAR_X || move == SHEAR_Y) {
        double shear = sign * spaced(0, reach->shear, bin, bins);
        op_add_warp(
            op, draw,
            (double[]){1, move == SHEAR_X ? shear : 0, 0, move == SHEAR_Y ? shear : 0, 1, 0});
    } else if (move == TRANSLATE_X || move == TRANSLATE_Y) {
        struct image_shape lead = op_lead(op, draw).image;
        double most = reach->shift_pixels +
                      reach->shift_share * (move == TRANSLATE_X ? lead.width : lead.height);
        double shift = sign * trunc(spaced(0, most, bin, bins));
        op_add_shift(op, draw, move == TRANSLATE_X ? shift : 0, move == TRANSLATE_Y ? shift : 0);
    } else if (move == ROTATE) {
        op_add_rotation(op, draw, sign * spaced(0, reach->degrees, bin, bins));
    } else if (move == POSTERIZE) {
        float lost = (float)bin / (float)((bins - 1) / reach->bits);
        edit_posterize(draw->edits, 8 - (int)round_half_even(lost));
    } else if (move == SOLARIZE) {
        edit_solarize(draw->edits,
                      op->given.v2 ? 255 * spaced(1, 0, bin, bins) : spaced(255, 0, bin, bins));
    } else if (move != IDENTITY) {
        op_add_colour(op, draw, kinds[move], 1 + sign * spaced(0, reach->factor, bin, bins));
    }
}

static int settle_bins(struct recipe_op *op, struct error *err)
{
    op->given.bins = op->given.bins ? op->given.bins : 31;
    if (op->given.bins < 2)
        return error_set(err, ERR_USAGE, "there must be two `bins` or more");
    return op_settle_warp(&op->given, HPCLOAD_NEAREST, err);
}

static int draw_trivial(const struct recipe_op *op, struct op_draw *draw)
{
    enum policy_move move = dice_below(&draw->dice, INVERT);
    make_move(op, draw, move, (int)dice_below(&draw->dice, op->given.bins), op->given.bins);
    return 0;
}

static int settle_rand(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    given->count = given->count ? given->count : 2;
    given->magnitude = given->has_magnitude || given->magnitude != 0 ? given->magnitude : 9;
    if (settle_bins(op, err))
        return err->code;
    if (given->magnitude >= given->bins || given->magnitude != floor(given->magnitude))
        return error_set(err, ERR_USAGE, "`magnitude` is a whole number below %d, not %g",
                         given->bins, given->magnitude);
    return 0;
}

static int draw_rand(const struct recipe_op *op, struct op_draw *draw)
{
    for (int i = 0; i < op->given.count; i++)
        make_move(op, draw, dice_below(&draw->dice, INVERT), (int)op->given.magnitude,
                  op->given.bins);
    return 0;
}

/* The pairs that Cubuk and others found, in "AutoAugment: Learning Augmentation Strategies from
 * Data". Each move has its chance in tenths, and its bin. */
static const struct {
    const char *name;
    struct {
        uint8_t move, tenths, bin;
    } pairs[25][2];
} learnt[] = {
    {"imagenet", {{{POSTERIZE, 4, 8}, {ROTATE, 6, 9}}, {{SOLARIZE, 6, 5}, {AUTOCONTRAST, 6}},
                  {{EQUALIZE, 8}, {EQUALIZE, 6}},      {{POSTERIZE, 6, 7}, {POSTERIZE, 6, 6}},
                  {{EQUALIZE, 4}, {SOLARIZE, 2, 4}},   {{EQUALIZE, 4}, {ROTATE, 8, 8}},
                  {{SOLARIZE, 6, 3}, {EQUALIZE, 6}},   {{POSTERIZE, 8, 5}, {EQUALIZE, 10}},
                  {{ROTATE, 2, 3}, {SOLARIZE, 6, 8}},  {{EQUALIZE, 6}, {POSTERIZE, 4, 6}},
                  {{ROTATE, 8, 8}, {COLOR, 4, 0}},     {{ROTATE, 4, 9}, {EQUALIZE, 6}},
                  {{EQUALIZE, 0}, {EQUALIZE, 8}},      {{INVERT, 6}, {EQUALIZE, 10}},
                  {{COLOR, 6, 4}, {CONTRAST, 10, 8}},  {{ROTATE, 8, 8}, {COLOR, 10, 2}},
                  {{COLOR, 8, 8}, {SOLARIZE, 8, 7}},   {{SHARPNESS, 4, 7}, {INVERT, 6}},
                  {{SHEAR_X, 6, 5}, {EQUALIZE, 10}},   {{COLOR, 4, 0}, {EQUALIZE, 6}},
                  {{EQUALIZE, 4}, {SOLARIZE, 2, 4}},   {{SOLARIZE, 6, 5}, {AUTOCONTRAST, 6}},
                  {{INVERT, 6}, {EQUALIZE, 10}},       {{COLOR, 6, 4}, {CONTRAST, 10, 8}},
                  {{EQUALIZE, 8}, {EQUALIZE, 6}}}},
    {"cifar10",
     {{{INVERT, 1}, {CONTRAST, 2, 6}},          {{ROTATE, 7, 2}, {TRANSLATE_X, 3, 9}},
      {{SHARPNESS, 8, 1}, {SHARPNESS, 9, 3}},   {{SHEAR_Y, 5, 8}, {TRANSLATE_Y, 7, 9}},
      {{AUTOCONTRAST, 5}, {EQUALIZE, 9}},       {{SHEAR_Y, 2, 7}, {POSTERIZE, 3, 7}},
      {{COLOR, 4, 3}, {BRIGHTNESS, 6, 7}},      {{SHARPNESS, 3, 9}, {BRIGHTNESS, 7, 9}},
      {{EQUALIZE, 6}, {EQUALIZE, 5}},           {{CONTRAST, 6, 7}, {SHARPNESS, 6, 5}},
      {{COLOR, 7, 7}, {TRANSLATE_X, 5, 8}},     {{EQUALIZE, 3}, {AUTOCONTRAST, 4}},
      {{TRANSLATE_Y, 4, 3}, {SHARPNESS, 2, 6}}, {{BRIGHTNESS, 9, 6}, {COLOR, 2, 8}},
      {{SOLARIZE, 5, 2}, {INVERT, 0}},          {{EQUALIZE, 2}, {AUTOCONTRAST, 6}},
      {{EQUALIZE, 2}, {EQUALIZE, 6}},           {{COLOR, 9, 9}, {EQUALIZE, 6}},
      {{AUTOCONTRAST, 8}, {SOLARIZE, 2, 8}},    {{BRIGHTNESS, 1, 3}, {COLOR, 7, 0}},
      {{SOLARIZE, 4, 5}, {AUTOCONTRAST, 9}},    {{TRANSLATE_Y, 9, 9}, {TRANSLATE_Y, 7, 9}},
      {{AUTOCONTRAST, 9}, {SOLARIZE, 8, 3}},    {{EQUALIZE, 8}, {INVERT, 1}},
      {{TRANSLATE_Y, 7, 9}, {AUTOCONTRAST, 9}}}},
    {"svhn", {{{SHEAR_X, 9, 4}, {INVERT, 2}},          {{SHEAR_Y, 9, 8}, {INVERT, 7}},
              {{EQUALIZE, 6}, {SOLARIZE, 6, 6}},       {{INVERT, 9}, {EQUALIZE, 6}},
              {{EQUALIZE, 6}, {ROTATE, 9, 3}},         {{SHEAR_X, 9, 4}, {AUTOCONTRAST, 8}},
              {{SHEAR_Y, 9, 8}, {INVERT, 4}},          {{SHEAR_Y, 9, 5}, {SOLARIZE, 2, 6}},
              {{INVERT, 9}, {AUTOCONTRAST, 8}},        {{EQUALIZE, 6}, {ROTATE, 9, 3}},
              {{SHEAR_X, 9, 4}, {SOLARIZE, 3, 3}},     {{SHEAR_Y, 8, 8}, {INVERT, 7}},
              {{EQUALIZE, 9}, {TRANSLATE_Y, 6, 6}},    {{INVERT, 9}, {EQUALIZE, 6}},
              {{CONTRAST, 3, 3}, {ROTATE, 8, 4}},      {{INVERT, 8}, {TRANSLATE_Y, 0, 2}},
              {{SHEAR_Y, 7, 6}, {SOLARIZE, 4, 8}},     {{INVERT, 6}, {ROTATE, 8, 4}},
              {{SHEAR_Y, 3, 7}, {TRANSLATE_X, 9, 3}},  {{SHEAR_X, 1, 6}, {INVERT, 6}},
              {{SOLARIZE, 7, 2}, {TRANSLATE_Y, 6, 7}}, {{SHEAR_Y, 8, 4}, {INVERT, 8}},
              {{SHEAR_X, 7, 9}, {TRANSLATE_Y, 8, 3}},  {{SHEAR_Y, 8, 5}, {AUTOCONTRAST, 7}},
              {{SHEAR_X, 7, 2}, {INVERT, 1}}}},
};

static int settle_auto(struct recipe_op *op, struct error *err)
{
    const char *name = op->given.name;
    while (name && strcmp(name, learnt[op->variant].name) != 0)
        if (++op->variant == COUNT_OF(learnt))
            return error_set(err, ERR_USAGE, "the policy is imagenet, cifar10 or svhn, not '%s'",
                             name);
    return op_settle_warp(&op->given, HPCLOAD_NEAREST, err);
}

static int draw_auto(const struct recipe_op *op, struct op_draw *draw)
{
    size_t pair = dice_below(&draw->dice, COUNT_OF(learnt->pairs));
    for (size_t i = 0; i < 2; i++)
        if (dice_below(&draw->dice, 10) < learnt[op->variant].pairs[pair][i].tenths)
            make_move(op, draw, learnt[op->variant].pairs[pair][i].move,
                      learnt[op->variant].pairs[pair][i].bin, AUTO_BINS);
    return 0;
}

const struct op_row op_rand_augment = {
    "RandAugment", OP_MIXES, " count magnitude has_magnitude bins" POLICY, draw_rand, settle_rand};
const struct op_row op_trivial_augment = {"TrivialAugmentWide", OP_MIXES, " bins" POLICY,
                                          draw_trivial, settle_bins};
const struct op_row op_auto_augment = {"AutoAugment", OP_MIXES, " name" POLICY, draw_auto,
                                       settle_auto};
