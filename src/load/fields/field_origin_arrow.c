/* One column through Arrow's C stream interface. Its chunks stay where they are: a column of bytes
 * is a file for each row, and one of numbers or of equal lists is one array, chunk after chunk. */
#include "load/fields/field_origin.h"

#include "base/hash.h"
#include "load/fields/arrow_abi.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCAN_BYTES 4096

enum {
    VALIDITY,
    OFFSETS,
    VALUES = OFFSETS, /* of numbers */
    CONTENTS,         /* of bytes */
};

struct arrow_chunk {
    struct ArrowArray array;
    uint64_t end; /* rows in this chunk and those before it */
};

struct arrow_column {
    struct file_maker maker;
    struct mapped_files *memory;
    struct arrow_chunk *chunks; /* none is empty */
    size_t count, cap;
    uint64_t rows;
    size_t offset_bytes; /* for bytes: 4 or 8 */
    char name[];
};

static void free_column(struct file_maker *maker)
{
    struct arrow_column *self = (struct arrow_column *)maker;
    for (size_t i = 0; i < self->count; i++)
        self->chunks[i].array.release(&self->chunks[i].array);
    free(self->chunks);
}

static int stream_failed(struct ArrowArrayStream *stream, int code, struct error *err)
{
    const char *why = stream->get_last_error(stream);
    return why ? error_set(err, ERR_IO, "%s", why) : error_sys(err, code, "its stream failed");
}

static void expect_buffers(struct arrow_column *self, const struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_buffers; i++)
        mapped_files_expect(self->memory, array->buffers[i]);
    for (int64_t i = 0; i < array->n_children; i++)
        expect_buffers(self, array->children[i]);
}

static int take_chunks(struct arrow_column *self, struct ArrowArrayStream *stream,
                       struct error *err)
{
    for (;;) {
        struct arrow_chunk *chunks =
            array_grow(self->chunks, &self->cap, self->count + 1, sizeof *chunks);
        if (!chunks)
            return error_set(err, ERR_NOMEM, "reading it");
        self->chunks = chunks;
        struct ArrowArray *array = &chunks[self->count].array;
        int code = stream->get_next(stream, array);
        if (code)
            return stream_failed(stream, code, err);
        if (!array->release)
            return self->rows ? 0 : error_set(err, ERR_DAMAGED, "it has no rows");
        if (array->length) {
            chunks[self->count++].end = self->rows += array->length;
            expect_buffers(self, array);
        } else {
            array->release(array);
        }
    }
}

static int read_buffer(const struct arrow_column *self, const struct ArrowArray *array, int buffer,
                       uint64_t offset, void *out, size_t bytes, struct error *err)
{
    return mapped_files_read(self->memory, (const uint8_t *)array->buffers[buffer] + offset, out,
                             bytes, err);
}

/* Reads `count` offsets, from that of the slot `first`. */
static int read_offsets(const struct arrow_column *self, const struct ArrowArray *array,
                        size_t width, uint64_t first, int64_t *out, size_t count, struct error *err)
{
    int32_t narrow[SCAN_BYTES / sizeof *out];
    if (read_buffer(self, array, OFFSETS, first * width, width == 4 ? (void *)narrow : out,
                    count * width, err))
        return err->code;
    for (size_t i = 0; width == 4 && i < count; i++)
        out[i] = narrow[i];
    return 0;
}

static int check_present(const struct arrow_column *self, const struct ArrowArray *array,
                         uint64_t first, uint64_t count, struct error *err)
{
    uint8_t bits[SCAN_BYTES];
    const uint64_t end = array->null_count && array->buffers[VALIDITY] ? first + count : 0;
    for (uint64_t slot = first; slot < end;) {
        uint64_t start = slot / 8, bytes = MIN_OF((end + 7) / 8 - start, sizeof bits);
        if (read_buffer(self, array, VALIDITY, start, bits, bytes, err))
            return err->code;
        for (; slot < MIN_OF(end, (start + bytes) * 8); slot++)
            if (!(bits[slot / 8 - start] >> slot % 8 & 1))
                return error_set(err, ERR_DAMAGED, count > 1 ? "it has nulls" : "it is null");
    }
    return 0;
}

/* ---- Bytes ---- */

static int compare_row(const void *key, const void *item)
{
    const struct arrow_chunk *chunk = item;
    uint64_t row = *(const uint64_t *)key;
    return row >= chunk->end ? 1 : -(row < chunk->end - chunk->array.length);
}

static int locate(const struct arrow_column *self, uint64_t row, const struct ArrowArray **array,
                  int64_t range[2], struct error *err)
{
    const struct arrow_chunk *chunk =
        bsearch(&row, self->chunks, self->count, sizeof *chunk, compare_row);
    *array = &chunk->array;
    uint64_t slot = chunk->array.offset + row - (chunk->end - chunk->array.length);
    if (check_present(self, *array, slot, 1, err) ||
        read_offsets(self, *array, self->offset_bytes, slot, range, 2, err))
        return err->code;
    return range[0] < 0 || range[1] < range[0]
               ? error_set(err, ERR_DAMAGED, "its offsets are damaged")
               : 0;
}

static int measure_value(const struct file_maker *maker, uint32_t row, uint64_t *out,
                         struct error *err)
{
    const struct ArrowArray *array;
    int64_t range[2] = {0};
    int rc = locate((const struct arrow_column *)maker, row, &array, range, err);
    *out = (uint64_t)range[1] - (uint64_t)range[0];
    return rc;
}

static int load_value(const struct file_maker *maker, struct file_reader *reader, uint32_t row,
                      struct error *err)
{
    const struct arrow_column *self = (const struct arrow_column *)maker;
    const struct ArrowArray *array;
    int64_t range[2] = {0};
    if (locate(self, row, &array, range, err) ||
        file_reader_make_room(reader, range[1] - range[0], err))
        return err->code;
    if (!reader->file.len)
        return 0; /* the buffer may be NULL */
    return read_buffer(self, array, CONTENTS, range[0], reader->file.data, reader->file.len, err);
}

static struct file_name name_value(const struct file_maker *maker, const struct file_store *store,
                                   uint32_t row)
{
    (void)store;
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s[%" PRIu32 "]",
             ((const struct arrow_column *)maker)->name, row);
    return name;
}

static uint64_t identify(const struct arrow_column *self)
{
    uint64_t identity = 0;
    for (size_t i = 0; i < self->count; i++) {
        const struct ArrowArray *array = &self->chunks[i].array;
        const uint64_t facts[] = {identity, (uintptr_t)array->buffers[OFFSETS],
                                  (uintptr_t)array->buffers[CONTENTS], array->offset,
                                  array->length};
        identity = hash64(facts, sizeof facts);
    }
    return identity;
}

/* ---- Numbers ---- */

static enum hpcload_dtype type_of(const char *format)
{
    static const char codes[DTYPE_END] = {
        [HPCLOAD_UINT8] = 'C',   [HPCLOAD_INT8] = 'c',    [HPCLOAD_UINT16] = 'S',
        [HPCLOAD_INT16] = 's',   [HPCLOAD_UINT32] = 'I',  [HPCLOAD_INT32] = 'i',
        [HPCLOAD_UINT64] = 'L',  [HPCLOAD_INT64] = 'l',   [HPCLOAD_FLOAT16] = 'e',
        [HPCLOAD_FLOAT32] = 'f', [HPCLOAD_FLOAT64] = 'g', [HPCLOAD_BOOL] = 'b',
    };
    const char *code = *format && !format[1] ? memchr(codes, *format, sizeof codes) : NULL;
    return code ? (enum hpcload_dtype)(code - codes) : HPCLOAD_DTYPE_DEFAULT;
}

/* Neighbouring slots of one level of a chunk, counted from the start of its buffers. */
struct slots {
    const struct ArrowArray *array;
    uint64_t first, count;
};

/* Finds where the items of some lists start, and the one length that they must all have. */
static int measure_lists(const struct arrow_column *self, struct slots lists, size_t width,
                         uint64_t *start, uint64_t *length, struct error *err)
{
    int64_t offsets[SCAN_BYTES / sizeof(int64_t)] = {0};
    for (uint64_t done = 0, step; done < lists.count; done += step) {
        step = MIN_OF(lists.count - done, COUNT_OF(offsets) - 1);
        if (read_offsets(self, lists.array, width, lists.first + done, offsets, step + 1, err))
            return err->code;
        if (!done) {
            *start = offsets[0];
            *length = (uint64_t)offsets[1] - *start;
        }
        for (size_t i = 0; i <= step; i++)
            if ((uint64_t)offsets[i] != *start + (done + i) * *length)
                return error_set(err, ERR_DAMAGED, "its lists differ in length");
    }
    return 0;
}

/* Goes down to a chunk's numbers, and gives their type and the shape of a row. */
static int find_numbers(const struct arrow_column *self, const struct ArrowSchema *schema,
                        struct slots *slots, struct tensor_view *view, struct error *err)
{
    for (view->dims = 1;; schema = schema->children[0]) {
        const char *format = schema->format;
        bool fixed = !strncmp(format, "+w:", 3);
        view->type = type_of(format);
        if (schema->dictionary ||
            !(view->type || fixed || !strcmp(format, "+l") || !strcmp(format, "+L")))
            return error_set(err, ERR_UNSUPPORTED,
                             "it holds %s '%s', not bytes, numbers or lists of numbers",
                             schema->dictionary ? "a dictionary by" : "the Arrow type", format);
        if (check_present(self, slots->array, slots->first, slots->count, err))
            return err->code;
        if (view->type)
            return 0;
        if (view->dims == TENSOR_MAX_DIMS)
            return error_set(err, ERR_UNSUPPORTED, "its lists are nested too deeply");

        uint64_t length = fixed ? strtoull(format + 3, NULL, 10) : 0, start = slots->first * length;
        if (!fixed && measure_lists(self, *slots, format[1] == 'l' ? 4 : 8, &start, &length, err))
            return err->code;
        const struct ArrowArray *items = slots->array->children[0];
        uint64_t count, room = items->length;
        if (__builtin_mul_overflow(slots->count, length, &count) || start > room ||
            count > room - start)
            return error_set(err, ERR_DAMAGED, "its offsets are damaged");
        view->shape[view->dims++] = length;
        *slots = (struct slots){items, items->offset + start, count};
    }
}

/* Arrow packs them into bits, so they alone are copied. */
static void put_booleans(struct buf *out, struct slots slots)
{
    const uint8_t *bits = slots.array->buffers[VALUES];
    for (uint64_t slot = slots.first; slot < slots.first + slots.count; slot++)
        buf_put_u8(out, bits[slot / 8] >> slot % 8 & 1);
}

static int join_numbers(const struct arrow_column *self, const struct ArrowSchema *schema,
                        struct file_store *store, struct file_source *source, struct error *err)
{
    struct tensor_view first = {0};
    for (size_t i = 0; i < self->count; i++) {
        const struct ArrowArray *array = &self->chunks[i].array;
        struct slots slots = {array, array->offset, array->length};
        struct tensor_view view = {.shape = {self->rows}};
        if (find_numbers(self, schema, &slots, &view, err))
            return err->code;
        if (!i) {
            first = view;
            npy_put_header(&source->owned, &view);
        }
        if (memcmp(view.shape, first.shape, sizeof view.shape))
            return error_set(err, ERR_DAMAGED, "its lists differ in length");

        size_t width = dtype_bytes(view.type);
        if (view.type == HPCLOAD_BOOL)
            put_booleans(&source->owned, slots);
        else if ((!i && file_store_append_owned(store, source, err)) ||
                 (slots.count && file_store_append(store, source,
                                                   (const uint8_t *)slots.array->buffers[VALUES] +
                                                       slots.first * width,
                                                   slots.count * width, err)))
            return err->code;
    }
    return first.type == HPCLOAD_BOOL ? file_store_append_owned(store, source, err) : 0;
}

/* ---- Either ---- */

static int refuse_kind(const char *holds, const char *kinds, struct error *err)
{
    return error_set(err, ERR_USAGE, "it holds %s, so its `kind` must be %s", holds, kinds);
}

static int open_bytes(struct arrow_column *self, struct field *field, struct file_store *store,
                      struct error *err)
{
    self->maker.identity = identify(self);
    self->maker.size = measure_value;
    self->maker.load = load_value;
    self->maker.name = name_value;
    if (file_store_add_maker(store, &self->maker, self->rows, &field->files, err))
        return err->code;
    if (!field->kind)
        field->kind = HPCLOAD_IMAGE;
    return field_kind(field->kind)->has_arrays ? refuse_kind("bytes", "one for files", err) : 0;
}

static int open_numbers(struct arrow_column *self, const struct ArrowSchema *schema,
                        struct field *field, struct file_store *store, struct error *err)
{
    struct file_source *source;
    if (file_store_add_memory(store, self->name, &source, err)) {
        file_maker_free(&self->maker);
        return err->code;
    }
    source->maker = &self->maker; /* which keeps the chunks */
    if (join_numbers(self, schema, store, source, err))
        return err->code;
    if (!field->kind || field->kind == HPCLOAD_MASK)
        field->kind = HPCLOAD_ROWS;
    field->has_rows = true;
    if (field->kind != HPCLOAD_IMAGE && !field_kind(field->kind)->has_arrays)
        return refuse_kind("numbers", "rows, tokens, image or mask", err);
    return file_list_add(&field->files, file_source_entry(source), err);
}

static int open_column(const char *name, struct ArrowArrayStream *stream,
                       const struct ArrowSchema *schema, struct field *field,
                       struct file_store *store, struct error *err)
{
    struct arrow_column *self = calloc(1, sizeof *self + strlen(name) + 1);
    if (!self)
        return error_set(err, ERR_NOMEM, "reading it");
    self->maker.release = free_column;
    self->memory = &store->mapped;
    memcpy(self->name, name, strlen(name) + 1);
    if (take_chunks(self, stream, err)) {
        file_maker_free(&self->maker);
        return err->code;
    }

    const char *format = schema->format;
    if (strlen(format) != 1 || !strchr("zuZU", *format))
        return open_numbers(self, schema, field, store, err);
    self->offset_bytes = strchr("zu", *format) ? 4 : 8;
    return open_bytes(self, field, store, err);
}

int field_origin_arrow(struct field *field, const struct hpcload_field_options *options,
                       struct file_store *store, struct error *err)
{
    const char *name = options->name ? options->name : "column";
    struct ArrowArrayStream *stream = options->arrow;
    if (!stream->release)
        return error_set(err, ERR_USAGE, "the stream of the column '%s' has been released", name);

    struct ArrowSchema schema;
    int rc = stream->get_schema(stream, &schema);
    if (rc) {
        stream_failed(stream, rc, err);
    } else {
        rc = open_column(name, stream, &schema, field, store, err);
        schema.release(&schema);
    }
    return rc ? error_prefix(err, "the column '%s'", name) : 0;
}
