/* torchvision's GaussianBlur, and Pillow's. */
#include "load/image/ops/operation.h"

#include <inttypes.h>

#define MAX_SIGMA 1000

static int settle_pillow(struct recipe_op *op, struct error *err)
{
    op_default_range(op->given.amount, 0.1, 2);
    return op_check_range("amount", op->given.amount, 0, MAX_SIGMA, err);
}

static int draw_pillow(const struct recipe_op *op, struct op_draw *draw)
{
    edit_box_blur(draw->edits, op_between(draw, op->given.amount));
    return 0;
}

static int settle_gaussian(struct recipe_op *op, struct error *err)
{
    if (op->given.height % 2 == 0 || op->given.width % 2 == 0)
        return error_set(err, ERR_USAGE, "the kernel's `height` and `width` must be odd");
    op_default_range(op->given.amount, 0.1, 2);
    return op_check_range("amount", op->given.amount, 1e-9, INFINITY, err);
}

static int draw_gaussian(const struct recipe_op *op, struct op_draw *draw)
{
    struct image_shape image = draw->edits->shape;
    uint32_t width = op->given.width, height = op->given.height;
    if (width / 2 >= image.width || height / 2 >= image.height)
        return error_set(draw->err, ERR_REFUSED,
                         "%" PRIu32 " x %" PRIu32 " pixels are too few for a blur of %" PRIu32
                         " x %" PRIu32,
                         image.width, image.height, width, height);
    edit_gaussian_blur(draw->edits, op_between(draw, op->given.amount), width, height);
    return 0;
}

const struct op_row op_pillow_blur = {"PillowBlur", OP_COLOURS, " amount ", draw_pillow,
                                      settle_pillow};
const struct op_row op_gaussian_blur = {"GaussianBlur", OP_COLOURS, " height width amount ",
                                        draw_gaussian, settle_gaussian};
