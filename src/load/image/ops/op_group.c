/* Operations that are made of others. */
#include "load/image/ops/operation.h"

static int draw_sequence(const struct recipe_op *op, struct op_draw *draw)
{
    for (size_t i = 0; i < op->given.op_count; i++)
        if (op_draw_child(&op->children[i], draw->key, draw))
            return draw->err->code;
    return 0;
}

static int draw_order(const struct recipe_op *op, struct op_draw *draw)
{
    uint8_t order[OP_MAX_CHILDREN];
    op_shuffle(draw, order, op->given.op_count);
    for (size_t i = 0; i < op->given.op_count; i++)
        if (op_draw_child(&op->children[order[i]], draw->key, draw))
            return draw->err->code;
    return 0;
}

static int settle_choice(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    given->count = MAX_OF(given->count, 1);
    if (given->op_count >= (given->distinct ? (size_t)given->count : 1))
        return 0;
    return error_set(err, ERR_USAGE, "it cannot choose %d of %zu", given->count, given->op_count);
}

static size_t choose(const struct recipe_op *op, const bool *taken, struct op_draw *draw)
{
    double total = 0;
    for (size_t i = 0; i < op->given.op_count; i++)
        total += taken[i] ? 0 : op->children[i].given.weight;

    size_t chosen = 0;
    double left = dice_between(&draw->dice, 0, total);
    for (size_t i = 0; left >= 0 && i < op->given.op_count; i++)
        if (!taken[i])
            left -= op->children[chosen = i].given.weight;
    return chosen;
}

static int draw_choice(const struct recipe_op *op, struct op_draw *draw)
{
    bool taken[OP_MAX_CHILDREN] = {false};
    for (int turn = 0; turn < op->given.count; turn++) {
        size_t chosen = choose(op, taken, draw);
        taken[chosen] = op->given.distinct;
        if (op_draw_child(&op->children[chosen], dice_branch(draw->key, turn), draw))
            return draw->err->code;
    }
    return 0;
}

const struct op_row op_sequence = {"RandomApply", OP_GROUPS, " op_count ", draw_sequence};
const struct op_row op_random_order = {"RandomOrder", OP_GROUPS, " op_count ", draw_order};
const struct op_row op_random_choice = {"RandomChoice", OP_GROUPS, " op_count count distinct ",
                                        draw_choice, settle_choice};
