/* Operations on colour that have at most one number, and ColorJitter, which is four of them. */
#include "load/image/ops/operation.h"

void op_add_colour(const struct recipe_op *op, struct op_draw *draw, enum hpcload_op_kind kind,
                   double amount)
{
    struct edit_list *edits = draw->edits;
    bool as_tensor = op->given.as_tensor;
    switch (kind) {
    case HPCLOAD_OP_BRIGHTNESS:
        edit_brightness(edits, amount);
        break;
    case HPCLOAD_OP_CONTRAST:
        edit_contrast(edits, amount, as_tensor);
        break;
    case HPCLOAD_OP_SATURATION:
        edit_saturation(edits, amount, as_tensor);
        break;
    case HPCLOAD_OP_SHARPNESS:
        edit_sharpness(edits, amount);
        break;
    case HPCLOAD_OP_HUE:
        edit_hue(edits, amount, as_tensor);
        break;
    case HPCLOAD_OP_POSTERIZE:
        edit_posterize(edits, (int)amount);
        break;
    case HPCLOAD_OP_EQUALIZE:
        edit_equalize(edits);
        break;
    case HPCLOAD_OP_AUTOCONTRAST:
        edit_autocontrast(edits);
        break;
    default:
        edit_solarize(edits, kind == HPCLOAD_OP_INVERT ? 0 : amount);
    }
}

static int settle_amount(struct recipe_op *op, struct error *err)
{
    if (op->row == &op_hue)
        return op_check_range("amount", op->given.amount, -0.5, 0.5, err);
    return op_check_range("amount", op->given.amount, 0, op->row == &op_posterize ? 8 : INFINITY,
                          err);
}

static int draw_amount(const struct recipe_op *op, struct op_draw *draw)
{
    op_add_colour(op, draw, op->given.kind, op_between(draw, op->given.amount));
    return 0;
}

static int settle_jitter(struct recipe_op *op, struct error *err)
{
    double hue = op->given.jitter[3];
    return hue <= 0.5 ? 0 : error_set(err, ERR_USAGE, "hue moves by at most 0.5, not %g", hue);
}

static int draw_jitter(const struct recipe_op *op, struct op_draw *draw)
{
    static const enum hpcload_op_kind kinds[] = {HPCLOAD_OP_BRIGHTNESS, HPCLOAD_OP_CONTRAST,
                                                 HPCLOAD_OP_SATURATION, HPCLOAD_OP_HUE};
    uint8_t order[COUNT_OF(kinds)];
    op_shuffle(draw, order, COUNT_OF(kinds));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        enum hpcload_op_kind kind = kinds[order[i]];
        double most = op->given.jitter[order[i]];
        if (most > 0)
            op_add_colour(op, draw, kind,
                          kind == HPCLOAD_OP_HUE
                              ? dice_between(&draw->dice, -most, most)
                              : dice_between(&draw->dice, fmax(1 - most, 0), 1 + most));
    }
    return 0;
}

static int settle_grey(struct recipe_op *op, struct error *err)
{
    return op->given.channels == 2 ? error_set(err, ERR_USAGE, "grey has 1 or 3 channels") : 0;
}

static int draw_grey(const struct recipe_op *op, struct op_draw *draw)
{
    uint32_t channels = op->given.channels;
    edit_grey(draw->edits, channels ? channels : draw->edits->shape.channels, op->given.as_tensor);
    return 0;
}

#define BY_AMOUNT OP_COLOURS, " amount ", draw_amount, settle_amount

const struct op_row op_brightness = {"brightness", BY_AMOUNT};
const struct op_row op_contrast = {"contrast", BY_AMOUNT};
const struct op_row op_saturation = {"saturation", BY_AMOUNT};
const struct op_row op_hue = {"hue", BY_AMOUNT};
const struct op_row op_sharpness = {"RandomAdjustSharpness", BY_AMOUNT};
const struct op_row op_solarize = {"RandomSolarize", BY_AMOUNT};
const struct op_row op_posterize = {"RandomPosterize", BY_AMOUNT};
const struct op_row op_equalize = {"RandomEqualize", OP_COLOURS, .draw = draw_amount};
const struct op_row op_autocontrast = {"RandomAutocontrast", OP_COLOURS, .draw = draw_amount};
const struct op_row op_invert = {"RandomInvert", OP_COLOURS, .draw = draw_amount};
const struct op_row op_color_jitter = {"ColorJitter", OP_COLOURS, " jitter ", draw_jitter,
                                       settle_jitter};
const struct op_row op_grayscale = {"Grayscale", OP_COLOURS, " channels ", draw_grey, settle_grey};
