/* WebDataset's groups: the files of one source that share a key make one sample. */
#include "load/catalog.h"

#include "load/suffix.h"

#include <string.h>

struct group {
    const struct item *files;
    size_t count;
};

static int compare_keys(const struct item *x, const struct item *y)
{
    int order = catalog_compare(x->name, suffix_key_len(x->name), y->name, suffix_key_len(y->name));
    return order ? order : (x->source > y->source) - (x->source < y->source);
}

static int compare_files(const void *a, const void *b)
{
    int order = compare_keys(a, b);
    return order ? order : strcmp(((const struct item *)a)->name, ((const struct item *)b)->name);
}

/* The group that starts at `start`; it is empty at the end of the list. */
static struct group group_at(const struct item_list *all, size_t start)
{
    size_t end = start;
    while (end < all->count && !compare_keys(&all->items[start], &all->items[end]))
        end++;
    return (struct group){end > start ? &all->items[start] : NULL, end - start};
}

static enum hpcload_kind kind_of(const struct item *file)
{
    const char *suffix = suffix_of_group(file->name);
    return suffix_kind(suffix, strlen(suffix));
}

static size_t count_kind(struct group group, enum hpcload_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++)
        count += kind_of(&group.files[i]) == kind;
    return count;
}

/* The only image of a group may be a .jpg here and a .png there, so its suffix stays open. */
static void add_picks(struct catalog *catalog, struct group group, enum hpcload_kind kind)
{
    for (size_t i = 0; i < group.count && catalog->pick_count < HPCLOAD_MAX_FIELDS; i++) {
        const char *suffix = suffix_of_group(group.files[i].name);
        if (kind_of(&group.files[i]) != kind)
            continue;
        bool alone = count_kind(group, kind) == 1 && !strchr(suffix, '.');
        catalog->picks[catalog->pick_count++] = (struct pick){
            .kind = kind,
            .suffix = alone ? NULL : suffix,
            .name = alone ? NULL : suffix,
        };
    }
}

static size_t count_decodable(struct group group)
{
    return group.count - count_kind(group, HPCLOAD_BYTES);
}

/* The fullest group shows what a sample is, even if the first one lacks a file. */
static void choose_picks(struct catalog *catalog, const struct item_list *all)
{
    struct group best = {0}, group;
    size_t most = 0;
    for (size_t at = 0; (group = group_at(all, at)).count; at += group.count)
        if (group.count > most && count_decodable(group) > most) {
            best = group;
            most = count_decodable(group);
        }
    for (enum hpcload_kind kind = HPCLOAD_IMAGE; kind <= HPCLOAD_INTEGER; kind++)
        add_picks(catalog, best, kind);
}

static const char *suffixes_of(const struct pick *pick)
{
    return pick->suffix ? pick->suffix : suffix_list_of(pick->kind);
}

static const struct item *find_file(struct group group, const struct pick *pick)
{
    for (size_t i = 0; i < group.count; i++)
        if (suffix_in(suffix_of_group(group.files[i].name), suffixes_of(pick)))
            return &group.files[i];
    return NULL;
}

static int add_sample(struct catalog *catalog, const struct store *store, struct group group,
                      struct error *err)
{
    const struct item *files[HPCLOAD_MAX_FIELDS], *some = NULL;
    size_t count = catalog->pick_count;
    for (size_t i = 0; i < count; i++)
        if ((files[i] = find_file(group, &catalog->picks[i])))
            some = files[i];
    if (!some)
        return 0;

    for (size_t i = 0; i < count; i++) {
        struct pick *pick = &catalog->picks[i];
        if (!files[i] && !catalog->allow_gaps)
            return error_set(err, ERR_DAMAGED, "%s: its sample has no .%s file",
                             store_name(store, some).text, suffixes_of(pick));
        struct item gap = {some->name, some->source, EXTENT_GAP};
        if (item_list_add(&pick->files, files[i] ? *files[i] : gap, err))
            return err->code;
    }
    return 0;
}

int catalog_groups(struct catalog *catalog, const struct store *store, struct item_list *all,
                   struct error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].extent != EXTENT_DIR)
            all->items[kept++] = all->items[i];
    all->count = kept;
    catalog_sort(all, compare_files);

    bool open_choice = !catalog->pick_count;
    if (open_choice)
        choose_picks(catalog, all);
    for (size_t i = 0; i < catalog->pick_count; i++)
        if (!suffixes_of(&catalog->picks[i]))
            return error_set(err, ERR_USAGE, "a field of a group needs a suffix");

    struct group group;
    for (size_t at = 0; (group = group_at(all, at)).count; at += group.count) {
        size_t before = catalog->picks[0].files.count;
        if (add_sample(catalog, store, group, err))
            return err->code;
        if (open_choice && catalog->picks[0].files.count == before && count_decodable(group))
            catalog_miss(catalog, group.files);
    }
    return 0;
}
