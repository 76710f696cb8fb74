#include "load/identity.h"

#include "base/hash.h"
#include "base/path.h"

#include <errno.h>
#include <string.h>

/* How many samples' contents go into the identity, beside all the names. */
#define IDENTITY_SAMPLES 8
#define IDENTITY_ARRAY_BYTES 4096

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

/* A bad sample adds nothing. A failure that may pass is an error: it would give an identity that no
 * later run has, and so states that none accepts. */
static int hash_content(struct hasher *hasher, struct reader *reader, const struct field *field,
                        const struct item *item, struct error *err)
{
    uint8_t head[IDENTITY_ARRAY_BYTES];
    uint64_t size = 0;
    if (item->extent == EXTENT_GAP)
        return 0;
    if (field->arrays) {
        if (store_size(reader->store, item, &size, err) ||
            store_read_range(reader, item, 0, head, MIN_OF(size, sizeof head), err))
            return err->code;
        hasher_add(hasher, head, MIN_OF(size, sizeof head));
    } else if (!store_load(reader, item, err)) {
        hasher_add(hasher, reader->file.data, reader->file.len);
    } else if (!will_recur(err)) {
        return error_prefix(err, "%s", store_name(reader->store, item).text);
    }
    return 0;
}

/* Only base names count, since lists of files move with the scratch folder; the classes' sizes and
 * the order pin the rest down. */
int identity_find(const struct dataset *dataset, uint64_t *out, struct error *err)
{
    struct hasher *hasher = hasher_new();
    if (!hasher)
        return error_set(err, ERR_NOMEM, "opening the data");

    const struct field *field = dataset->fields;
    const struct item_list *files = &field->files;
    hash_number(hasher, dataset->total);
    for (size_t i = 0; !field->arrays && i < files->count; i++) {
        const char *name = path_base(files->items[i].name);
        hasher_add(hasher, name, strlen(name) + 1);
    }
    for (size_t i = 0; i < dataset->catalog.class_count; i++)
        hash_number(hasher, dataset->catalog.class_ends[i]);
    for (size_t i = 0; dataset->subset && i < dataset->count; i++)
        hash_number(hasher, dataset->subset[i]);

    struct reader reader = {.store = &dataset->store};
    size_t picks = MIN_OF(files->count, IDENTITY_SAMPLES);
    int rc = 0;
    for (size_t i = 0; !rc && i < picks; i++)
        rc = hash_content(hasher, &reader, field, &files->items[i * files->count / picks], err);
    *out = hasher_64(hasher);
    reader_free(&reader);
    hasher_free(hasher);
    return rc;
}
