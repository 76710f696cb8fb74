/* Class folders, by the rules of torchvision's ImageFolder. */
#include "load/dataset/samples.h"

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
    const struct file_entry *x = a, *y = b;
    int order = samples_compare_names(x->name, class_len(x->name), y->name, class_len(y->name));
    if (!order)
        order =
            samples_compare_names(x->name, path_dir_len(x->name), y->name, path_dir_len(y->name));
    if (!order)
        order = strcmp(x->name, y->name);
    return order ? order : (x->source > y->source) - (x->source < y->source);
}

static bool ends_class(const struct file_list *files, size_t i)
{
    const char *name = files->items[i].name;
    return i + 1 == files->count || strncmp(name, files->items[i + 1].name, class_len(name) + 1);
}

int samples_set_classes(struct samples *samples, const char *const *names, size_t count,
                        struct error *err)
{
    if (samples->format != HPCLOAD_FORMAT_AUTO && samples->format != HPCLOAD_CLASS_FOLDERS)
        return error_set(err, ERR_USAGE, "`classes` is for class folders, not for this `format`");
    samples->format = HPCLOAD_CLASS_FOLDERS;
    if (!(samples->classes = calloc(count, sizeof *samples->classes)))
        return error_set(err, ERR_NOMEM, "listing the classes");

    for (size_t i = 0; i < count; i++) {
        struct strmap_item *entry = strmap_add(&samples->labels, names[i], strlen(names[i]));
        if (!entry)
            return error_set(err, ERR_NOMEM, "listing the classes");
        if (samples->labels.count == i)
            return error_set(err, ERR_USAGE, "`classes` names %s twice", names[i]);
        entry->number = i;
        samples->classes[samples->class_count++] = entry->key;
    }
    return 0;
}

/* The label of the next class folder, which holds `file`. */
static int find_label(struct samples *samples, const struct file_store *store,
                      const struct file_entry *file, int64_t *out, struct error *err)
{
    size_t len = class_len(file->name);
    if (!samples->labels.count) {
        *out = (int64_t)samples->class_count;
        const char *name = arena_strndup(&samples->strings, file->name, len);
        samples->classes[samples->class_count++] = name;
        return name ? 0 : error_set(err, ERR_NOMEM, "listing the classes");
    }

    const struct strmap_item *entry = strmap_find(&samples->labels, file->name, len);
    if (!entry) {
        error_record(err, ERR_USAGE, 0, "%s has no label, since `classes` lacks %.*s",
                     file_store_name(store, file).text, (int)len, file->name);
        return error_hint(err, "add it at the end");
    }
    *out = (int64_t)entry->number;
    return 0;
}

static int label_folders(struct samples *samples, const struct file_store *store,
                         const struct file_list *files, struct error *err)
{
    size_t count = 1;
    for (size_t i = 0; i + 1 < files->count; i++)
        count += ends_class(files, i);
    if (!samples->classes)
        samples->classes = calloc(count, sizeof *samples->classes);
    samples->folders = calloc(count, sizeof *samples->folders);
    if (!samples->classes || !samples->folders)
        return error_set(err, ERR_NOMEM, "listing the classes");

    for (size_t i = 0; i < files->count; i++) {
        if (!ends_class(files, i))
            continue;
        struct class_folder *folder = &samples->folders[samples->folder_count++];
        folder->end = i + 1;
        if (find_label(samples, store, &files->items[i], &folder->label, err))
            return err->code;
    }
    return 0;
}

static int compare_class(const void *path, const void *class)
{
    const char *name = *(const char *const *)class;
    return samples_compare_names(path, class_len(path), name, strlen(name));
}

/* To pass over such a folder, or to count it, would shift the labels against another split's. */
static int refuse_empty_classes(const struct samples *samples, const struct file_store *store,
                                const struct file_list *all, struct error *err)
{
    for (size_t i = 0; i < all->count; i++) {
        struct file_entry item = all->items[i];
        size_t len = class_len(item.name);
        if (!item.name[len] && item.extent != EXTENT_DIR)
            continue;
        if (bsearch(item.name, samples->classes, samples->class_count, sizeof *samples->classes,
                    compare_class))
            continue;

        const char *source = store->sources[item.source]->path;
        error_record(err, ERR_DAMAGED, 0, "the class folder %.*s in %s holds no samples", (int)len,
                     item.name, source);
        return error_hint(
            err, "give `classes`, with it to keep its label or without it to leave it out");
    }
    return 0;
}

int samples_from_classes(struct samples *samples, const struct file_store *store,
                         const struct file_list *all, struct error *err)
{
    struct file_list *files = &samples->picks[0].files;
    samples_sort_files(files, compare_samples);
    int rc = label_folders(samples, store, files, err);
    if (rc || samples->labels.count)
        return rc;
    if (refuse_empty_classes(samples, store, all, err))
        return err->code;
    return store->path_count > 1
               ? 0
               : samples_refuse_shifted_labels(samples, file_store_path(store, 0), err);
}

int64_t samples_label(const struct samples *samples, uint64_t sample)
{
    if (!samples->folder_count)
        return -1;
    size_t low = 0, high = samples->folder_count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sample < samples->folders[middle].end)
            high = middle;
        else
            low = middle + 1;
    }
    return samples->folders[low].label;
}
