/* Pad, CenterCrop and RandomCrop. */
#include "load/image/ops/operation.h"

#include <inttypes.h>
#include <stdlib.h>

#define PADDING " padding padding_mode fill mask_fill "

static int pad(const struct recipe_op *op, struct op_draw *draw, const int64_t sides[4])
{
    struct image_shape image = draw->edits->shape;
    int64_t cuts[4];
    uint32_t added[4];
    for (size_t i = 0; i < 4; i++) {
        cuts[i] = MAX_OF(-sides[i], 0);
        added[i] = MAX_OF(sides[i], 0);
    }
    int64_t width = image.width - cuts[0] - cuts[2], height = image.height - cuts[1] - cuts[3];
    int64_t new_width = width + added[0] + added[2], new_height = height + added[1] + added[3];
    if (width < 1 || height < 1 || MAX_OF(new_width, new_height) > INT32_MAX)
        return error_set(draw->err, ERR_REFUSED,
                         "an image of %" PRIu32 " x %" PRIu32 " pixels cannot take the padding",
                         image.width, image.height);

    struct edit_fill fill = op_fill(op, draw);
    edit_crop(draw->edits, cuts[0], cuts[1], width, height, fill);
    if (op->given.padding_mode == HPCLOAD_PAD_CONSTANT)
        edit_crop(draw->edits, -(int64_t)added[0], -(int64_t)added[1], new_width, new_height, fill);
    else
        edit_border(draw->edits, added, op->given.padding_mode);
    return 0;
}

static int draw_pad(const struct recipe_op *op, struct op_draw *draw)
{
    const int *sides = op->given.padding;
    return pad(op, draw, (int64_t[]){sides[0], sides[1], sides[2], sides[3]});
}

static int settle_size(struct recipe_op *op, struct error *err)
{
    return op_check_size(&op->given, err);
}

/* Whether a side and its crop are the lead's at one scale, but for the rounding of the smaller. */
static bool in_proportion(int64_t side, int64_t crop, int64_t lead_side, int64_t lead_crop)
{
    return llabs(side * lead_crop - lead_side * crop) < MAX_OF(crop, lead_crop);
}

static bool follows(const struct op_lead *lead, const struct recipe_op *op,
                    struct image_shape image)
{
    return in_proportion(image.width, op->given.width, lead->image.width, lead->width) &&
           in_proportion(image.height, op->given.height, lead->image.height, lead->height);
}

/* Crops where the lead does, at `left` and `top` of its own pixels. */
static void crop_like(const struct op_lead *lead, uint64_t left, uint64_t top,
                      const struct recipe_op *op, struct op_draw *draw)
{
    struct image_shape image = draw->edits->shape;
    uint32_t width = op->given.width, height = op->given.height;
    left = MIN_OF((left * width + lead->width / 2) / lead->width, image.width - width);
    top = MIN_OF((top * height + lead->height / 2) / lead->height, image.height - height);
    edit_crop(draw->edits, (int64_t)left, (int64_t)top, width, height, (struct edit_fill){0});
}

static int draw_center_crop(const struct recipe_op *op, struct op_draw *draw)
{
    struct image_shape image = draw->edits->shape;
    int64_t across = MAX_OF((int64_t)op->given.width - image.width, 0);
    int64_t down = MAX_OF((int64_t)op->given.height - image.height, 0);
    if (pad(op, draw, (int64_t[]){across / 2, down / 2, (across + 1) / 2, (down + 1) / 2}))
        return draw->err->code;

    struct op_lead lead = op_lead(op, draw);
    if (!follows(&lead, op, draw->edits->shape))
        lead = (struct op_lead){0, draw->edits->shape, op->given.width, op->given.height};
    crop_like(&lead, (uint64_t)round_half_even((lead.image.width - lead.width) / 2.0),
              (uint64_t)round_half_even((lead.image.height - lead.height) / 2.0), op, draw);
    return 0;
}

static int refuse_pair(const struct op_lead *lead, const struct recipe_op *op, struct op_draw *draw)
{
    struct image_shape image = draw->edits->shape;
    error_record(draw->err, ERR_REFUSED, 0,
                 "a random crop of %d x %d from its %" PRIu32 " x %" PRIu32
                 " pixels cannot show the same as one of %" PRIu32 " x %" PRIu32
                 " from another field's %" PRIu32 " x %" PRIu32,
                 op->given.width, op->given.height, image.width, image.height, lead->width,
                 lead->height, lead->image.width, lead->image.height);
    return error_hint(draw->err, "give each field a crop in proportion to its size, or a `view` of "
                                 "its own if they need not match");
}

static int draw_random_crop(const struct recipe_op *op, struct op_draw *draw)
{
    const struct hpcload_op *given = &op->given;
    int64_t sides[4] = {given->padding[0], given->padding[1], given->padding[2], given->padding[3]};
    int64_t lacking[2] = {given->width - (draw->edits->shape.width + sides[0] + sides[2]),
                          given->height - (draw->edits->shape.height + sides[1] + sides[3])};
    if (!given->pad_if_needed && (lacking[0] > 0 || lacking[1] > 0)) {
        error_record(draw->err, ERR_REFUSED, 0,
                     "a crop of %d x %d does not fit in its %" PRId64 " x %" PRId64 " pixels",
                     given->width, given->height, given->width - lacking[0],
                     given->height - lacking[1]);
        return error_hint(draw->err, "resize first, or set `pad_if_needed`");
    }
    for (size_t i = 0; i < 4; i++)
        sides[i] += MAX_OF(lacking[i % 2], 0);
    if (pad(op, draw, sides))
        return draw->err->code;

    struct op_lead lead = op_lead(op, draw);
    if (!follows(&lead, op, draw->edits->shape))
        return refuse_pair(&lead, op, draw);
    uint64_t top = dice_below(&draw->dice, lead.image.height - lead.height + 1);
    uint64_t left = dice_below(&draw->dice, lead.image.width - lead.width + 1);
    crop_like(&lead, left, top, op, draw);
    return 0;
}

const struct op_row op_pad = {"Pad", OP_MOVES, PADDING, draw_pad};
const struct op_row op_center_crop = {"CenterCrop", OP_MOVES,
                                      " height width padding_mode fill mask_fill ",
                                      draw_center_crop, settle_size};
const struct op_row op_random_crop = {"RandomCrop", OP_MOVES, " height width pad_if_needed" PADDING,
                                      draw_random_crop, settle_size};
