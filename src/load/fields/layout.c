#include "load/fields/layout.h"

#include <string.h>

#define ALIGNMENT 256
#define MAX_SAMPLE_BYTES ((size_t)INT32_MAX)
#define MAX_BLOCK_BYTES (SIZE_MAX / 4)

int layout_add(struct layout *layout, const struct column *column, struct error *err)
{
    if (layout->count == HPCLOAD_MAX_FIELDS)
        return error_set(err, ERR_USAGE, "a batch has at most %d fields", HPCLOAD_MAX_FIELDS);
    for (size_t i = 0; i < layout->count; i++)
        if (!strcmp(layout->columns[i].name, column->name))
            return error_set(err, ERR_USAGE, "two fields are called '%s'", column->name);

    size_t bytes = dtype_bytes(column->type);
    for (int i = 0; i < column->dims; i++)
        if (__builtin_mul_overflow(bytes, column->shape[i], &bytes) || bytes > MAX_SAMPLE_BYTES)
            return error_set(err, ERR_REFUSED, "one sample of field '%s' would take 2 GiB or more",
                             column->name);

    layout->columns[layout->count] = *column;
    layout->columns[layout->count++].sample_bytes = bytes;
    return 0;
}

/* Takes room for one column at *end. Returns false if the block grows absurdly large. */
static bool take(size_t *end, size_t sample_bytes, size_t samples, size_t *offset)
{
    size_t bytes;
    if (__builtin_mul_overflow(sample_bytes, samples, &bytes) || bytes > MAX_BLOCK_BYTES)
        return false;
    *offset = *end;
    *end += (bytes / ALIGNMENT + 1) * ALIGNMENT;
    return *end <= MAX_BLOCK_BYTES;
}

int layout_place(struct layout *layout, struct error *err)
{
    size_t end = 0;
    bool fits = true;

    for (struct column *c = layout->columns; fits && c < layout->columns + layout->count; c++) {
        c->staged_bytes = c->on_device ? column_values(c) : c->sample_bytes;
        if (c->on_device && c->erases)
            c->staged_bytes = (c->staged_bytes + 3) / 4 * 4 + sizeof(struct erasures);
        fits = take(&end, c->staged_bytes, layout->batch_size, &c->staged_offset);
        c->offset = c->staged_offset;
    }
    layout->staged_bytes = end;
    for (struct column *c = layout->columns; fits && c < layout->columns + layout->count; c++)
        if (c->on_device)
            fits = take(&end, c->sample_bytes, layout->batch_size, &c->offset);
    layout->total_bytes = end;

    return fits ? 0 : error_set(err, ERR_NOMEM, "a batch of %zu samples", layout->batch_size);
}

void layout_describe(const struct layout *layout, void *block, size_t samples,
                     struct hpcload_field *fields)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct column *column = &layout->columns[i];
        fields[i] = (struct hpcload_field){
            .name = column->name,
            .dtype = column->type,
            .ndim = column->dims + 1,
            .shape = {(int64_t)samples},
            .bytes = samples * column->sample_bytes,
            .data = block ? (uint8_t *)block + column->offset : NULL,
        };
        memcpy(fields[i].shape + 1, column->shape, column->dims * sizeof *column->shape);
    }
}
