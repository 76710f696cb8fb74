#include "load/image/ops/recipe.h"

#include "base/hash.h"
#include "base/sized.h"
#include "load/image/ops/operation.h"
#include "load/tensor/dtype.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_OP_BYTES SIZED_END_OF(struct hpcload_op, as_tensor)
#define MAX_DEPTH 16
#define MAX_OPS 4096
#define MAX_TURNS 4096 /* of operations, on one image */

static const struct op_row *const rows[] = {
    [HPCLOAD_OP_SEQUENCE] = &op_sequence,
    [HPCLOAD_OP_RANDOM_CHOICE] = &op_random_choice,
    [HPCLOAD_OP_RANDOM_ORDER] = &op_random_order,
    [HPCLOAD_OP_RESIZE] = &op_resize,
    [HPCLOAD_OP_CENTER_CROP] = &op_center_crop,
    [HPCLOAD_OP_RANDOM_CROP] = &op_random_crop,
    [HPCLOAD_OP_RANDOM_RESIZED_CROP] = &op_random_resized_crop,
    [HPCLOAD_OP_PAD] = &op_pad,
    [HPCLOAD_OP_HORIZONTAL_FLIP] = &op_horizontal_flip,
    [HPCLOAD_OP_VERTICAL_FLIP] = &op_vertical_flip,
    [HPCLOAD_OP_ROTATE] = &op_rotate,
    [HPCLOAD_OP_AFFINE] = &op_affine,
    [HPCLOAD_OP_BRIGHTNESS] = &op_brightness,
    [HPCLOAD_OP_CONTRAST] = &op_contrast,
    [HPCLOAD_OP_SATURATION] = &op_saturation,
    [HPCLOAD_OP_SHARPNESS] = &op_sharpness,
    [HPCLOAD_OP_HUE] = &op_hue,
    [HPCLOAD_OP_COLOR_JITTER] = &op_color_jitter,
    [HPCLOAD_OP_GRAYSCALE] = &op_grayscale,
    [HPCLOAD_OP_SOLARIZE] = &op_solarize,
    [HPCLOAD_OP_POSTERIZE] = &op_posterize,
    [HPCLOAD_OP_EQUALIZE] = &op_equalize,
    [HPCLOAD_OP_AUTOCONTRAST] = &op_autocontrast,
    [HPCLOAD_OP_INVERT] = &op_invert,
    [HPCLOAD_OP_GAUSSIAN_BLUR] = &op_gaussian_blur,
    [HPCLOAD_OP_PILLOW_BLUR] = &op_pillow_blur,
    [HPCLOAD_OP_RAND_AUGMENT] = &op_rand_augment,
    [HPCLOAD_OP_TRIVIAL_AUGMENT] = &op_trivial_augment,
    [HPCLOAD_OP_AUTO_AUGMENT] = &op_auto_augment,
    [HPCLOAD_OP_TIMM_RAND_AUGMENT] = &op_timm_rand_augment,
    [HPCLOAD_OP_TIMM_AUGMENT] = &op_timm_augment,
    [HPCLOAD_OP_ERASE] = &op_erase,
};

/* ---- The members that depend on the kind ---- */

static const struct op_member {
    const char *name;
    size_t offset, bytes;
    enum {
        OTHER,
        INTS,
        DOUBLES
    } type;
    double least, most;
    bool is_own; /* two fields may differ in it, and still move together */
} members[] = {
#define MEMBER(name) #name, offsetof(struct hpcload_op, name), sizeof((struct hpcload_op *)0)->name
#define SIDE IMAGE_MAX_SIDE
    {MEMBER(op_count), .is_own = true},
    {MEMBER(count), INTS, 0, OP_MAX_CHILDREN},
    {MEMBER(min_count), INTS, 0, OP_MAX_CHILDREN},
    {MEMBER(distinct)},
    {MEMBER(height), INTS, 0, SIDE, true},
    {MEMBER(width), INTS, 0, SIDE, true},
    {MEMBER(shorter), INTS, 0, SIDE, true},
    {MEMBER(max_size), INTS, 0, SIDE, true},
    {MEMBER(channels), INTS, 0, 3},
    {MEMBER(interpolation), INTS, 0, HPCLOAD_BILINEAR_ALIASED, true},
    {MEMBER(amount), DOUBLES, -SIDE, SIDE},
    {MEMBER(scale), DOUBLES, 0, SIDE},
    {MEMBER(ratio), DOUBLES, 0, SIDE},
    {MEMBER(padding), INTS, -SIDE, SIDE, true},
    {MEMBER(padding_mode), INTS, 0, HPCLOAD_PAD_SYMMETRIC, true},
    {MEMBER(pad_if_needed)},
    {MEMBER(fill), DOUBLES, -SIDE, SIDE, true},
    {MEMBER(mask_fill), .is_own = true},
    {MEMBER(noise), INTS, 0, HPCLOAD_NOISE_PER_PIXEL},
    {MEMBER(translate), DOUBLES, 0, SIDE},
    {MEMBER(shear), DOUBLES, -360, 360},
    {MEMBER(center), DOUBLES, -SIDE, SIDE, true},
    {MEMBER(has_center)},
    {MEMBER(expand)},
    {MEMBER(jitter), DOUBLES, 0, SIDE},
    {MEMBER(name)},
    {MEMBER(magnitude), DOUBLES, 0, SIDE},
    {MEMBER(has_magnitude), .is_own = true},
    {MEMBER(magnitude_std), DOUBLES, 0, INFINITY},
    {MEMBER(magnitude_max), DOUBLES, 0, 1000},
    {MEMBER(bins), INTS, 0, SIDE},
    {MEMBER(increasing)},
    {MEMBER(v2), .is_own = true},
#undef SIDE
#undef MEMBER
};

static bool reads(const struct op_row *row, const char *member)
{
    char word[32];
    snprintf(word, sizeof word, " %s ", member);
    return row->members && strstr(row->members, word);
}

static int check_member(const struct recipe_op *op, const struct op_member *member,
                        struct error *err)
{
    static const uint8_t zeros[sizeof op->given.shear];
    const void *at = (const uint8_t *)&op->given + member->offset;
    if (!memcmp(at, zeros, member->bytes))
        return 0;
    if (!reads(op->row, member->name))
        return error_set(err, ERR_USAGE, "`%s` would have no effect", member->name);

    size_t count = member->bytes / (member->type == INTS ? sizeof(int) : sizeof(double));
    for (size_t i = 0; member->type != OTHER && i < count; i++) {
        double value = member->type == INTS ? ((const int *)at)[i] : ((const double *)at)[i];
        if (!(value >= member->least && value <= member->most))
            return error_set(err, ERR_USAGE, "`%s` cannot be %g", member->name, value);
    }
    return 0;
}

static int settle(struct recipe_op *op, bool is_choice, struct error *err)
{
    struct hpcload_op *given = &op->given;
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (check_member(op, &members[i], err))
            return err->code;
    if (!(given->chance >= 0 && given->chance <= 1))
        return error_set(err, ERR_USAGE, "a chance is from 0 to 1, not %g", given->chance);
    if (given->weight != 0 && !(is_choice && given->weight > 0 && isfinite(given->weight)))
        return error_set(err, ERR_USAGE, "`weight` is a positive number, for a RANDOM_CHOICE");
    for (size_t c = 0; op->row != &op_erase && c < 3; c++)
        if (given->fill[c] < 0 || given->fill[c] >= 256)
            return error_set(err, ERR_USAGE, "`fill` is from 0 to 255, not %g", given->fill[c]);
    if (!given->has_center && (given->center[0] != 0 || given->center[1] != 0))
        return error_set(err, ERR_USAGE, "`center` needs `has_center`");

    given->chance = given->chance != 0 ? given->chance : 1;
    given->weight = given->weight != 0 ? given->weight : 1;
    return op->row->settle ? op->row->settle(op, err) : 0;
}

/* ---- Compiling ---- */

struct compilation {
    struct recipe *recipe;
    size_t ops;
    uint32_t of_kind[COUNT_OF(rows)][2]; /* how many so far, by whether they move */
    struct error *err;
};

/* The most that one image can meet. */
struct worst_case {
    size_t turns, boxes;
};

static void absorb(uint64_t *hash, const void *data, size_t bytes)
{
    *hash = dice_branch(*hash, hash64(data, bytes));
}

static void describe(const struct recipe_op *op, bool geometry_only, uint64_t *hash)
{
    const double facts[] = {(double)op->salt, op->variant, op->given.chance, op->given.weight,
                            !geometry_only && op->given.as_tensor};
    absorb(hash, facts, sizeof facts);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!geometry_only || !members[i].is_own)
            absorb(hash, (const uint8_t *)&op->given + members[i].offset, members[i].bytes);
}

static void first(const char **name, bool applies, const struct recipe_op *op)
{
    if (applies && !*name)
        *name = op->row->name;
}

static void take_note(struct recipe *recipe, const struct recipe_op *op)
{
    const struct hpcload_op *given = &op->given;
    const struct op_row *row = op->row;
    bool is_certain = given->chance == 1;
    bool is_fixed = row == &op_sequence || row == &op_pad || row == &op_center_crop ||
                    (row == &op_resize && given->shorter[0] == given->shorter[1]);
    describe(op, false, &recipe->hash);
    if (op->moves && !(is_certain && (row == &op_sequence || row == &op_resize)))
        describe(op, true, &recipe->geometry);
    if (row == &op_random_resized_crop) {
        absorb(&recipe->crops, given->scale, sizeof given->scale);
        absorb(&recipe->crops, given->ratio, sizeof given->ratio);
    }

    recipe->moves_at_random |= op->moves && !(is_certain && is_fixed);
    first(&recipe->colours, row->effect == OP_COLOURS || row->effect == OP_MIXES, op);
    bool resizes = row == &op_resize || row == &op_random_resized_crop;
    first(resizes ? &recipe->resizes_smoothly : &recipe->warps_smoothly,
          given->interpolation > HPCLOAD_NEAREST && given->interpolation != HPCLOAD_NEAREST_FLOOR,
          op);
    first(&recipe->overshoots,
          given->interpolation >= HPCLOAD_BICUBIC && given->interpolation <= HPCLOAD_LANCZOS, op);
    first(&recipe->erases, row == &op_erase, op);
    first(&recipe->adds_noise, given->noise, op);
}

static int compile_list(struct compilation *job, const struct hpcload_op *ops, size_t count,
                        const struct recipe_op *parent, unsigned depth, struct recipe_op **out,
                        struct worst_case *worst);

static int compile_op(struct compilation *job, struct recipe_op *op, bool is_choice, unsigned depth,
                      struct worst_case *worst)
{
    struct hpcload_op *given = &op->given;
    struct error *err = job->err;
    if (job->recipe->erases && op->row != &op_erase && op->row->effect != OP_GROUPS)
        return error_set(err, ERR_USAGE, "it cannot follow erasing, which acts on the result");
    if (settle(op, is_choice, err) ||
        compile_list(job, given->ops, given->op_count, op, depth + 1, &op->children, worst))
        return err->code;
    given->ops = NULL;
    given->name = NULL;

    op->moves = op->row->effect == OP_MOVES || op->row->effect == OP_MIXES;
    for (size_t i = 0; i < given->op_count; i++)
        op->moves |= op->children[i].moves;
    op->salt =
        (uint64_t)given->kind << 32 | job->of_kind[given->kind][op->moves]++ << 1 | op->moves;
    take_note(job->recipe, op);

    size_t times = MAX_OF(given->count, 1);
    worst->turns = times * (worst->turns + 1);
    worst->boxes = times * (op->row == &op_erase ? 1 : worst->boxes);
    return 0;
}

static int compile_list(struct compilation *job, const struct hpcload_op *ops, size_t count,
                        const struct recipe_op *parent, unsigned depth, struct recipe_op **out,
                        struct worst_case *worst)
{
    struct error *err = job->err;
    if (!count)
        return 0;
    if (!ops)
        return error_set(err, ERR_USAGE, "`ops` is NULL, but its count is %zu", count);
    if (count > OP_MAX_CHILDREN || depth > MAX_DEPTH || (job->ops += count) > MAX_OPS)
        return error_set(err, ERR_USAGE,
                         "there are at most %d operations, %d in a list and %d deep", MAX_OPS,
                         OP_MAX_CHILDREN, MAX_DEPTH);
    struct recipe_op *list = *out = calloc(count, sizeof *list);
    if (!list)
        return error_set(err, ERR_NOMEM, "reading the operations");

    const char *erased_before = job->recipe->erases;
    bool is_choice = parent && parent->row == &op_random_choice;
    for (size_t i = 0; i < count; i++) {
        struct recipe_op *op = &list[i];
        if (sized_copy((const char *)ops + i * ops->size, "hpcload_op", FIRST_OP_BYTES, &op->given,
                       sizeof op->given, err))
            return err->code;
        if (!op->given.kind)
            return error_set(err, ERR_USAGE, "operation %zu has no `kind`", i);
        if ((unsigned)op->given.kind >= COUNT_OF(rows))
            return error_set(err, ERR_TOO_NEW, "operation %zu is unknown to this release", i);

        struct worst_case its = {0};
        op->row = rows[op->given.kind];
        if (compile_op(job, op, is_choice, depth, &its))
            return op->row->effect == OP_GROUPS && op->children
                       ? err->code
                       : error_prefix(err, "%s", op->row->name);
        worst->turns = is_choice ? MAX_OF(worst->turns, its.turns) : worst->turns + its.turns;
        worst->boxes = is_choice ? MAX_OF(worst->boxes, its.boxes) : worst->boxes + its.boxes;
        if (worst->turns > MAX_TURNS || worst->boxes > ERASURES_MAX_BOXES)
            return error_set(err, ERR_USAGE,
                             "an image takes at most %d operations, and %d erased boxes", MAX_TURNS,
                             ERASURES_MAX_BOXES);
    }

    /* In such a group, whatever stands before an erasure may also come after it. */
    bool reorders = parent && (parent->row == &op_random_order || parent->given.count > 1);
    for (size_t i = 0; reorders && job->recipe->erases != erased_before && i < count; i++)
        if (list[i].row != &op_erase)
            return error_set(err, ERR_USAGE, "%s cannot follow erasing, which acts on the result",
                             list[i].row->name);
    return 0;
}

int recipe_compile(struct recipe *recipe, const struct hpcload_op *ops, size_t count,
                   struct error *err)
{
    struct compilation job = {.recipe = recipe, .err = err};
    recipe->count = count;
    return compile_list(&job, ops, count, NULL, 0, &recipe->ops, &(struct worst_case){0});
}

static void free_list(struct recipe_op *list, size_t count)
{
    for (size_t i = 0; list && i < count; i++)
        free_list(list[i].children, list[i].given.op_count);
    free(list);
}

void recipe_free(struct recipe *recipe)
{
    free_list(recipe->ops, recipe->count);
}

static bool fills_fit(const struct recipe_op *list, size_t count, enum hpcload_dtype type,
                      double *misfit)
{
    uint8_t value[DTYPE_MAX_BYTES];
    for (size_t i = 0; i < count; i++)
        if (!dtype_store(type, *misfit = list[i].given.mask_fill, value) ||
            !fills_fit(list[i].children, list[i].given.op_count, type, misfit))
            return false;
    return true;
}

bool recipe_fills_fit(const struct recipe *recipe, enum hpcload_dtype type, double *misfit)
{
    return fills_fit(recipe->ops, recipe->count, type, misfit);
}

void recipe_draw_free(struct recipe_draw *draw)
{
    buf_free(&draw->edits.memory);
    buf_free(&draw->leads);
}

int recipe_draw(const struct recipe *recipe, uint64_t key, struct recipe_draw *draw,
                struct error *err)
{
    const struct op_draw top = {.sample = draw, .edits = &draw->edits, .err = err};
    for (size_t i = 0; i < recipe->count; i++)
        if (op_draw_child(&recipe->ops[i], key, &top))
            return err->code;
    return draw->leads.failed ? error_set(err, ERR_NOMEM, "transforming an image") : 0;
}
