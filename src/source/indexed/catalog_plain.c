/* Catalogs whose members are plain ranges of one input: a tar, and a single file. */
#include "source/indexed/catalog.h"

#include "archive/input_window.h"
#include "archive/tar/tar_scan.h"

struct file_catalog {
    struct catalog base;
    struct member file;
};

static int read_piece(struct catalog *catalog, void *window, const struct catalog_request *request,
                      const uint8_t **data, struct error *err)
{
    return window_view(window, catalog->input, request->item->member.position + request->offset,
                       request->bytes, data, err);
}

static void release_reader(void *window)
{
    window_free(window);
}

static int add_member(void *state, const struct member *member, struct error *err)
{
    struct roster *roster = state;
    int rc = context_check(roster->context, err);
    return rc ? rc : roster_add(roster, member, NULL, err);
}

static int list_tar(struct catalog *catalog, struct roster *roster, struct error *err)
{
    return tar_scan(catalog->input, add_member, roster, err);
}

static int list_file(struct catalog *catalog, struct roster *roster, struct error *err)
{
    return roster_add(roster, &((struct file_catalog *)catalog)->file, NULL, err);
}

int catalog_open_tar(const struct context *context, const struct input *input, struct catalog **out,
                     struct error *err)
{
    static const struct catalog_methods methods = {list_tar, sizeof(struct window), read_piece,
                                                   release_reader};
    return catalog_new(&methods, sizeof **out, context, input, out, err);
}

int catalog_open_file(const struct context *context, const struct input *input,
                      const struct member *file, struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {list_file, sizeof(struct window), read_piece,
                                                   release_reader};
    int rc = catalog_new(&methods, sizeof(struct file_catalog), context, input, out, err);
    if (!rc)
        ((struct file_catalog *)*out)->file = *file;
    return rc;
}
