/* What the operations have in common. */
#include "load/image/ops/operation.h"

void op_default_range(double range[2], double low, double high)
{
    if (range[0] == 0 && range[1] == 0) {
        range[0] = low;
        range[1] = high;
    }
}

int op_check_range(const char *member, const double range[2], double least, double most,
                   struct error *err)
{
    if (least <= range[0] && range[0] <= range[1] && range[1] <= most)
        return 0;
    if (range[0] == range[1])
        return error_set(err, ERR_USAGE, "`%s` cannot be %g", member, range[0]);
    return error_set(err, ERR_USAGE, "`%s` cannot range from %g to %g", member, range[0], range[1]);
}

int op_check_size(const struct hpcload_op *op, struct error *err)
{
    return op->height && op->width ? 0 : error_set(err, ERR_USAGE, "it needs `height` and `width`");
}

int op_settle_warp(struct hpcload_op *op, enum hpcload_interpolation fallback, struct error *err)
{
    if (!op->interpolation)
        op->interpolation = fallback;
    if (op->interpolation > (op->as_tensor ? HPCLOAD_BILINEAR : HPCLOAD_BILINEAR_OR_BICUBIC))
        return error_set(err, ERR_USAGE, "its `interpolation` must be nearest%s",
                         op->as_tensor ? " or bilinear on a tensor" : ", bilinear or bicubic");
    return 0;
}

int op_draw_child(const struct recipe_op *child, uint64_t key, const struct op_draw *parent)
{
    if (parent->edits->subject != EDIT_IMAGE && !child->moves)
        return 0;
    struct op_draw draw = *parent;
    draw.key = key;
    draw.dice = draw.own_key = dice_branch(key, child->salt);
    if (dice_between(&draw.dice, 0, 1) >= child->given.chance)
        return 0;
    return child->row->draw(child, &draw);
}

void op_shuffle(struct op_draw *draw, uint8_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = dice_below(&draw->dice, i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

/* It rolls whatever is given, so that the choice of filter moves no later draw. */
enum hpcload_interpolation op_interpolation(const struct recipe_op *op, struct op_draw *draw)
{
    enum hpcload_interpolation given = op->given.interpolation;
    bool cubic = dice_below(&draw->dice, 2);
    if (draw->edits->subject == EDIT_MASK)
        return op->given.v2 ? HPCLOAD_NEAREST_FLOOR : HPCLOAD_NEAREST;
    if (given == HPCLOAD_BILINEAR_OR_BICUBIC)
        return cubic ? HPCLOAD_BICUBIC : HPCLOAD_BILINEAR;
    return given;
}

struct edit_fill op_fill(const struct recipe_op *op, const struct op_draw *draw)
{
    const double *fill = op->given.fill;
    if (draw->edits->subject != EDIT_IMAGE)
        return (struct edit_fill){{op->given.mask_fill}};
    return (struct edit_fill){{floor(fill[0]), floor(fill[1]), floor(fill[2])}};
}

struct op_lead op_lead(const struct recipe_op *op, struct op_draw *draw)
{
    struct buf *leads = &draw->sample->leads;
    const struct op_lead *known = (const void *)leads->data;
    for (size_t i = 0; i < leads->len / sizeof *known; i++)
        if (known[i].key == draw->own_key)
            return known[i];

    struct op_lead lead = {draw->own_key, draw->edits->shape, op->given.width, op->given.height};
    buf_put(leads, &lead, sizeof lead);
    return lead;
}
