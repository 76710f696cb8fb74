/* What a file's content tells of its being one part of an archive. */
#pragma once

#include "source/kinds/source_format.h"

struct part_file {
    const char *path;
    uint64_t bytes;
    const struct source_format *format; /* that it starts like; or NULL */
    bool is_later_volume;               /* of a RAR or a tar, by its own header */
    uint64_t lead_bytes;                /* of a tar's volume: what is no part of the whole */
    bool is_torch;
};

/* It borrows `path`. A file that cannot be read counts as empty. */
struct part_file part_file_at(const char *path);

/* Whether `second` goes on where `first`, which starts an archive, leaves off. With `by_name` the
 * names already say so, and only a sign that both are whole can tell otherwise. */
bool part_file_goes_on(const struct part_file *first, const struct part_file *second, bool by_name,
                       const struct source_options *options);

/* Of the file that ends a spanned zip: how many volumes come before it. Else 0. */
uint64_t part_file_zip_volumes(const struct part_file *file);
