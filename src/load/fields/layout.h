/* The fields of a batch, and where each lies in a block of memory. */
#pragma once

#include "load/image/normalize.h"

#include <hpcload.h>

struct column {
    const char *name;
    enum hpcload_dtype type;
    int dims; /* of one sample, like `shape` */
    int64_t shape[HPCLOAD_MAX_DIMS];
    size_t sample_bytes;

    /* For an image that is delivered as floats; else NULL. */
    const struct normalizer *normalizer;
    enum hpcload_layout image_layout;
    bool erases;     /* then on the device, each staged sample ends with its erasures */
    bool needs_host; /* it may have 16-bit grey, and the kernel takes only bytes */
    bool on_device;  /* workers leave it as uint8, for the kernel */

    size_t staged_bytes;  /* of one sample, as workers write it */
    size_t staged_offset; /* in the host's block, and in its copy on the device */
    size_t offset;        /* of what the caller gets; beyond the copy if `on_device` */
};

struct layout {
    struct column columns[HPCLOAD_MAX_FIELDS];
    size_t count;
    size_t batch_size;
    size_t staged_bytes; /* of a block on the host */
    size_t total_bytes;  /* of a block on the device */
};

/* Appends a column, of which the members before `sample_bytes` and those of an image are set. */
int layout_add(struct layout *layout, const struct column *column, struct error *err);

/* Sets the offsets and sizes, once every `on_device` is decided. */
int layout_place(struct layout *layout, struct error *err);

/* Describes the columns of `samples` samples in `block`, which may be NULL. */
void layout_describe(const struct layout *layout, void *block, size_t samples,
                     struct hpcload_field *fields);

static inline size_t column_values(const struct column *column)
{
    return column->sample_bytes / dtype_bytes(column->type);
}

/* Where a worker writes the sample in place `place`. */
static inline void *column_place(const struct column *column, void *block, size_t place)
{
    return (uint8_t *)block + column->staged_offset + place * column->staged_bytes;
}
