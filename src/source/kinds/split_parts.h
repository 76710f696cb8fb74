/* An archive that was split into parts: NAME.aa, NAME.001, NAME.part10 and so on. */
#pragma once

#include "archive/input.h"
#include "base/arena.h"

/* Zero-initialise it, and free it after a failure too. */
struct split_parts {
    struct input_part *parts;
    size_t count, cap;
    uint64_t bytes;
    uint64_t versions; /* the sum of their file_version */
    const char *whole; /* the path without its counter */
    const char *next;  /* the path that a further part would have */
    struct arena strings;
};

/* Finds all the parts from any one of them. `count` stays 0 if `path` is no part.
 * A gap is ERR_DAMAGED. */
int split_parts_find(const char *path, struct split_parts *out, struct error *err);
/* ERR_CONFLICT if one has been written to since. `name` is for messages. */
int split_parts_check_unchanged(const struct split_parts *parts, const char *name,
                                struct error *err);
void split_parts_free(struct split_parts *parts);
