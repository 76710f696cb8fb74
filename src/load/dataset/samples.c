#include "load/dataset/samples.h"

#include "base/path.h"
#include "base/text.h"
#include "load/files/clutter.h"
#include "load/files/foreign_formats.h"
#include "load/files/suffix.h"

#include <stdlib.h>
#include <string.h>

#define FILES_MEASURED 16
#define TAR_PADDING_BYTES 10240
#define NAME_THE_SHARDS \
    "name the shards themselves, with a list or a range such as shard-{000..099}.tar"

int samples_compare_names(const char *a, size_t a_len, const char *b, size_t b_len)
{
    int order = memcmp(a, b, MIN_OF(a_len, b_len));
    return order ? order : (a_len > b_len) - (a_len < b_len);
}

void samples_sort_files(struct file_list *list, int (*compare)(const void *, const void *))
{
    for (size_t i = 1; i < list->count; i++)
        if (compare(&list->items[i - 1], &list->items[i]) > 0) {
            qsort(list->items, list->count, sizeof *list->items, compare);
            return;
        }
}

static int compare_paths(const void *a, const void *b)
{
    const struct file_entry *x = a, *y = b;
    int order = path_compare(x->name, y->name);
    return order ? order : (x->source > y->source) - (x->source < y->source);
}

static bool pick_takes(const struct file_pick *pick, const struct file_entry *item)
{
    if (item->extent == EXTENT_DIR)
        return false;
    if (pick->suffix || field_suffixes(pick->kind))
        return suffix_ends(item->name, pick->suffix ? pick->suffix : field_suffixes(pick->kind));
    if (pick->kind == HPCLOAD_KIND_AUTO)
        return suffix_ends(item->name, field_suffixes(HPCLOAD_IMAGE)) ||
               suffix_ends(item->name, field_suffixes(HPCLOAD_TENSOR));
    return *path_base(item->name) != '.' && !file_store_is_shard_name(item->name);
}

/* Before any pick is known, the zeroed first one stands for whatever can be decoded. */
bool samples_wants(const struct samples *samples, const struct file_entry *item)
{
    for (size_t i = 0; i < MAX_OF(samples->pick_count, 1); i++)
        if (pick_takes(&samples->picks[i], item))
            return true;
    return false;
}

static uint64_t count_files(const struct file_list *list)
{
    uint64_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += list->items[i].extent < EXTENT_GAP;
    return count;
}

/* The shards of a folder must be one data set, each once: not train-0.tar with val-0.tar, nor
 * 0.tar with the 0.tar.zst that was made of it. */
static int refuse_mixed_shards(const struct file_source *folder, struct error *err)
{
    const char *by_split[SPLIT_BOTH + 1] = {0}, *previous = NULL;
    for (size_t i = 0; i < folder->list.count; i++) {
        const char *name = folder->list.items[i].name;
        if (!file_store_is_shard(&folder->list.items[i]))
            continue;
        by_split[samples_split_of(name)] = name;
        bool copy = previous && text_starts_with(name, previous) &&
                    suffix_in(name + strlen(previous) + 1, "zst");
        if (copy || (by_split[SPLIT_TRAINING] && by_split[SPLIT_HELD_OUT])) {
            error_record(err, ERR_USAGE, 0, "%s holds both %s and %s, which look like %s",
                         folder->path, copy ? previous : by_split[SPLIT_TRAINING],
                         copy ? name : by_split[SPLIT_HELD_OUT],
                         copy ? "the same shard" : "different splits");
            return error_hint(err, NAME_THE_SHARDS);
        }
        previous = name;
    }
    return 0;
}

/* The mean size of the first few shards of a folder, or of its first few loose samples. */
static double typical_bytes(const struct samples *samples, const struct file_store *store,
                            const struct file_source *folder, bool of_shards)
{
    uint64_t sum = 0, count = 0, size;
    struct error ignored;
    for (size_t i = 0; count < FILES_MEASURED && i < folder->list.count; i++) {
        const struct file_entry *item = &folder->list.items[i];
        if ((of_shards ? file_store_is_shard(item) : samples_wants(samples, item)) &&
            !file_store_size(store, item, &size, &ignored)) {
            sum += size;
            count++;
        }
    }
    return (double)sum / (double)MAX_OF(count, 1);
}

/* Archives among many more samples are what those were extracted from, unless they are far larger.
 * Stray pictures beside shards must not become the data set. */
static bool are_extracted(const struct samples *samples, const struct file_store *store,
                          const struct file_source *folder, size_t loose, size_t shards)
{
    if (loose <= shards)
        return false;
    if (samples->format != HPCLOAD_FORMAT_AUTO)
        return true;
    double in_shards =
        (double)shards * (typical_bytes(samples, store, folder, true) - TAR_PADDING_BYTES);
    return in_shards < 20 * (double)loose * (typical_bytes(samples, store, folder, false) + 1024);
}

static int look_for_shards(struct samples *samples, struct file_store *store,
                           const struct file_source *source, struct error *err)
{
    size_t shards = file_store_count_shards(source), loose = 0;
    const char *example = "";
    for (size_t i = 0; shards && i < source->list.count; i++)
        if (samples_wants(samples, &source->list.items[i]) && !loose++)
            example = source->list.items[i].name;
    if (!shards || are_extracted(samples, store, source, loose, shards))
        return 0;

    if (!loose && store->path_count == 1) {
        samples->ignored_files += count_files(&source->list) - shards;
        return refuse_mixed_shards(source, err) ? err->code : file_store_enter_shards(store, err);
    }
    if (loose)
        error_record(err, ERR_USAGE, 0, "%s holds both shards and samples such as %s", source->path,
                     example);
    else
        error_record(err, ERR_USAGE, 0, "%s is a folder of shards among other paths", source->path);
    return error_hint(err, NAME_THE_SHARDS "%s",
                      loose > shards ? ", or choose the loose samples' `format`" : "");
}

/* A folder that the caller has named as a class is one, whatever it is called. */
static void drop_clutter(struct samples *samples, struct file_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct file_entry *item = &list->items[i];
        const char *name = item->name;
        size_t len = samples->labels.count ? strcspn(name, "/") : 0;
        if (len && strmap_find(&samples->labels, name, len))
            name += len + (name[len] == '/');
        if (clutter_matches(name, item->extent >= EXTENT_LOST))
            samples->ignored_files += item->extent != EXTENT_DIR;
        else
            list->items[kept++] = *item;
    }
    list->count = kept;
}

/* A link without a suffix may well stand for a folder of samples, which must not go unnoticed. */
static int refuse_lost_folders(const struct file_source *source, struct error *err)
{
    for (size_t i = 0; i < source->list.count; i++) {
        const struct file_entry *item = &source->list.items[i];
        if (item->extent == EXTENT_LOST && !strchr(path_base(item->name), '.')) {
            error_record(err, ERR_UNSUPPORTED, 0, "%s in %s is a link that leads to no file there",
                         item->name, source->path);
            return error_hint(err,
                              source->kind == SOURCE_FOLDER
                                  ? "mend or remove it"
                                  : "make the archive with hpcstage pack -L, which follows links");
        }
    }
    return 0;
}

static int tidy_sources(struct samples *samples, const struct file_store *store, struct error *err)
{
    for (size_t i = 0; i < store->path_count; i++) {
        struct file_source *source = file_store_path(store, i);
        drop_clutter(samples, &source->list);
        drop_clutter(samples, &source->replaced);
        if (refuse_lost_folders(source, err))
            return err->code;
    }
    return 0;
}

static int append_items(struct file_list *to, const struct file_list *from, struct error *err)
{
    for (size_t i = 0; i < from->count; i++)
        if (file_list_add(to, from->items[i], err))
            return err->code;
    return 0;
}

static int gather(struct samples *samples, struct file_store *store, struct file_list *all,
                  struct error *err)
{
    size_t first_path = store->first_path;
    if (file_store_list(store, err) || tidy_sources(samples, store, err))
        return err->code;
    for (size_t i = 0; i < store->path_count; i++)
        if (look_for_shards(samples, store, file_store_path(store, i), err))
            return err->code;
    if (store->first_path != first_path && tidy_sources(samples, store, err))
        return err->code;

    for (size_t i = 0; i < store->path_count; i++) {
        struct file_source *source = file_store_path(store, i);
        if (append_items(&samples->replaced, &source->replaced, err) ||
            (i && append_items(all, &source->list, err)))
            return err->code;
        if (i)
            free(source->list.items);
        else
            *all = source->list;
        source->list = (struct file_list){0};
    }
    return 0;
}

static bool is_unread_image(const struct samples *samples, const struct file_entry *item)
{
    return item->extent != EXTENT_DIR && !suffix_ends(item->name, codec_summary()->suffixes) &&
           suffix_ends(item->name, field_suffixes(HPCLOAD_IMAGE)) &&
           !(samples->foreign_suffixes && suffix_ends(item->name, samples->foreign_suffixes));
}

/* A caller who names suffixes has chosen what to leave out. Anyone else must be told. */
static int refuse_foreign_images(const struct samples *samples, const struct file_store *store,
                                 const struct file_list *all, struct error *err)
{
    bool wants_images = false;
    for (size_t i = 0; i < MAX_OF(samples->pick_count, 1); i++) {
        const struct file_pick *pick = &samples->picks[i];
        wants_images |= !pick->suffix && pick->kind <= HPCLOAD_IMAGE;
    }

    const struct file_entry *example = NULL;
    uint64_t count = 0;
    for (size_t i = 0; wants_images && i < all->count; i++)
        if (is_unread_image(samples, &all->items[i]) && !count++)
            example = &all->items[i];
    if (!example)
        return 0;

    error_record(err, ERR_UNSUPPORTED, 0, "%s image%s not %s, such as %s", text_count(count).text,
                 count == 1 ? " is" : "s are", codec_summary()->names,
                 file_store_name(store, example).text);
    return error_hint(err,
                      "convert them, leave them out by giving the field a suffix, or have them "
                      "read: in Python by Pillow or its plugins, in C by `read_image`");
}

/* Images or tensors, whichever there are more of: a mean.npy beside photos is no sample. */
static enum hpcload_kind guess_kind(const struct file_list *all)
{
    size_t images = 0, tensors = 0;
    for (size_t i = 0; i < all->count; i++) {
        images += suffix_ends(all->items[i].name, field_suffixes(HPCLOAD_IMAGE));
        tensors += suffix_ends(all->items[i].name, field_suffixes(HPCLOAD_TENSOR));
    }
    return tensors > images ? HPCLOAD_TENSOR : HPCLOAD_IMAGE;
}

static int pick_single_files(struct samples *samples, const struct file_store *store,
                             const struct file_list *all, struct error *err)
{
    if (samples->pick_count > 1)
        return error_set(err, ERR_USAGE, "several fields from the files under `path` need GROUPS");
    struct file_pick *pick = &samples->picks[0];
    samples->pick_count = 1;
    if (pick->kind == HPCLOAD_KIND_AUTO)
        pick->kind = guess_kind(all);

    bool in_classes = samples->format == HPCLOAD_CLASS_FOLDERS;
    for (size_t i = 0; i < all->count; i++) {
        const struct file_entry *item = &all->items[i];
        if (!pick_takes(pick, item))
            continue;
        if (in_classes && !strchr(item->name, '/')) {
            if (!samples->missed++)
                samples->first_missed = *item;
        } else if (file_list_add(&pick->files, *item, err)) {
            return err->code;
        }
    }
    if (in_classes && pick->files.count)
        return samples_from_classes(samples, store, all, err);
    samples_sort_files(&pick->files, compare_paths);
    return 0;
}

static int refuse_empty(const struct samples *samples, const struct file_store *store,
                        const struct file_list *all, uint64_t files, struct error *err)
{
    const struct file_source *first = file_store_path(store, 0);
    error_record(err, ERR_DAMAGED, 0, "%s%s%s holds no samples", first->path,
                 *first->inner ? "/" : "", first->inner);
    if (!files)
        return error_hint(err, "there are no files in it");
    const char *remedy = foreign_formats_remedy(first->path);
    for (size_t i = 0; !remedy && i < all->count; i++)
        if (!suffix_ends(all->items[i].name, "csv;tsv;jsonl")) /* these lie beside any data */
            remedy = foreign_formats_remedy(all->items[i].name);
    if (remedy && !samples->picks[0].suffix)
        return error_hint(err, "%s", remedy);

    const char *suffix = samples->picks[0].suffix;
    return error_hint(err, "none of its %s files ends in %s%s%s%s", text_count(files).text,
                      suffix ? suffix : field_suffixes(HPCLOAD_IMAGE), suffix ? "" : ";",
                      suffix ? "" : field_suffixes(HPCLOAD_TENSOR),
                      samples->format == HPCLOAD_CLASS_FOLDERS ? " and lies in a class folder"
                                                               : "");
}

static int sort_out(struct samples *samples, const struct file_store *store, struct file_list *all,
                    struct error *err)
{
    bool guessed = samples->format == HPCLOAD_FORMAT_AUTO;
    if (refuse_foreign_images(samples, store, all, err) ||
        ((guessed || samples->format == HPCLOAD_GROUPS) &&
         samples_count_suffixes(samples, all, err)) ||
        (guessed && samples_guess_format(samples, store, all, err)))
        return err->code;

    uint64_t files = count_files(all) + samples->replaced.count, used = 0;
    if (samples->format == HPCLOAD_GROUPS ? append_items(all, &samples->replaced, err) ||
                                                samples_from_groups(samples, store, all, err)
                                          : pick_single_files(samples, store, all, err))
        return err->code;
    if (!samples->picks[0].files.count)
        return refuse_empty(samples, store, all, files, err);
    if (guessed && samples_check_guess(samples, store, err))
        return err->code;

    for (size_t i = 0; i < samples->pick_count; i++)
        used += count_files(&samples->picks[i].files);
    samples->ignored_files += files - MIN_OF(used, files);
    return 0;
}

int samples_build(struct samples *samples, struct file_store *store, struct error *err)
{
    if (!store->path_count)
        return error_set(err, ERR_USAGE, "give a `path`, or `files` for every field");
    struct file_list all = {0};
    int rc = gather(samples, store, &all, err);
    if (!rc)
        rc = sort_out(samples, store, &all, err);
    free(all.items);
    return rc;
}

void samples_free(struct samples *samples)
{
    for (size_t i = 0; i < samples->pick_count; i++)
        free(samples->picks[i].files.items);
    free(samples->classes);
    free(samples->folders);
    free(samples->replaced.items);
    strmap_free(&samples->labels);
    strmap_free(&samples->suffix_counts.suffixes);
    arena_free(&samples->strings);
}
