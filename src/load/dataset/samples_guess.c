/* What the names of the files say about their format, and where they say two things. */
#include "load/dataset/samples.h"

#include "base/text.h"
#include "load/files/suffix.h"

#include <string.h>

#define MAX_GUESSED_FIELDS 8
#define MAX_COUNTED_SUFFIXES 4096 /* one that most keys have is among the first to be met */

static bool same_key(const struct file_entry *a, const struct file_entry *b)
{
    return a->source == b->source && !samples_compare_names(a->name, suffix_key_len(a->name),
                                                            b->name, suffix_key_len(b->name));
}

static bool is_label(const struct file_entry *item)
{
    return item->extent != EXTENT_DIR && suffix_ends(item->name, "cls");
}

/* Files of one key are neighbours in a source's list, unless a name such as "a.b/" intrudes. */
int samples_count_suffixes(struct samples *samples, const struct file_list *all, struct error *err)
{
    struct suffix_counts *counts = &samples->suffix_counts;
    const struct file_entry *previous = NULL;
    for (size_t i = 0; i < all->count; i++) {
        const struct file_entry *item = &all->items[i];
        if (!samples_wants(samples, item) && !is_label(item))
            continue;
        counts->keys += !previous || !same_key(previous, item);
        previous = item;

        const char *suffix = suffix_of_group(item->name);
        if (!strchr(suffix, '.'))
            continue;
        counts->counters_are_keys |= is_label(item) && suffix_is_counter(item->name);
        struct strmap_item *entry = strmap_find(&counts->suffixes, suffix, strlen(suffix));
        if (!entry && counts->suffixes.count < MAX_COUNTED_SUFFIXES &&
            !(entry = strmap_add(&counts->suffixes, suffix, strlen(suffix))))
            return error_set(err, ERR_NOMEM, "listing the samples");
        if (entry)
            entry->number++;
    }
    counts->counters_are_keys |= counts->suffixes.count > HPCLOAD_MAX_FIELDS;
    return 0;
}

bool samples_is_part_suffix(const struct samples *samples, const char *name)
{
    const struct suffix_counts *counts = &samples->suffix_counts;
    const char *suffix = suffix_of_group(name);
    if (!strchr(suffix, '.'))
        return true;
    const struct strmap_item *entry = strmap_find(&counts->suffixes, suffix, strlen(suffix));
    return entry && entry->number * 2 > counts->keys &&
           !(counts->counters_are_keys && suffix_is_counter(name));
}

static bool are_parts(const struct samples *samples, const struct file_entry *a,
                      const struct file_entry *b)
{
    return same_key(a, b) && !suffix_is_counter(b->name) &&
           samples_is_part_suffix(samples, a->name) && samples_is_part_suffix(samples, b->name);
}

static enum hpcload_kind kind_of(const struct file_entry *item)
{
    return field_kind_of_name(item->name, strlen(item->name));
}

int samples_guess_format(struct samples *samples, const struct file_store *store,
                         const struct file_list *all, struct error *err)
{
    size_t wanted = 0, nested = 0, paired = 0, alike = 0, labels = 0;
    const struct file_entry *previous = NULL, *twin = NULL;

    for (size_t i = 0; i < all->count; i++) {
        const struct file_entry *item = &all->items[i];
        labels += is_label(item);
        if (!samples_wants(samples, item))
            continue;
        wanted++;
        nested += strchr(item->name, '/') != NULL;
        if (previous && are_parts(samples, previous, item)) {
            paired++;
            if (kind_of(previous) == kind_of(item) && !alike++)
                twin = item;
        }
        previous = item;
    }

    /* Most keys must look the part, so that a stray file decides nothing. */
    size_t keys = wanted - paired;
    bool open_choice = !samples->pick_count;
    bool can_group =
        open_choice || samples->picks[0].suffix || field_suffixes(samples->picks[0].kind);
    bool few_fields = can_group && keys > 1 && wanted <= keys * MAX_GUESSED_FIELDS;
    if (samples->pick_count > 1 || (can_group && labels * 2 > keys))
        samples->format = HPCLOAD_GROUPS;
    else if (nested)
        samples->format = HPCLOAD_CLASS_FOLDERS;
    else
        samples->format =
            open_choice && few_fields && paired * 2 > keys ? HPCLOAD_GROUPS : HPCLOAD_FILES;

    if (samples->format == HPCLOAD_GROUPS || !few_fields || alike * 2 <= keys)
        return 0;
    error_record(err, ERR_USAGE, 0,
                 "most keys have several files, as %s does: each is a sample, or a part of one",
                 file_store_name(store, twin).text);
    return error_hint(err, "choose the `format`: %s, or groups",
                      nested ? "class folders" : "files");
}

/* Loose samples are strays, unless there are enough of them to be the data, as when a flat folder
 * of photos has a subfolder of thumbnails. */
static bool misses_too_many(const struct samples *samples)
{
    size_t taken = samples->picks[0].files.count;
    return samples->missed > taken ||
           (samples->missed > 1 && samples->missed * 2 * samples->class_count >= taken);
}

/* Whether the classes are those of "data/train" and "data/val". */
static bool classes_are_splits(const struct samples *samples)
{
    unsigned all = 0;
    for (size_t i = 0; i < samples->class_count; i++) {
        enum split split = samples_split_of(samples->classes[i]);
        if (!split)
            return false;
        all |= split;
    }
    return samples->class_count > 1 && all == SPLIT_BOTH;
}

/* Whether there is one class, which has nothing but several folders: those may be the classes. */
static bool class_wraps_classes(const struct samples *samples)
{
    if (samples->class_count != 1)
        return false;
    const struct file_list *files = &samples->picks[0].files;
    size_t skip = strlen(samples->classes[0]) + 1;
    const char *first = files->items[0].name + skip,
               *last = files->items[files->count - 1].name + skip;
    return strchr(first, '/') && strncmp(first, last, strcspn(first, "/") + 1);
}

int samples_check_guess(const struct samples *samples, const struct file_store *store,
                        struct error *err)
{
    const char *path = file_store_path(store, 0)->path;
    size_t taken = samples->picks[0].files.count;
    if (misses_too_many(samples)) {
        error_record(err, ERR_USAGE, 0,
                     "taking %s as %s would use %s of %s samples, and leave out %s", path,
                     samples->format == HPCLOAD_GROUPS ? "WebDataset groups" : "class folders",
                     text_count(taken).text, text_count(taken + samples->missed).text,
                     file_store_name(store, &samples->first_missed).text);
        return error_hint(err, "choose the `format`");
    }
    if (classes_are_splits(samples)) {
        error_record(err, ERR_USAGE, 0, "the folders %s and %s in %s look like splits, not classes",
                     samples->classes[0], samples->classes[1], path);
        return error_hint(err, "give the path of one, or choose the `format`");
    }
    if (class_wraps_classes(samples)) {
        error_record(err, ERR_USAGE, 0,
                     "all samples would have one label, that of the folder %s in %s",
                     samples->classes[0], path);
        return error_hint(
            err, "give that folder's path if it holds the classes, or choose the `format`");
    }

    for (size_t i = 0; samples->format == HPCLOAD_FILES && i < samples->replaced.count; i++)
        if (samples_wants(samples, &samples->replaced.items[i])) {
            error_record(err, ERR_USAGE, 0, "%s is there more than once",
                         file_store_name(store, &samples->replaced.items[i]).text);
            return error_hint(err, "choose the `format`: groups makes each a sample, and files "
                                   "keeps the last, as tar does");
        }
    return 0;
}
