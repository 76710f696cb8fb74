#include "load/dataset/views.h"

#include <string.h>

/* A picture has more levels of grey than this. */
#define FEW_LEVELS 32

static bool same_files(const struct field *a, const struct field *b)
{
    if (a->has_rows && b->has_rows)
        return a->rows_identity == b->rows_identity;
    bool same = a->files.count == b->files.count;
    for (size_t i = 0; same && i < a->files.count; i++) {
        const struct file_entry *x = &a->files.items[i], *y = &b->files.items[i];
        same = x->source == y->source && !strcmp(x->name, y->name);
    }
    return same;
}

static const struct recipe *recipe_of(const struct image_spec *spec)
{
    static const struct recipe none;
    return spec->recipe ? spec->recipe : &none;
}

/* Whether one key would pick different parts of an image. */
static bool crops_differ(const struct image_spec *a, const struct image_spec *b)
{
    uint64_t x = recipe_of(a)->crops, y = recipe_of(b)->crops;
    if (x && y && x != y)
        return true;
    return a->transform == HPCLOAD_RANDOM_RESIZED_CROP && a->transform == b->transform &&
           (a->scale_min != b->scale_min || a->scale_max != b->scale_max ||
            a->ratio_min != b->ratio_min || a->ratio_max != b->ratio_max);
}

/* Whether one key gives two images the same part of a scene, as far as chance decides that. */
static bool draw_alike(const struct image_spec *a, const struct image_spec *b)
{
    return (a->transform == HPCLOAD_RANDOM_RESIZED_CROP) ==
               (b->transform == HPCLOAD_RANDOM_RESIZED_CROP) &&
           !crops_differ(a, b) && a->flip_chance == b->flip_chance &&
           (recipe_of(a)->geometry == recipe_of(b)->geometry ||
            !(recipe_of(a)->moves_at_random || recipe_of(b)->moves_at_random));
}

static bool same_settings(const struct views *views, size_t i, size_t j)
{
    const struct hpcload_field_options *a = &views->options[i], *b = &views->options[j];
    if (views->fields[i].kind == HPCLOAD_CUSTOM)
        return a->decode == b->decode && a->context == b->context && a->dtype == b->dtype &&
               a->ndim == b->ndim && !memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape);

    const struct image_spec *x = &views->fields[i].spec, *y = &views->fields[j].spec;
    if (x->transform != y->transform || x->width != y->width || x->height != y->height ||
        x->resize != y->resize || x->flip_chance != y->flip_chance ||
        recipe_of(x)->hash != recipe_of(y)->hash)
        return false;
    if (views->fields[i].is_mask)
        return a->dtype == b->dtype;

    bool same = x->channels == y->channels && x->layout == y->layout &&
                field_image_type(a) == field_image_type(b);
    for (size_t c = 0; same && c < x->channels && c < 3; c++)
        same = a->image->mean[c] == b->image->mean[c] && a->image->std[c] == b->image->std[c];
    same = same && a->image->mean_count == b->image->mean_count;
    for (size_t c = 0; same && c < a->image->mean_count; c++)
        same = a->image->means[c] == b->image->means[c] && a->image->stds[c] == b->image->stds[c];
    return same;
}

/* Nobody wants the same tensor twice, and crops of different ranges cannot be the same crop. Other
 * differences, as of size or channels, make an input and its target. */
static bool are_two_views(const struct views *views, size_t i, size_t j)
{
    const struct field *a = &views->fields[i], *b = &views->fields[j];
    if (a->kind != b->kind || a->is_mask != b->is_mask || a->is_raster != b->is_raster ||
        !field_draws(a))
        return false;
    return (crops_differ(&a->spec, &b->spec) || same_settings(views, i, j)) && same_files(a, b);
}

/* The lowest that is free, so that the second copies of two lists are a pair as the first are. */
static unsigned choose_view(const struct views *views, size_t i)
{
    if (views->options[i].view)
        return views->options[i].view - 1;
    uint64_t taken = 0;
    for (size_t j = 0; j < i; j++)
        if (are_two_views(views, j, i))
            taken |= UINT64_C(1) << views->fields[j].view;
    return __builtin_ctzll(~taken);
}

/* The nearest image before a mask, or else after it; one of its own view if there is any. */
static const struct field *choose_image(const struct views *views, size_t mask)
{
    const struct field *nearest = NULL;
    for (size_t step = 0; step < views->count; step++) {
        const struct field *field = &views->fields[step < mask ? mask - 1 - step : step];
        if (field->kind == HPCLOAD_IMAGE && field->view == views->fields[mask].view)
            return field;
        if (field->kind == HPCLOAD_IMAGE && !nearest)
            nearest = field;
    }
    return nearest;
}

static int follow_image(const struct views *views, size_t i, struct error *err)
{
    struct field *mask = &views->fields[i];
    const struct field *image = mask->image = choose_image(views, i);
    if (!image)
        return 0;
    mask->view = image->view;
    if (views->options[i].image == views->loaders)
        mask->spec = image->spec;
    if (mask->spec.transform == image->spec.transform && draw_alike(&mask->spec, &image->spec) &&
        recipe_of(&mask->spec)->geometry == recipe_of(&image->spec)->geometry)
        return 0;
    error_record(err, ERR_USAGE, 0, "the transform of the mask '%s' would part it from '%s'",
                 mask->name, image->name);
    return error_hint(err, "leave it out, or let it differ from the image's only in size");
}

int views_plan(const struct views *views, struct error *err)
{
    for (size_t i = 0; i < views->count; i++) {
        struct field *field = &views->fields[i];
        field->upright = views->options[i].upright;
        if ((field->kind == HPCLOAD_IMAGE || field->is_mask || field->is_raster) &&
            field_image_spec(field, views->options[i].image, err))
            return err->code;
        if (field->kind == HPCLOAD_IMAGE)
            field_image_peek(field, &views->options[i], views->store);
        field->view = choose_view(views, i);
    }
    for (size_t i = 0; i < views->count; i++)
        if (views->fields[i].is_mask && follow_image(views, i, err))
            return err->code;
    return 0;
}

static bool can_lead(const struct field *field)
{
    return field->first.width &&
           (field->spec.transform == HPCLOAD_RANDOM_RESIZED_CROP || field->spec.recipe);
}

/* A view's crop is drawn on the image that is filled first. It is exact in another only where that
 * is a whole multiple, so the smallest image that divides the view's first one leads. */
static bool leads_its_view(const struct views *views, const struct field *field)
{
    const struct field *lead = NULL;
    for (const struct field *f = views->fields; f < views->fields + views->count; f++) {
        if (f->view != field->view || !can_lead(f))
            continue;
        if (!lead || (f->first.width < lead->first.width &&
                      (f->spec.recipe || (!(lead->first.width % f->first.width) &&
                                          !(lead->first.height % f->first.height)))))
            lead = f;
    }
    return lead == field;
}

/* Masks come last, since they go where their images went. */
void views_order(const struct views *views, uint8_t order[HPCLOAD_MAX_FIELDS])
{
    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = 0; i < views->count; i++) {
            const struct field *field = &views->fields[i];
            if (turn == (field->is_mask ? 2 : !leads_its_view(views, field)))
                *order++ = (uint8_t)i;
        }
    }
}

/* ---- Pairs and masks that nobody named ---- */

/* A mask that has no image to follow stands for one. */
static bool moves_by_itself(const struct field *field)
{
    return field->kind == HPCLOAD_IMAGE || field->is_raster || (field->is_mask && !field->image);
}

/* One list under two kinds of transform, such as an augmented and a plain copy, is no pair. */
static int check_pair(const struct views *views, size_t i, struct error *err)
{
    const struct field *a = &views->fields[i];
    for (size_t j = 0; j < i; j++) {
        const struct field *b = &views->fields[j];
        if (!moves_by_itself(b) || a->view != b->view || draw_alike(&a->spec, &b->spec) ||
            views->options[i].view || views->options[j].view ||
            ((a->spec.transform != b->spec.transform || a->spec.recipe || b->spec.recipe) &&
             same_files(a, b)))
            continue;
        error_record(err, ERR_USAGE, 0,
                     "the images of '%s' and '%s' would not stay aligned, since their random crops "
                     "or flips differ",
                     b->name, a->name);
        return error_hint(err, "let their transforms differ only in size, or if they are no pair, "
                               "give one field a `view` of its own, such as 2");
    }
    return 0;
}

/* Whether an image has many levels, and few of the flat patches that make up a mask. */
static bool is_picture(const uint8_t *numbers, const struct tensor_view *view)
{
    size_t bytes = dtype_bytes(view->type), levels = 0, lit = 0, flat = 0;
    uint8_t seen[(UINT16_MAX + 1) / 8] = {0};
    for (size_t y = 0; y < view->shape[0]; y++) {
        const uint8_t *at = numbers + y * view->strides[0] * bytes;
        unsigned left = 0;
        for (size_t x = 0; x < view->shape[1]; x++, at += view->strides[1] * bytes) {
            unsigned level = bytes == 2 ? at[0] << 8 | at[1] : at[0];
            levels += !(seen[level / 8] >> level % 8 & 1);
            seen[level / 8] |= 1 << level % 8;
            lit += level != 0;
            flat += level != 0 && level == left;
            left = level;
        }
    }
    return levels > FEW_LEVELS && 2 * flat < lit;
}

static bool starts_with_picture(const struct field *field, const struct file_store *store)
{
    struct workspace space = workspace_over(store);
    const struct buf *file = &space.reader.file;
    const uint8_t *numbers;
    struct tensor_view view;
    struct error ignored;
    bool picture = !file_store_load(&space.reader, field->first_item, &ignored) &&
                   !image_decode_stored(&space.images, file->data, file->len,
                                        field->spec.max_pixels, &numbers, &view, &ignored) &&
                   is_picture(numbers, &view);
    workspace_free(&space);
    return picture;
}

/* `channels` says that a field is a picture, with two exceptions. One channel of a palette may be
 * its indices. And the loader's `channels` may be there for the other field's sake. */
static bool may_be_mask(const struct views *views, size_t i)
{
    const struct field *field = &views->fields[i];
    int channels = views->options[i].image->channels;
    if (!field->first.lossless || field->first.channels != 1)
        return false;
    if (!channels || (field->first.palette && channels == 1))
        return true;
    return channels == views->loaders->channels && !starts_with_picture(field, views->store);
}

static bool has_sides(const struct column *column, uint32_t height, uint32_t width)
{
    for (int d = 0; d + 1 < column->dims; d++)
        if (column->shape[d] == height && column->shape[d + 1] == width)
            return true;
    return false;
}

/* An array of the same sides may be the image, but only a palette suggests that: beside grey it is
 * as often the mask. */
static int check_image(const struct views *views, const struct layout *layout, size_t i,
                       struct error *err)
{
    const struct field *field = &views->fields[i], *other = NULL;
    const struct image_info *first = &field->first;
    for (const struct field *f = views->fields; !other && f < views->fields + views->count; f++)
        if (f->kind == HPCLOAD_IMAGE
                ? !same_files(field, f)
                : first->palette && !f->is_mask &&
                      has_sides(&layout->columns[f->column], first->height, first->width))
            other = f;
    if (!other || !may_be_mask(views, i))
        return 0;
    error_record(err, ERR_USAGE, 0,
                 "the field '%s' is paired with '%s', and its %s PNGs may be masks or pictures: %s",
                 field->name, other->name, field->first.palette ? "palette" : "one-channel",
                 file_store_name(views->store, field->first_item).text);
    return error_hint(err,
                      "give the field kind=\"mask\" to keep the stored numbers, or kind=\"image\"");
}

/* Whether an array looks like a map of an image, which the transform would take away from under it.
 * One of the result's size is still in place where nothing is random. */
static bool is_left_behind(const struct column *column, const struct field *image)
{
    const struct image_spec *spec = &image->spec;
    const struct recipe *recipe = recipe_of(spec);
    if (has_sides(column, spec->result.height, spec->result.width))
        return spec->flip_chance > 0 || recipe->moves_at_random ||
               spec->transform == HPCLOAD_RANDOM_RESIZED_CROP ||
               (spec->resize && spec->resize != MIN_OF(spec->width, spec->height) &&
                has_sides(column, image->first.height, image->first.width));
    return image->first.width && (spec->transform != HPCLOAD_TRANSFORM_NONE || spec->recipe) &&
           has_sides(column, image->first.height, image->first.width);
}

static int check_array(const struct views *views, const struct field *field,
                       const struct column *column, struct error *err)
{
    for (const struct field *image = views->fields; image < views->fields + views->count; image++) {
        if (!moves_by_itself(image) || !is_left_behind(column, image))
            continue;
        error_record(
            err, ERR_USAGE, 0,
            "the arrays of the field '%s' have the height and width of the images of '%s', "
            "which are cropped, resized or flipped",
            field->name, image->name);
        return error_hint(
            err,
            "give the field kind=\"mask\" to move them with the images, or kind=\"%s\" "
            "to leave them as they are",
            field->kind == HPCLOAD_ROWS ? "rows" : "tensor");
    }
    return 0;
}

/* From the last, since a target usually follows its input, and settling it may settle both. */
int views_refuse_ambiguous(const struct views *views, const struct layout *layout,
                           struct error *err)
{
    for (size_t i = views->count; i-- > 0;) {
        const struct field *field = &views->fields[i];
        bool unnamed = views->options[i].kind == HPCLOAD_KIND_AUTO;
        if (unnamed && field->kind == HPCLOAD_IMAGE && check_image(views, layout, i, err))
            return err->code;
        if (moves_by_itself(field) && check_pair(views, i, err))
            return err->code;
        if (unnamed && !field->is_raster &&
            (field->kind == HPCLOAD_TENSOR || field->kind == HPCLOAD_ROWS) &&
            check_array(views, field, &layout->columns[field->column], err))
            return err->code;
    }
    return 0;
}
