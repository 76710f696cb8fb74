#include "load/catalog.h"

#include "base/path.h"
#include "base/text.h"
#include "load/suffix.h"

#include <stdlib.h>
#include <string.h>

#define MAX_GUESSED_FIELDS 8

int catalog_compare(const char *a, size_t a_len, const char *b, size_t b_len)
{
    int order = memcmp(a, b, MIN_OF(a_len, b_len));
    return order ? order : (a_len > b_len) - (a_len < b_len);
}

void catalog_sort(struct item_list *list, int (*compare)(const void *, const void *))
{
    for (size_t i = 1; i < list->count; i++)
        if (compare(&list->items[i - 1], &list->items[i]) > 0) {
            qsort(list->items, list->count, sizeof *list->items, compare);
            return;
        }
}

void catalog_miss(struct catalog *catalog, const struct item *item)
{
    if (!catalog->missed++)
        catalog->first_missed = *item;
}

static int compare_paths(const void *a, const void *b)
{
    const struct item *x = a, *y = b;
    int order = path_compare(x->name, y->name);
    return order ? order : (x->source > y->source) - (x->source < y->source);
}

static bool pick_takes(const struct pick *pick, const struct item *item)
{
    if (item->extent == EXTENT_DIR)
        return false;
    if (pick->suffix || suffix_list_of(pick->kind))
        return suffix_ends(item->name, pick->suffix ? pick->suffix : suffix_list_of(pick->kind));
    if (pick->kind == HPCLOAD_KIND_AUTO)
        return suffix_ends(item->name, suffix_list_of(HPCLOAD_IMAGE)) ||
               suffix_ends(item->name, suffix_list_of(HPCLOAD_TENSOR));
    return *path_base(item->name) != '.' && !store_is_shard_name(item->name);
}

/* Before any pick is known, the zeroed first one stands for whatever can be decoded. */
static bool is_wanted(const struct catalog *catalog, const struct item *item)
{
    for (size_t i = 0; i < MAX_OF(catalog->pick_count, 1); i++)
        if (pick_takes(&catalog->picks[i], item))
            return true;
    return false;
}

static uint64_t count_files(const struct item_list *list)
{
    uint64_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += list->items[i].extent < EXTENT_GAP;
    return count;
}

/* Archives among many more samples are what those were extracted from. But a stray picture beside
 * shards must not become the data set. */
static int look_for_shards(struct catalog *catalog, struct store *store,
                           const struct source *source, struct error *err)
{
    size_t shards = store_count_shards(source), loose = 0;
    const char *example = "";
    for (size_t i = 0; shards && i < source->list.count; i++)
        if (is_wanted(catalog, &source->list.items[i]) && !loose++)
            example = source->list.items[i].name;
    if (!shards || loose > shards)
        return 0;

    if (!loose && store->path_count == 1) {
        catalog->ignored_files += count_files(&source->list) - shards;
        return store_enter_shards(store, err);
    }
    if (loose)
        error_record(err, ERR_USAGE, 0, "%s holds both shards and samples such as %s", source->path,
                     example);
    else
        error_record(err, ERR_USAGE, 0, "%s is a folder of shards among other paths", source->path);
    return error_hint(err, "name the shards themselves, with a list or a range such as "
                           "shard-{000..099}.tar");
}

static int gather(struct catalog *catalog, struct store *store, struct item_list *all,
                  struct error *err)
{
    if (store_list(store, err))
        return err->code;
    for (size_t i = 0; i < store->path_count; i++)
        if (look_for_shards(catalog, store, store_path(store, i), err))
            return err->code;

    for (size_t i = 0; i < store->path_count; i++) {
        struct source *source = store_path(store, i);
        catalog->ignored_files += source->shadowed;
        if (i == 0) {
            *all = source->list;
        } else {
            for (size_t j = 0; j < source->list.count; j++)
                if (item_list_add(all, source->list.items[j], err))
                    return err->code;
            free(source->list.items);
        }
        source->list = (struct item_list){0};
    }
    return 0;
}

/* A caller who names suffixes has chosen what to leave out. Anyone else must be told. */
static int refuse_foreign_images(const struct catalog *catalog, const struct store *store,
                                 const struct item_list *all, struct error *err)
{
    bool wants_images = false;
    for (size_t i = 0; i < MAX_OF(catalog->pick_count, 1); i++) {
        const struct pick *pick = &catalog->picks[i];
        wants_images |= !pick->suffix && pick->kind <= HPCLOAD_IMAGE;
    }

    const struct item *example = NULL;
    uint64_t count = 0;
    for (size_t i = 0; wants_images && i < all->count; i++)
        if (all->items[i].extent != EXTENT_DIR && suffix_is_foreign_image(all->items[i].name) &&
            !count++)
            example = &all->items[i];
    if (!example)
        return 0;

    error_record(err, ERR_UNSUPPORTED, 0, "%s image%s neither JPEG nor PNG, such as %s",
                 text_count(count).text, count == 1 ? " is" : "s are",
                 store_name(store, example).text);
    return error_hint(err, "convert them, or leave them out by giving the field a suffix");
}

static bool same_key(const struct item *a, const struct item *b)
{
    return a->source == b->source &&
           !catalog_compare(a->name, suffix_key_len(a->name), b->name, suffix_key_len(b->name));
}

/* Whether what follows the key is a name, as in "7.depth.png", and not a number as in "t0.5.png".
 */
static bool has_named_suffix(const struct item *item)
{
    char first = suffix_of_group(item->name)[0];
    return first < '0' || first > '9';
}

/* Files of one key are neighbours in a source's list, unless a name such as "a.b/" intrudes. */
static enum hpcload_format guess_format(const struct catalog *catalog, const struct item_list *all)
{
    size_t wanted = 0, nested = 0, paired = 0, labels = 0;
    const struct item *previous = NULL;

    for (size_t i = 0; i < all->count; i++) {
        const struct item *item = &all->items[i];
        labels += item->extent != EXTENT_DIR && suffix_ends(item->name, "cls");
        if (!is_wanted(catalog, item))
            continue;
        wanted++;
        nested += strchr(item->name, '/') != NULL;
        paired += previous && same_key(previous, item) && has_named_suffix(item);
        previous = item;
    }

    /* Most keys must look the part, so that a stray file decides nothing. */
    size_t keys = wanted - paired;
    bool open_choice = !catalog->pick_count;
    bool can_group =
        open_choice || catalog->picks[0].suffix || suffix_list_of(catalog->picks[0].kind);
    if (catalog->pick_count > 1 || (can_group && labels * 2 > keys))
        return HPCLOAD_GROUPS;
    if (nested)
        return HPCLOAD_CLASS_FOLDERS;
    bool grouped =
        open_choice && keys > 1 && paired * 2 > keys && wanted <= keys * MAX_GUESSED_FIELDS;
    return grouped ? HPCLOAD_GROUPS : HPCLOAD_FILES;
}

/* Images or tensors, whichever there are more of: a mean.npy beside photos is no sample. */
static enum hpcload_kind guess_kind(const struct item_list *all)
{
    size_t images = 0, tensors = 0;
    for (size_t i = 0; i < all->count; i++) {
        images += suffix_ends(all->items[i].name, suffix_list_of(HPCLOAD_IMAGE));
        tensors += suffix_ends(all->items[i].name, suffix_list_of(HPCLOAD_TENSOR));
    }
    return tensors > images ? HPCLOAD_TENSOR : HPCLOAD_IMAGE;
}

static int pick_single_files(struct catalog *catalog, const struct store *store,
                             const struct item_list *all, struct error *err)
{
    if (catalog->pick_count > 1)
        return error_set(err, ERR_USAGE, "several fields from the files under `path` need GROUPS");
    struct pick *pick = &catalog->picks[0];
    catalog->pick_count = 1;
    if (pick->kind == HPCLOAD_KIND_AUTO)
        pick->kind = guess_kind(all);

    bool in_classes = catalog->format == HPCLOAD_CLASS_FOLDERS;
    for (size_t i = 0; i < all->count; i++) {
        const struct item *item = &all->items[i];
        if (!pick_takes(pick, item))
            continue;
        if (in_classes && !strchr(item->name, '/'))
            catalog_miss(catalog, item);
        else if (item_list_add(&pick->files, *item, err))
            return err->code;
    }
    if (in_classes && pick->files.count)
        return catalog_classes(catalog, store, all, err);
    catalog_sort(&pick->files, compare_paths);
    return 0;
}

static int refuse_empty(const struct catalog *catalog, const struct store *store, uint64_t files,
                        struct error *err)
{
    const struct source *first = store_path(store, 0);
    error_record(err, ERR_DAMAGED, 0, "%s%s%s holds no samples", first->path,
                 *first->inner ? "/" : "", first->inner);
    if (!files)
        return error_hint(err, "there are no files in it");

    const char *suffix = catalog->picks[0].suffix;
    return error_hint(err, "none of its %s files ends in %s%s", text_count(files).text,
                      suffix ? suffix : "jpg, jpeg, png, npy, pt or pth",
                      catalog->format == HPCLOAD_CLASS_FOLDERS ? " and lies in a class folder"
                                                               : "");
}

/* A guess that leaves most samples out is wrong, as when a flat folder of photos has a subfolder of
 * thumbnails. */
static int refuse_bad_guess(const struct catalog *catalog, const struct store *store,
                            struct error *err)
{
    size_t taken = catalog->picks[0].files.count;
    if (catalog->missed <= taken)
        return 0;
    error_record(err, ERR_USAGE, 0, "taking %s as %s would use %s of %s samples, and leave out %s",
                 store_path(store, 0)->path,
                 catalog->format == HPCLOAD_GROUPS ? "WebDataset groups" : "class folders",
                 text_count(taken).text, text_count(taken + catalog->missed).text,
                 store_name(store, &catalog->first_missed).text);
    return error_hint(err, "choose the `format`");
}

static int sort_out(struct catalog *catalog, const struct store *store, struct item_list *all,
                    struct error *err)
{
    if (refuse_foreign_images(catalog, store, all, err))
        return err->code;
    bool guessed = catalog->format == HPCLOAD_FORMAT_AUTO;
    if (guessed)
        catalog->format = guess_format(catalog, all);

    uint64_t files = count_files(all), used = 0;
    int rc = catalog->format == HPCLOAD_GROUPS ? catalog_groups(catalog, store, all, err)
                                               : pick_single_files(catalog, store, all, err);
    if (rc)
        return rc;
    if (!catalog->picks[0].files.count)
        return refuse_empty(catalog, store, files, err);
    if (guessed && refuse_bad_guess(catalog, store, err))
        return err->code;

    for (size_t i = 0; i < catalog->pick_count; i++)
        used += count_files(&catalog->picks[i].files);
    catalog->ignored_files += files - MIN_OF(used, files);
    return 0;
}

int catalog_build(struct catalog *catalog, struct store *store, struct error *err)
{
    if (!store->path_count)
        return error_set(err, ERR_USAGE, "give a `path`, or `files` for every field");
    struct item_list all = {0};
    int rc = gather(catalog, store, &all, err);
    if (!rc)
        rc = sort_out(catalog, store, &all, err);
    free(all.items);
    return rc;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->pick_count; i++)
        free(catalog->picks[i].files.items);
    free(catalog->classes);
    free(catalog->class_ends);
    arena_free(&catalog->names);
}
