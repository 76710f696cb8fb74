/* The two flips. */
#include "load/image/ops/operation.h"

static int draw_flip(const struct recipe_op *op, struct op_draw *draw)
{
    edit_flip(draw->edits, op->row == &op_vertical_flip);
    return 0;
}

const struct op_row op_horizontal_flip = {"RandomHorizontalFlip", OP_MOVES, .draw = draw_flip};
const struct op_row op_vertical_flip = {"RandomVerticalFlip", OP_MOVES, .draw = draw_flip};
