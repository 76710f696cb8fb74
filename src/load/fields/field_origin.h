/* Fields whose samples are no plain files: the caller's arrays, Arrow columns and the members of
 * .npz files. Each is made to look like files, so the kinds need not know of them: numbers look
 * like one .npy file, and anything else like a file for each sample. */
#pragma once

#include "load/fields/field.h"

/* Each gives a field the `files` for its option of that name. The second also settles an AUTO kind.
 */
int field_origin_array(struct field *field, const struct hpcload_field_options *options,
                       struct file_store *store, struct error *err);
int field_origin_arrow(struct field *field, const struct hpcload_field_options *options,
                       struct file_store *store, struct error *err);

/* Replaces each of the field's .npz files by its member. */
int field_origin_npz(struct field *field, const char *member, struct file_store *store,
                     struct error *err);

/* Replaces the field's arrays by a file for each of their rows. */
int field_origin_rows(struct field *field, struct file_store *store, struct error *err);
