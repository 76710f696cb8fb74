/* Resize and RandomResizedCrop. */
#include "load/image/ops/operation.h"

#include <inttypes.h>

static int settle_resize(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    int *shorter = given->shorter;
    given->interpolation = given->interpolation ? given->interpolation : HPCLOAD_BILINEAR;
    shorter[1] = shorter[1] ? shorter[1] : shorter[0];
    if (!(shorter[1] || given->max_size))
        return op_check_size(given, err);
    if (given->height || given->width)
        return error_set(err, ERR_USAGE, "give both sides, or `shorter` and `max_size`");
    if (given->max_size && given->max_size <= shorter[1])
        return error_set(err, ERR_USAGE, "`max_size` must be more than the shorter side");
    return op_check_range("shorter", (double[]){shorter[0], shorter[1]}, !!shorter[1], INFINITY,
                          err);
}

static int draw_resize(const struct recipe_op *op, struct op_draw *draw)
{
    const struct hpcload_op *given = &op->given;
    struct image_shape image = draw->edits->shape;
    uint64_t width = given->width, height = given->height;
    if (!width) {
        uint64_t shorter = MIN_OF(image.width, image.height);
        uint64_t longer = MAX_OF(image.width, image.height), most = given->max_size;
        if (given->shorter[0]) {
            uint64_t wanted = given->shorter[0] +
                              dice_below(&draw->dice, given->shorter[1] - given->shorter[0] + 1);
            longer = wanted * longer / shorter;
            shorter = wanted;
        }
        if (most && (longer > most || !given->shorter[0])) {
            shorter = most * shorter / longer;
            longer = most;
        }
        width = image.width <= image.height ? shorter : longer;
        height = image.width <= image.height ? longer : shorter;
    }
    if (!width || !height || MAX_OF(width, height) > INT32_MAX)
        return error_set(draw->err, ERR_REFUSED,
                         "an image of %" PRIu32 " x %" PRIu32 " pixels is too thin for Resize",
                         image.width, image.height);
    edit_resize(draw->edits, width, height, op_interpolation(op, draw));
    return 0;
}

static int settle_crop(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    given->interpolation = given->interpolation ? given->interpolation : HPCLOAD_BILINEAR;
    op_default_range(given->scale, 0.08, 1);
    op_default_range(given->ratio, 3.0 / 4, 4.0 / 3);
    if (op_check_size(given, err) || op_check_range("scale", given->scale, 0, INFINITY, err))
        return err->code;
    return op_check_range("ratio", given->ratio, 1.0 / IMAGE_MAX_SIDE, INFINITY, err);
}

static int draw_crop(const struct recipe_op *op, struct op_draw *draw)
{
    const struct hpcload_op *given = &op->given;
    const struct image_spec spec = {
        .scale_min = given->scale[0], given->scale[1], given->ratio[0], given->ratio[1]};
    struct image_shape lead = op_lead(op, draw).image, image = draw->edits->shape;
    struct crop box = crop_draw(&spec, lead.width, lead.height, &draw->dice);
    crop_rescale(&box, &(struct image_info){lead.width, lead.height}, image.width, image.height);
    edit_crop(draw->edits, box.x.start, box.y.start, box.x.length, box.y.length,
              (struct edit_fill){0});
    edit_resize(draw->edits, given->width, given->height, op_interpolation(op, draw));
    return 0;
}

const struct op_row op_resize = {"Resize", OP_MOVES,
                                 " height width shorter max_size interpolation v2 ", draw_resize,
                                 settle_resize};
const struct op_row op_random_resized_crop = {"RandomResizedCrop", OP_MOVES,
                                              " height width scale ratio interpolation v2 ",
                                              draw_crop, settle_crop};
