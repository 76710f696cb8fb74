#include "source/indexed/catalog.h"

#include "os/platform.h"

#include <stdlib.h>

/* An archive is read in large requests, so a few in flight fill a network. */
enum {
    ARCHIVE_READERS = 8
};

int catalog_new(const struct catalog_methods *methods, size_t bytes, const struct context *context,
                const struct input *input, struct catalog **out, struct error *err)
{
    struct catalog *catalog = *out = calloc(1, bytes);
    if (!catalog)
        return error_set(err, ERR_NOMEM, "opening %s", context->name);
    int jobs = context->options->jobs;
    *catalog = (struct catalog){methods, context, input, jobs};
    if (input)
        catalog->threads =
            MAX_OF(jobs, MIN_OF(platform_io_threads(input->fd, jobs), ARCHIVE_READERS));
    return 0;
}

void catalog_close(struct catalog *catalog)
{
    if (catalog && catalog->methods->release)
        catalog->methods->release(catalog);
    free(catalog);
}

int catalog_read(struct catalog *catalog, void **reader, const struct catalog_request *request,
                 const uint8_t **data, struct error *err)
{
    if (!*reader && !(*reader = calloc(1, catalog->methods->reader_bytes)))
        return error_set(err, ERR_NOMEM, "reading %s", catalog->context->name);
    *data = request->room;
    return catalog->methods->read(catalog, *reader, request, data, err);
}

void catalog_reader_free(const struct catalog *catalog, void *reader)
{
    if (reader)
        catalog->methods->reader_release(reader);
    free(reader);
}

int catalog_check_hash(const struct catalog *catalog, const struct item *item, uint64_t hash,
                       struct error *err)
{
    if (hash == item->member.hash)
        return 0;
    error_record(err, ERR_DAMAGED, 0, "%s fails its checksum", item_source_path(item));
    return pack_blame(catalog_pack(catalog), err);
}

/* Members without content go last, where a folder's time is not disturbed by what follows. */
static int compare_positions(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left, *b = *(struct item *const *)right;
    uint64_t at_a = a->member.type == MEMBER_FILE ? a->member.position : UINT64_MAX;
    uint64_t at_b = b->member.type == MEMBER_FILE ? b->member.position : UINT64_MAX;
    if (at_a != at_b)
        return at_a < at_b ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

int catalog_reading_order(const struct roster *roster, bool all, struct item ***out, size_t *count,
                          struct error *err)
{
    struct item **order = *out = malloc((roster->list.count + 1) * sizeof *order);
    if (!order)
        return error_set(err, ERR_NOMEM, "reading %s", roster->context->name);

    bool ascending = true;
    uint64_t position = 0;
    *count = 0;
    for (size_t i = 0; i < roster->list.count; i++) {
        struct item *item = roster->list.items[i];
        if (item_is_wanted_file(item)) {
            ascending &= position <= item->member.position;
            position = item->member.position;
        } else if (!all || item->state != ITEM_WANTED) {
            continue;
        }
        order[(*count)++] = item;
    }
    if (!ascending)
        qsort(order, *count, sizeof *order, compare_positions);
    return 0;
}
