#include "load/api/options.h"

#include "base/buf.h"
#include "base/sized.h"
#include "load/api/ranks.h"
#include "load/fields/field.h"

#include <string.h>

#define MAX_BATCH_SIZE (1 << 30)
#define MAX_THREADS 1024
#define MAX_PREFETCH 1024

/* Where each structure ended in the first release. No caller has a shorter one. */
#define FIRST_OPTIONS_BYTES SIZED_END_OF(struct hpcload_options, cache_bytes)
#define FIRST_FIELD_BYTES SIZED_END_OF(struct hpcload_field_options, context)
#define FIRST_IMAGE_BYTES SIZED_END_OF(struct hpcload_image_options, max_pixels)

static int copy_image(const void *given, struct hpcload_image_options *out, struct error *err)
{
    if (sized_copy(given, "hpcload_image_options", FIRST_IMAGE_BYTES, out, sizeof *out, err))
        return err->code;
    if ((unsigned)out->scaling > HPCLOAD_SCALE_BY_TYPE || (unsigned)out->axes > HPCLOAD_HWC)
        return error_set(err, ERR_TOO_NEW, "`scaling` or `axes` is unknown to this release");
    if (out->mean_count && !(out->means && out->stds))
        return error_set(err, ERR_USAGE, "`means` and `stds` must each hold `mean_count` numbers");
    return 0;
}

static int read_image(struct loader_options *options, const struct hpcload_image_options *given,
                      struct hpcload_image_options *out, struct error *err)
{
    if (copy_image(given, out, err))
        return err->code;
    size_t count = out->view_count;
    if (!count)
        return 0;
    if (!out->views || count > COUNT_OF(options->views) - options->view_count)
        return error_set(err, ERR_USAGE, "`views` must hold `view_count` views, at most %d in all",
                         HPCLOAD_MAX_FIELDS);
    out->view_count = 0;
    if (field_image_options_used(out))
        return error_set(err, ERR_USAGE,
                         "with `views`, every other image option goes in each view");

    struct hpcload_image_options *views = &options->views[options->view_count];
    for (size_t i = 0; i < count; i++) {
        if (copy_image((const char *)out->views + i * out->views->size, &views[i], err))
            return err->code;
        if (views[i].view_count)
            return error_set(err, ERR_USAGE, "a view cannot have `views`");
    }
    out->views = views;
    out->view_count = count;
    options->view_count += count;
    return 0;
}

static int check_list(const char *what, const char *const *list, size_t count, struct error *err)
{
    if (count && !list)
        return error_set(err, ERR_USAGE, "`%s` is NULL, but its count is %zu", what, count);
    for (size_t i = 0; i < count; i++)
        if (!list[i] || !*list[i])
            return error_set(err, ERR_USAGE, "entry %zu of `%s` is empty", i, what);
    return 0;
}

static int check_field(const struct hpcload_field_options *field, struct error *err)
{
    if (!field_kind(field->kind) || (unsigned)field->dtype > HPCLOAD_COMPLEX128)
        return error_set(err, ERR_TOO_NEW, "its kind or dtype is unknown to this release");
    if (!!field->suffix + !!field->files + !!field->file + !!field->array + !!field->arrow > 1)
        return error_set(err, ERR_USAGE,
                         "give only one of `suffix`, `files`, `file`, `array` and `arrow`");
    if (field->member && (field->array || field->arrow || field->kind == HPCLOAD_BYTES))
        return error_set(err, ERR_USAGE, "`member` is for arrays in .npz files");
    if ((field->name && !*field->name) || (field->suffix && !*field->suffix))
        return error_set(err, ERR_USAGE, "its name or suffix is empty");
    if ((field->offset || field->has_offset) && !field->window)
        return error_set(err, ERR_USAGE, "`offset` is for tokens, which need a `window`");
    if (field->view > HPCLOAD_MAX_FIELDS)
        return error_set(err, ERR_USAGE, "`view` is from 1 to %d", HPCLOAD_MAX_FIELDS);
    if (field->ndim < 0 || field->ndim >= HPCLOAD_MAX_DIMS)
        return error_set(err, ERR_USAGE, "a sample has at most %d dimensions, not %d",
                         HPCLOAD_MAX_DIMS - 1, field->ndim);
    for (int i = 0; i < field->ndim; i++)
        if (field->shape[i] < 0)
            return error_set(err, ERR_USAGE, "its shape is negative");
    return check_list("files", field->files, field->file_count, err);
}

static int read_field(struct loader_options *options, size_t i, struct error *err)
{
    const struct hpcload_field_options *first = options->all.fields;
    struct hpcload_field_options *field = &options->fields[i];

    int rc = sized_copy((const char *)first + i * first->size, "hpcload_field_options",
                        FIRST_FIELD_BYTES, field, sizeof *field, err);
    if (rc)
        return rc;
    if (field->image && (rc = read_image(options, field->image, &options->images[i], err)))
        return rc;
    field->image = field->image ? &options->images[i] : &options->image;
    return check_field(field, err);
}

static int read_fields(struct loader_options *options, struct error *err)
{
    struct hpcload_options *all = &options->all;
    if (all->field_count > HPCLOAD_MAX_FIELDS || (all->field_count && !all->fields))
        return error_set(err, ERR_USAGE, "`fields` must hold `field_count` fields, at most %d",
                         HPCLOAD_MAX_FIELDS);
    if (all->image && read_image(options, all->image, &options->image, err))
        return err->code;
    for (size_t i = 0; i < all->field_count; i++)
        if (read_field(options, i, err))
            return error_prefix(err, "field %zu", i);

    for (size_t i = all->field_count; i < HPCLOAD_MAX_FIELDS; i++)
        options->fields[i].image = &options->image;
    all->image = &options->image;
    all->fields = options->fields;
    return 0;
}

static int check_choices(const struct hpcload_options *all, struct error *err)
{
    if (all->path && all->path_count)
        return error_set(err, ERR_USAGE, "give `path` or `paths`, not both");
    if (all->path && !*all->path)
        return error_set(err, ERR_USAGE, "`path` is empty");
    if ((unsigned)all->format > HPCLOAD_FILES)
        return error_set(err, ERR_TOO_NEW, "`format` is unknown to this release");
    if ((unsigned)all->pair_by > HPCLOAD_PAIR_BY_POSITION)
        return error_set(err, ERR_TOO_NEW, "`pair_by` is unknown to this release");
    if (!all->classes != !all->class_count)
        return error_set(err, ERR_USAGE, "the list in `classes` is empty");
    if (check_list("classes", all->classes, all->class_count, err))
        return err->code;
    if (all->exact && all->drop_last)
        return error_set(err, ERR_USAGE, "`exact` and `drop_last` contradict each other");
    if (!all->indices != !all->index_count)
        return error_set(err, ERR_USAGE, "the subset in `indices` is empty");
    if (all->batch_size > MAX_BATCH_SIZE)
        return error_set(err, ERR_USAGE, "`batch_size` must be 1 to %d", MAX_BATCH_SIZE);
    if (all->threads < 0 || all->threads > MAX_THREADS)
        return error_set(err, ERR_USAGE, "`threads` must be 0 to %d", MAX_THREADS);
    if (all->prefetch < 0 || all->prefetch > MAX_PREFETCH)
        return error_set(err, ERR_USAGE, "`prefetch` must be 0 to %d", MAX_PREFETCH);
    return check_list("paths", all->paths, all->path_count, err);
}

int options_read(const struct hpcload_options *given, struct loader_options *out, struct error *err)
{
    struct hpcload_options *all = &out->all;
    memset(out, 0, sizeof *out);
    if (sized_copy(given, "hpcload_options", FIRST_OPTIONS_BYTES, all, sizeof *all, err) ||
        check_choices(all, err) || read_fields(out, err) || ranks_settle(all, err))
        return err->code;

    if (all->path) {
        all->paths = &all->path;
        all->path_count = 1;
    }
    if (!all->batch_size)
        all->batch_size = 1;
    if (!all->device || !*all->device)
        all->device = "auto";
    return 0;
}
