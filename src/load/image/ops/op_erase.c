/* RandomErasing, torchvision's and timm's. It only chooses the boxes: see normalize.h. */
#include "load/image/ops/operation.h"

#define ATTEMPTS 10

static int settle(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    given->min_count = MAX_OF(given->min_count, 1);
    given->count = given->count ? given->count : given->min_count;
    op_default_range(given->scale, 0.02, 0.33);
    op_default_range(given->ratio, 0.3, 3.3);
    if (given->noise && (given->fill[0] != 0 || given->fill[1] != 0 || given->fill[2] != 0))
        return error_set(err, ERR_USAGE, "give `fill` or `noise`, not both");
    if (op_check_range("count", (double[]){given->min_count, given->count}, 1, INFINITY, err) ||
        op_check_range("scale", given->scale, 0, 1, err))
        return err->code;
    return op_check_range("ratio", given->ratio, 1.0 / IMAGE_MAX_SIDE, INFINITY, err);
}

static void draw_box(const struct hpcload_op *given, double boxes, struct op_draw *draw)
{
    struct image_shape image = draw->edits->shape;
    struct erasures *erasures = &draw->edits->erasures;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = op_between(draw, given->scale) * image.width * image.height / boxes;
        double ratio = exp(dice_between(&draw->dice, log(given->ratio[0]), log(given->ratio[1])));
        double height = round_half_even(sqrt(area * ratio));
        double width = round_half_even(sqrt(area / ratio));
        if (height >= image.height || width >= image.width)
            continue;

        struct erased_box *box = &erasures->boxes[erasures->count++];
        box->width = (uint32_t)width;
        box->height = (uint32_t)height;
        box->top = dice_below(&draw->dice, image.height - box->height + 1);
        box->left = dice_below(&draw->dice, image.width - box->width + 1);
        box->seed = given->noise == HPCLOAD_NOISE_PER_PIXEL ? dice_next(&draw->dice) | 1 : 0;
        for (size_t c = 0; c < 3; c++)
            box->values[c] = (float)(given->noise ? dice_normal(&draw->dice) : given->fill[c]);
        return;
    }
}

static int draw_boxes(const struct recipe_op *op, struct op_draw *draw)
{
    const struct hpcload_op *given = &op->given;
    uint64_t boxes =
        given->min_count + dice_below(&draw->dice, given->count - given->min_count + 1);
    for (uint64_t i = 0; i < boxes; i++)
        draw_box(given, (double)boxes, draw);
    return 0;
}

const struct op_row op_erase = {"RandomErasing", OP_COLOURS,
                                " count min_count scale ratio fill noise ", draw_boxes, settle};
