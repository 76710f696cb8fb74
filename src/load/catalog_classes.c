/* Class folders, by the rules of torchvision's ImageFolder. */
#include "load/catalog.h"

#include "base/path.h"

#include <stdlib.h>
#include <string.h>

static size_t class_len(const char *name)
{
    return strcspn(name, "/");
}

/* By class, then by folder as one string, then by name. */
static int compare_samples(const void *a, const void *b)
{
    const struct item *x = a, *y = b;
    int order = catalog_compare(x->name, class_len(x->name), y->name, class_len(y->name));
    if (!order)
        order = catalog_compare(x->name, path_dir_len(x->name), y->name, path_dir_len(y->name));
    if (!order)
        order = strcmp(x->name, y->name);
    return order ? order : (x->source > y->source) - (x->source < y->source);
}

static bool ends_class(const struct item_list *files, size_t i)
{
    const char *name = files->items[i].name;
    return i + 1 == files->count || strncmp(name, files->items[i + 1].name, class_len(name) + 1);
}

static int name_classes(struct catalog *catalog, const struct item_list *files, struct error *err)
{
    size_t count = 1;
    for (size_t i = 0; i + 1 < files->count; i++)
        count += ends_class(files, i);
    catalog->classes = calloc(count, sizeof *catalog->classes);
    catalog->class_ends = calloc(count, sizeof *catalog->class_ends);
    if (!catalog->classes || !catalog->class_ends)
        return error_set(err, ERR_NOMEM, "listing the classes");

    for (size_t i = 0; i < files->count; i++) {
        if (!ends_class(files, i))
            continue;
        const char *path = files->items[i].name;
        const char *name = arena_strndup(&catalog->names, path, class_len(path));
        if (!name)
            return error_set(err, ERR_NOMEM, "listing the classes");
        catalog->classes[catalog->class_count] = name;
        catalog->class_ends[catalog->class_count++] = i + 1;
    }
    return 0;
}

static int compare_class(const void *path, const void *class)
{
    const char *name = *(const char *const *)class;
    return catalog_compare(path, class_len(path), name, strlen(name));
}

/* To pass over such a folder, or to count it, would shift the labels against another split's. */
static int refuse_empty_classes(const struct catalog *catalog, const struct store *store,
                                const struct item_list *all, struct error *err)
{
    for (size_t i = 0; i < all->count; i++) {
        struct item item = all->items[i];
        size_t len = class_len(item.name);
        if (!item.name[len] && item.extent != EXTENT_DIR)
            continue;
        if (bsearch(item.name, catalog->classes, catalog->class_count, sizeof *catalog->classes,
                    compare_class))
            continue;

        const char *source = store->sources[item.source]->path;
        error_record(err, ERR_DAMAGED, 0, "the class folder %.*s in %s holds no samples", (int)len,
                     item.name, source);
        return error_hint(err, "every folder there counts as a class, so remove it");
    }
    return 0;
}

int catalog_classes(struct catalog *catalog, const struct store *store, const struct item_list *all,
                    struct error *err)
{
    struct item_list *files = &catalog->picks[0].files;
    catalog_sort(files, compare_samples);
    int rc = name_classes(catalog, files, err);
    return rc ? rc : refuse_empty_classes(catalog, store, all, err);
}

int64_t catalog_label(const struct catalog *catalog, uint64_t sample)
{
    if (!catalog->class_count)
        return -1;
    size_t low = 0, high = catalog->class_count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sample < catalog->class_ends[middle])
            high = middle;
        else
            low = middle + 1;
    }
    return (int64_t)low;
}
