#include "load/dataset/data_hash.h"

#include "base/hash.h"
#include "base/path.h"

#include <errno.h>
#include <string.h>

/* How much of a field's contents goes into the data's hash, beside all the names. Every rank reads
 * it at open. Labels get more, since each says so little. */
#define FILES_HASHED 8
#define LABEL_FILES_HASHED 64
#define WHOLE_ARRAY_BYTES (16 << 20)
#define ARRAY_PROBES 64
#define PROBE_BYTES 4096

static void hash_number(struct hasher *hasher, uint64_t number)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(number >> 8 * i);
    hasher_add(hasher, bytes, sizeof bytes);
}

/* Whether a file will be as unreadable on the next run as it is now. */
static bool will_recur(const struct error *err)
{
    static const int lasting[] = {0, ENOENT, ENOTDIR, ELOOP, EACCES, ENAMETOOLONG, ENXIO};
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        if (err->sys == lasting[i])
            return err->code != ERR_NOMEM;
    return false;
}

/* A bad sample adds nothing. A failure that may pass is an error: it would give a hash that no
 * later run has, and so states that none accepts. */
static int hash_file(struct hasher *hasher, struct file_reader *reader,
                     const struct file_entry *item, struct error *err)
{
    if (item->extent == EXTENT_GAP)
        return 0;
    if (!file_store_load(reader, item, err))
        hasher_add(hasher, reader->file.data, reader->file.len);
    else if (!will_recur(err))
        return error_prefix(err, "%s", file_store_name(reader->store, item).text);
    return 0;
}

static int hash_range(struct hasher *hasher, struct file_reader *reader,
                      const struct file_entry *item, uint64_t offset, size_t bytes,
                      struct error *err)
{
    buf_clear(&reader->file);
    void *data = buf_reserve(&reader->file, bytes + 1);
    if (!data)
        return error_set(err, ERR_NOMEM, "opening the data");
    if (file_store_read_range(reader, item, offset, data, bytes, err))
        return error_prefix(err, "%s", file_store_name(reader->store, item).text);
    hasher_add(hasher, data, bytes);
    return 0;
}

/* Only base names count, since lists of files move with the scratch folder. */
static void hash_names(struct hasher *hasher, const struct field *field)
{
    for (size_t i = 0; !field->arrays && i < field->files.count; i++) {
        const char *name = path_base(field->files.items[i].name);
        hasher_add(hasher, name, strlen(name) + 1);
    }
}

static void hash_subset(struct hasher *hasher, const struct dataset *dataset)
{
    for (size_t i = 0; dataset->subset && i < dataset->count; i++)
        hash_number(hasher, dataset->subset[i]);
}

/* Format 1 knows the first field alone, and of an array its start. */
static int hash_format_1(struct hasher *hasher, struct file_reader *reader,
                         const struct dataset *dataset, struct error *err)
{
    const struct field *field = dataset->fields;
    hash_names(hasher, field);
    for (size_t i = 0; i < dataset->samples.folder_count; i++)
        hash_number(hasher, dataset->samples.folders[i].end);
    hash_subset(hasher, dataset);

    size_t picks = MIN_OF(field->files.count, FILES_HASHED);
    for (size_t i = 0; i < picks; i++) {
        const struct file_entry *item = &field->files.items[i * field->files.count / picks];
        uint64_t size;
        if (field->arrays ? file_store_size(reader->store, item, &size, err) ||
                                hash_range(hasher, reader, item, 0, MIN_OF(size, PROBE_BYTES), err)
                          : hash_file(hasher, reader, item, err))
            return err->code;
    }
    return 0;
}

/* The first, the last, and others evenly between. */
static int hash_some_files(struct hasher *hasher, struct file_reader *reader,
                           const struct field *field, struct error *err)
{
    const struct file_list *files = &field->files;
    size_t picks =
        MIN_OF(files->count, field->kind == HPCLOAD_INTEGER ? LABEL_FILES_HASHED : FILES_HASHED);
    for (size_t i = 0; i < picks; i++)
        if (hash_file(hasher, reader, &files->items[i * (files->count - 1) / MAX_OF(picks - 1, 1)],
                      err))
            return err->code;
    return 0;
}

/* Small arrays, such as labels, count whole. A probe's place within its stretch of a large one is
 * scattered, or all might fall on the same blank border of their rows. */
static int hash_array(struct hasher *hasher, struct file_reader *reader,
                      const struct array_file *array, size_t array_count, struct error *err)
{
    const struct tensor_view *view = &array->view;
    uint64_t bytes = tensor_bytes(view);
    hash_number(hasher, array->end);
    hash_number(hasher, view->type);
    if (bytes <= MAX_OF(WHOLE_ARRAY_BYTES / array_count, 2 * PROBE_BYTES))
        return hash_range(hasher, reader, &array->item, view->offset_bytes, bytes, err);

    uint64_t probes = MAX_OF(ARRAY_PROBES / array_count, 1), stretch = bytes / probes;
    for (uint64_t i = 0; i < probes; i++) {
        uint64_t at =
            i * stretch + (i + 1) * UINT64_C(0x9e3779b97f4a7c15) % (stretch - PROBE_BYTES);
        if (hash_range(hasher, reader, &array->item, view->offset_bytes + at, PROBE_BYTES, err))
            return err->code;
    }
    return 0;
}

static int hash_format_2(struct hasher *hasher, struct file_reader *reader,
                         const struct dataset *dataset, struct error *err)
{
    for (size_t i = 0; i < dataset->samples.folder_count; i++) {
        hash_number(hasher, dataset->samples.folders[i].end);
        hash_number(hasher, dataset->samples.folders[i].label);
    }
    hash_subset(hasher, dataset);

    for (size_t i = 0; i < dataset->field_count; i++) {
        const struct field *field = &dataset->fields[i];
        if (field->is_copy)
            continue;
        hash_names(hasher, field);
        hash_number(hasher, field->stride);
        if (!field->arrays && hash_some_files(hasher, reader, field, err))
            return err->code;
        for (size_t j = 0; field->arrays && j < field->files.count; j++)
            if (hash_array(hasher, reader, &field->arrays[j], field->files.count, err))
                return err->code;
    }
    return 0;
}

int data_hash_compute(const struct dataset *dataset, unsigned format, uint64_t *out,
                      struct error *err)
{
    struct hasher *hasher = hasher_new();
    if (!hasher)
        return error_set(err, ERR_NOMEM, "opening the data");

    struct file_reader reader = {.store = &dataset->store};
    hash_number(hasher, dataset->total);
    int rc = (format == 1 ? hash_format_1 : hash_format_2)(hasher, &reader, dataset, err);
    *out = hasher_64(hasher);
    file_reader_free(&reader);
    hasher_free(hasher);
    return rc;
}
