/* Which files of two fields' lists make a sample: those at one position, or those of one name. */
#pragma once

#include "load/fields/field.h"

/* Puts the files of `field` in the order of as many in `model`, or makes sure that their names do
 * not speak against the order that they have. */
int pairing_align(const struct field *model, struct field *field, enum hpcload_pairing how,
                  const struct file_store *store, struct error *err);
