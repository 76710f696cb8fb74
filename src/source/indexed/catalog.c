#include "source/indexed/catalog.h"

#include "os/platform.h"

#include <stdlib.h>

/* An archive is read in large requests, so a few in flight fill a network. */
enum {
    ARCHIVE_READERS = 8
};

int catalog_new(const struct catalog_methods *methods, size_t bytes,
                const struct read_settings *settings, const struct input *input,
                struct catalog **out, struct error *err)
{
    struct catalog *catalog = *out = calloc(1, bytes);
    if (!catalog)
        return error_set(err, ERR_NOMEM, "opening %s", settings->name);
    int jobs = settings->options->jobs;
    *catalog = (struct catalog){methods, settings, input, jobs};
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

int catalog_read(struct catalog *catalog, void **reader, struct member_chunk *chunk,
                 struct error *err)
{
    if (!*reader && !(*reader = calloc(1, catalog->methods->reader_bytes)))
        return error_set(err, ERR_NOMEM, "reading %s", catalog->settings->name);
    chunk->data = chunk->buffer;
    return catalog->methods->read(catalog, *reader, chunk, err);
}

void catalog_reader_free(const struct catalog *catalog, void *reader)
{
    if (reader)
        catalog->methods->reader_release(reader);
    free(reader);
}

int catalog_check_hash(const struct catalog *catalog, const struct member_row *row, uint64_t hash,
                       struct error *err)
{
    if (hash == row->member.hash)
        return 0;
    error_record(err, ERR_DAMAGED, 0, "%s fails its checksum", member_row_source_path(row));
    return pack_blame(catalog_pack(catalog), err);
}

/* Members without content go last, where a folder's time is not disturbed by what follows. */
static int compare_positions(const void *left, const void *right)
{
    const struct member_row *a = *(struct member_row *const *)left,
                            *b = *(struct member_row *const *)right;
    uint64_t at_a = a->member.type == MEMBER_FILE ? a->member.position : UINT64_MAX;
    uint64_t at_b = b->member.type == MEMBER_FILE ? b->member.position : UINT64_MAX;
    if (at_a != at_b)
        return at_a < at_b ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

int catalog_reading_order(const struct member_table *table, bool all, struct member_row ***out,
                          size_t *count, struct error *err)
{
    struct member_row **order = *out = malloc((table->list.count + 1) * sizeof *order);
    if (!order)
        return error_set(err, ERR_NOMEM, "reading %s", table->settings->name);

    bool ascending = true;
    uint64_t position = 0;
    *count = 0;
    for (size_t i = 0; i < table->list.count; i++) {
        struct member_row *row = table->list.rows[i];
        if (member_row_is_file(row)) {
            ascending &= position <= row->member.position;
            position = row->member.position;
        } else if (!all || row->state != ROW_WANTED) {
            continue;
        }
        order[(*count)++] = row;
    }
    if (!ascending)
        qsort(order, *count, sizeof *order, compare_positions);
    return 0;
}
