/* Which fields of a sample move together. Those of one view share their random draws, and a mask
 * goes with one image of its view. */
#pragma once

#include "load/fields/field.h"

/* The fields, whose kinds, names and files are set, and what the caller said of them. */
struct views {
    struct field *fields;
    struct hpcload_field_options *options;
    size_t count;
    const struct hpcload_image_options *loaders; /* the image options of a field without its own */
    struct file_store *store;
};

/* First of all: marks the masks and the arrays that are transformed, refuses image options that no
 * field takes, and gives each field with `views` its copies. Both arrays have room for them. */
int views_make_fields(struct views *views, struct arena *names, struct error *err);

/* Before the fields are settled: gives each its view and geometry, and each mask its image. */
int views_plan(const struct views *views, struct error *err);

/* Writes the fields' numbers in the order in which they must be filled. */
void views_order(const struct views *views, uint8_t order[HPCLOAD_MAX_FIELDS]);

/* Afterwards: refuses a field that may be a mask or one of a pair, and does not say whether it is.
 */
int views_refuse_ambiguous(const struct views *views, const struct layout *layout,
                           struct error *err);
