/* Which fields the image options apply to, and the copies that `views` makes of them. */
#include "load/dataset/views.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool holds_arrays(const struct field *field)
{
    return field->kind == HPCLOAD_TENSOR || field->kind == HPCLOAD_ROWS;
}

/* The options that stand for a field's, where it may have several. */
static const struct hpcload_image_options *any_view(const struct hpcload_image_options *options)
{
    return options->view_count ? options->views : options;
}

static bool asks_for_floats(const struct hpcload_image_options *options)
{
    return any_view(options)->dtype || field_image_normalises(any_view(options));
}

/* The loader's options suit every array only if all are maps of one scene, and none of classes. */
static int check_together(const struct views *views, const struct tensor_view *samples,
                          struct error *err)
{
    for (size_t i = 0; i < views->count; i++) {
        const struct field *field = &views->fields[i];
        if (!field->is_raster || views->options[i].image != views->loaders)
            continue;
        for (const struct field *f = views->fields; f < views->fields + views->count; f++) {
            if (f == field || !f->is_raster)
                continue;
            int64_t skew = (int64_t)field->first.width * f->first.height -
                           (int64_t)field->first.height * f->first.width;
            bool may_be_mask = dtype_is_whole(samples[i].type) && asks_for_floats(views->loaders) &&
                               tensor_bytes(&samples[i]) / dtype_bytes(samples[i].type) ==
                                   (uint64_t)field->first.width * field->first.height;
            if (!may_be_mask && llabs(skew) < MAX_OF(field->first.width, f->first.width) +
                                                  MAX_OF(field->first.height, f->first.height))
                continue;
            error_record(err, ERR_USAGE, 0,
                         may_be_mask ? "the whole numbers of '%s' may be a mask of '%s', or values"
                                     : "the arrays of '%s' and '%s' differ in shape, so only one "
                                       "may be meant to be transformed",
                         field->name, f->name);
            return error_hint(err, "give a field kind=\"mask\" to only move it, a transform of its "
                                   "own, or kind=\"tensor\" (or \"rows\") to leave it as it is");
        }
    }
    return 0;
}

/* To train on tensors that were meant to be normalised would be worse than an error. */
static int refuse_idle(const struct views *views, bool has_images, struct error *err)
{
    static const char rule[] = "a transform, normalising and dtype apply only to images, and to "
                               "arrays that have a height and a width";
    bool moves = has_images, converts = has_images;
    for (size_t i = 0; i < views->count; i++) {
        const struct field *field = &views->fields[i];
        const struct hpcload_image_options *own = views->options[i].image;
        moves |= field->is_mask || field->is_raster;
        converts |= field->is_raster;
        if (own != views->loaders && field_image_options_used(own) &&
            !(field->kind == HPCLOAD_IMAGE || field->is_mask || field->is_raster))
            return error_set(err, ERR_USAGE, "%s, and the field '%s' holds none", rule,
                             field->name);
    }
    if ((!moves && field_image_options_used(views->loaders)) ||
        (!converts && asks_for_floats(views->loaders)))
        return error_set(err, ERR_USAGE, "%s, and this data has none", rule);
    return 0;
}

static int find_moving(const struct views *views, struct error *err)
{
    bool has_images = false;
    for (size_t i = 0; i < views->count; i++)
        has_images |= views->fields[i].kind == HPCLOAD_IMAGE;

    struct tensor_view samples[HPCLOAD_MAX_FIELDS];
    for (size_t i = 0; i < views->count; i++) {
        struct field *field = &views->fields[i];
        const struct hpcload_field_options *options = &views->options[i];
        bool is_own = options->image != views->loaders;
        field->is_mask = options->kind == HPCLOAD_MASK;
        if (field->is_mask || !holds_arrays(field) || !field_image_options_used(options->image) ||
            (!is_own && (has_images || options->kind)))
            continue;
        /* If none can be read, settling says why. */
        bool is_read = field_raster_peek(field, views->store, &samples[i]);
        field->is_raster = !is_read || samples[i].dims >= 2;
        if (!is_read)
            return 0;
        if (field->is_raster &&
            field_raster_orient(field, any_view(options->image), &samples[i], err))
            return err->code;
    }
    return check_together(views, samples, err) ? err->code : refuse_idle(views, has_images, err);
}

/* The options whose views a field takes. A mask without its own takes those of its image. */
static const struct hpcload_image_options *viewed_by(const struct views *views, size_t i)
{
    const struct field *field = &views->fields[i];
    for (size_t step = 0;
         field->is_mask && views->options[i].image == views->loaders && step < views->count;
         step++) {
        size_t other = step < i ? i - 1 - step : step;
        if (views->fields[other].kind == HPCLOAD_IMAGE)
            return views->options[other].image;
    }
    bool moves = field->kind == HPCLOAD_IMAGE || field->is_mask || field->is_raster;
    return moves ? views->options[i].image : NULL;
}

static int make_copies(struct views *views, size_t i, const struct hpcload_image_options *by,
                       bool follows_image, struct arena *names, struct error *err)
{
    size_t count = by->view_count, later = views->count - i - 1;
    struct field *fields = &views->fields[i];
    struct hpcload_field_options *options = &views->options[i];
    const char *name = fields->name;
    if (options->view)
        return error_set(err, ERR_USAGE, "the field '%s' has both `view` and `views`", name);
    if (views->count + count - 1 > HPCLOAD_MAX_FIELDS)
        return error_set(err, ERR_USAGE, "a batch has at most %d fields, with all their views",
                         HPCLOAD_MAX_FIELDS);
    char *text = arena_alloc(names, count * (strlen(name) + sizeof ".99"));
    if (!text)
        return error_set(err, ERR_NOMEM, "naming a field");

    memmove(fields + count, fields + 1, later * sizeof *fields);
    memmove(options + count, options + 1, later * sizeof *options);
    views->count += count - 1;
    for (size_t view = count; view-- > 0;) {
        fields[view] = fields[0];
        fields[view].has_copies = count > 1;
        fields[view].is_copy = view > 0;
        fields[view].name = text;
        text += snprintf(text, strlen(name) + sizeof ".99", "%s.%zu", name, view) + 1;
        options[view] = options[0];
        options[view].view = view + 1;
        options[view].image = follows_image ? views->loaders : &by->views[view];
    }
    return 0;
}

int views_make_fields(struct views *views, struct arena *names, struct error *err)
{
    if (find_moving(views, err))
        return err->code;

    const struct hpcload_image_options *by[HPCLOAD_MAX_FIELDS];
    bool has_images = false;
    for (size_t i = 0; i < views->count; i++) {
        by[i] = viewed_by(views, i);
        has_images |= views->fields[i].kind == HPCLOAD_IMAGE;
    }
    for (size_t i = views->count; i-- > 0;) {
        bool follows_image =
            has_images && views->fields[i].is_mask && views->options[i].image == views->loaders;
        if (by[i] && by[i]->view_count && make_copies(views, i, by[i], follows_image, names, err))
            return err->code;
    }
    return 0;
}
