/* Catalogs whose members are plain ranges of one input: a tar, and a single file. */
#include "source/indexed/catalog.h"

#include "archive/input_window.h"
#include "archive/tar/tar_scan.h"

struct file_catalog {
    struct catalog base;
    struct member file;
};

static int read_chunk(struct catalog *catalog, void *window, struct member_chunk *chunk,
                      struct error *err)
{
    return input_window_view(window, catalog->input, chunk->row->member.position + chunk->offset,
                             chunk->bytes, &chunk->data, err);
}

static void release_reader(void *window)
{
    input_window_free(window);
}

static int list_tar(struct catalog *catalog, struct member_table *table, struct error *err)
{
    return tar_list(catalog->input, table, err);
}

static int list_file(struct catalog *catalog, struct member_table *table, struct error *err)
{
    return member_table_add(table, &((struct file_catalog *)catalog)->file, NULL, err);
}

int catalog_open_tar(const struct read_settings *settings, const struct input *input,
                     struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {list_tar, sizeof(struct input_window),
                                                   read_chunk, release_reader};
    return catalog_new(&methods, sizeof **out, settings, input, out, err);
}

int catalog_open_file(const struct read_settings *settings, const struct input *input,
                      const struct member *file, struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {list_file, sizeof(struct input_window),
                                                   read_chunk, release_reader};
    int rc = catalog_new(&methods, sizeof(struct file_catalog), settings, input, out, err);
    if (!rc)
        ((struct file_catalog *)*out)->file = *file;
    return rc;
}
