/* The operations of hpcload.h. Each has a row, defined in the file of its family and listed in
 * recipe.c. An operation touches no pixels: it draws its numbers, and adds edits to a list. */
#pragma once

#include "load/image/edit/edit.h"
#include "load/image/ops/recipe.h"
#include "load/image/pixels/dice.h"

struct recipe_op {
    struct hpcload_op given; /* with its defaults, and without its pointers */
    const struct op_row *row;
    struct recipe_op *children; /* `given.op_count` of them */
    bool moves;                 /* it or a child may move pixels */
    unsigned variant;           /* what `name` said */
    /* Tells its draws from the others'. It counts only operations of the same kind, so that two
     * recipes with the same geometry draw the same, whatever else they hold. */
    uint64_t salt;
};

/* One operation's turn on one image. */
struct op_draw {
    struct recipe_draw *sample;
    struct edit_list *edits;
    uint64_t key;     /* that children start from */
    uint64_t own_key; /* of this turn, the same in each field of the view */
    uint64_t dice;    /* starts as `own_key` */
    struct error *err;
};

enum op_effect {
    OP_COLOURS,
    OP_MOVES,
    OP_MIXES, /* it does either */
    OP_GROUPS,
};

struct op_row {
    const char *name;
    enum op_effect effect;
    const char *members; /* of hpcload_op that it reads, each between spaces */
    /* Adds the edits. It fails for an image that is too small. */
    int (*draw)(const struct recipe_op *op, struct op_draw *draw);
    /* Fills in the defaults and refuses what makes no sense; may be NULL. */
    int (*settle)(struct recipe_op *op, struct error *err);
};

extern const struct op_row op_sequence, op_random_choice, op_random_order, op_resize,
    op_center_crop, op_random_crop, op_random_resized_crop, op_pad, op_horizontal_flip,
    op_vertical_flip, op_rotate, op_affine, op_brightness, op_contrast, op_saturation, op_sharpness,
    op_hue, op_color_jitter, op_grayscale, op_solarize, op_posterize, op_equalize, op_autocontrast,
    op_invert, op_gaussian_blur, op_pillow_blur, op_rand_augment, op_trivial_augment,
    op_auto_augment, op_timm_rand_augment, op_timm_augment, op_erase;

#define OP_MAX_CHILDREN 256 /* and the most that `count` may be */

/* ---- For settling ---- */

/* Gives two zeros their default, and then checks that the range lies within two bounds. */
void op_default_range(double range[2], double low, double high);
int op_check_range(const char *member, const double range[2], double least, double most,
                   struct error *err);
int op_check_size(const struct hpcload_op *op, struct error *err);
/* Gives `interpolation` its default, and refuses those that only resize. */
int op_settle_warp(struct hpcload_op *op, enum hpcload_interpolation fallback, struct error *err);

/* ---- For drawing ---- */

/* Takes a child's turn, if its chance comes up. */
int op_draw_child(const struct recipe_op *child, uint64_t key, const struct op_draw *parent);

static inline double op_between(struct op_draw *draw, const double range[2])
{
    return dice_between(&draw->dice, range[0], range[1]);
}

static inline double op_either_sign(struct op_draw *draw, double value)
{
    return dice_below(&draw->dice, 2) ? -value : value;
}

/* The numbers below `count`, in a random order. */
void op_shuffle(struct op_draw *draw, uint8_t *order, size_t count);

enum hpcload_interpolation op_interpolation(const struct recipe_op *op, struct op_draw *draw);
struct edit_fill op_fill(const struct recipe_op *op, const struct op_draw *draw);

/* What the first field to take this turn had: its image, and the operation's size. Later fields
 * draw on that and scale the result, so that all show the same part of the scene. */
struct op_lead {
    uint64_t key;
    struct image_shape image;
    uint32_t width, height;
};

struct op_lead op_lead(const struct recipe_op *op, struct op_draw *draw);

/* Does what an operation of `kind` would with that `amount`: one of those in op_colour.c. */
void op_add_colour(const struct recipe_op *op, struct op_draw *draw, enum hpcload_op_kind kind,
                   double amount);

/* Warps by `matrix`, or as Image.rotate does. A shift moves the image by the lead's pixels. */
void op_add_warp(const struct recipe_op *op, struct op_draw *draw, const double matrix[6]);
void op_add_rotation(const struct recipe_op *op, struct op_draw *draw, double degrees);
void op_add_shift(const struct recipe_op *op, struct op_draw *draw, double right, double down);
