/* RandomRotation and RandomAffine. Which pixel is nearest can hang on a matrix's last bit, so the
 * arithmetic keeps the order of Pillow's and torchvision's. */
#include "load/image/ops/operation.h"

#include <string.h>

#define WARPING " amount center has_center interpolation fill mask_fill v2 "
#define RADIANS (M_PI / 180)

static void add_warp(const struct recipe_op *op, struct op_draw *draw, const double matrix[6],
                     uint32_t width, uint32_t height)
{
    const double *fill = op->given.fill;
    struct warp warp = {
        .interpolation = op_interpolation(op, draw),
        .fill = op_fill(op, draw),
        .as_tensor = op->given.as_tensor || (op->given.v2 && draw->edits->subject == EDIT_MASK),
        /* A policy's default fill is None rather than 0. */
        .fades_to_fill = op->row->effect != OP_MIXES || fill[0] + fill[1] + fill[2] > 0,
    };
    memcpy(warp.matrix, matrix, sizeof warp.matrix);
    edit_warp(draw->edits, &warp, width, height);
}

void op_add_warp(const struct recipe_op *op, struct op_draw *draw, const double matrix[6])
{
    add_warp(op, draw, matrix, draw->edits->shape.width, draw->edits->shape.height);
}

void op_add_shift(const struct recipe_op *op, struct op_draw *draw, double right, double down)
{
    struct image_shape lead = op_lead(op, draw).image, image = draw->edits->shape;
    op_add_warp(op, draw,
                (double[]){1, 0, -right * ((double)image.width / lead.width), 0, 1,
                           -down * ((double)image.height / lead.height)});
}

static void find_center(const struct recipe_op *op, const struct op_draw *draw, double center[2])
{
    center[0] = op->given.has_center ? op->given.center[0] : draw->edits->shape.width / 2.0;
    center[1] = op->given.has_center ? op->given.center[1] : draw->edits->shape.height / 2.0;
}

/* Makes the map start `x` and `y` further on. */
static void move_origin(double m[6], double x, double y)
{
    m[2] = m[0] * x + m[1] * y + m[2];
    m[5] = m[3] * x + m[4] * y + m[5];
}

/* The whole pixels that a row of the matrix spreads the image over. */
static uint32_t span(const double row[3], struct image_shape image, double tolerance)
{
    double low = INFINITY, high = -INFINITY;
    for (unsigned corner = 0; corner < 4; corner++) {
        double at = row[0] * (corner & 1 ? image.width : 0) +
                    row[1] * (corner & 2 ? image.height : 0) + row[2];
        at = tolerance > 0 ? trunc(at / tolerance) * tolerance : at;
        low = fmin(low, at);
        high = fmax(high, at);
    }
    return (uint32_t)fmin(ceil(high) - floor(low), INT32_MAX);
}

void op_add_rotation(const struct recipe_op *op, struct op_draw *draw, double degrees)
{
    struct image_shape image = draw->edits->shape, result = image;
    degrees = fmod(degrees, 360);
    degrees += degrees < 0 ? 360 : 0;
    double cosine = round(cos(-degrees * RADIANS) * 1e15) / 1e15;
    double sine = round(sin(-degrees * RADIANS) * 1e15) / 1e15;
    double m[6] = {cosine, sine, 0, -sine, cosine, 0}, center[2];
    find_center(op, draw, center);
    move_origin(m, -center[0], -center[1]);
    m[2] += center[0];
    m[5] += center[1];

    if (op->given.expand) {
        bool is_square_turn = cosine == 0 && !op->given.has_center;
        double tolerance = op->given.as_tensor ? 1e-4 : 0;
        result.width = is_square_turn ? image.height : span(m, image, tolerance);
        result.height = is_square_turn ? image.width : span(m + 3, image, tolerance);
        move_origin(m, ((double)image.width - result.width) / 2,
                    ((double)image.height - result.height) / 2);
    }
    add_warp(op, draw, m, result.width, result.height);
}

static int settle_rotate(struct recipe_op *op, struct error *err)
{
    if (op_settle_warp(&op->given, HPCLOAD_NEAREST, err))
        return err->code;
    return op_check_range("amount", op->given.amount, -INFINITY, INFINITY, err);
}

static int draw_rotate(const struct recipe_op *op, struct op_draw *draw)
{
    op_add_rotation(op, draw, op_between(draw, op->given.amount));
    return 0;
}

static int settle_affine(struct recipe_op *op, struct error *err)
{
    struct hpcload_op *given = &op->given;
    op_default_range(given->scale, 1, 1);
    if (settle_rotate(op, err) ||
        op_check_range("scale", given->scale, 1.0 / IMAGE_MAX_SIDE, INFINITY, err) ||
        op_check_range("shear", given->shear, -INFINITY, INFINITY, err))
        return err->code;
    return op_check_range("shear", given->shear + 2, -INFINITY, INFINITY, err);
}

/* A whole number of the lead's pixels, in the image's own. */
static double draw_shift(struct op_draw *draw, double share, uint32_t lead, uint32_t own)
{
    double most = share * lead;
    return round_half_even(dice_between(&draw->dice, -most, most)) * ((double)own / lead);
}

static int draw_affine(const struct recipe_op *op, struct op_draw *draw)
{
    const struct hpcload_op *given = &op->given;
    struct image_shape lead = op_lead(op, draw).image, image = draw->edits->shape;
    double turn = op_between(draw, given->amount) * RADIANS, center[2];
    double right = draw_shift(draw, given->translate[0], lead.width, image.width);
    double down = draw_shift(draw, given->translate[1], lead.height, image.height);
    double scale = op_between(draw, given->scale);
    double lean = tan(op_between(draw, given->shear) * RADIANS);
    double tilt = op_between(draw, given->shear + 2) * RADIANS;

    /* The inverse of: shear, turn and scale about the centre, and then shift. */
    double along = cos(turn - tilt), across = sin(turn - tilt), stretch = cos(tilt);
    double m[6] = {
        (-across * lean / stretch + cos(turn)) / scale,
        (along * lean / stretch + sin(turn)) / scale,
        0,
        -(across / stretch) / scale,
        along / stretch / scale,
        0,
    };
    find_center(op, draw, center);
    move_origin(m, -center[0] - right, -center[1] - down);
    m[2] += center[0];
    m[5] += center[1];
    op_add_warp(op, draw, m);
    return 0;
}

const struct op_row op_rotate = {"RandomRotation", OP_MOVES, " expand" WARPING, draw_rotate,
                                 settle_rotate};
const struct op_row op_affine = {"RandomAffine", OP_MOVES, " translate scale shear" WARPING,
                                 draw_affine, settle_affine};
