/* WebDataset's groups: the files of one source that share a key make one sample.
 *
 * A key ends at the base name's first dot. But names have dots of their own, so "v1.2.jpg" and
 * "v1.3.jpg" are not one sample. Each key's files are therefore split again by their stem, which is
 * the name less a field's suffix, and the count of suffixes tells a sample's stem from a part's.
 */
#include "load/dataset/samples.h"

#include "load/files/suffix.h"

#include <stdlib.h>
#include <string.h>

struct part {
    const struct file_entry *file;
    size_t stem_len;
};

/* The files of one stem, by name and then in the order of their archive. */
struct group {
    struct part *parts;
    size_t count;
};

/* Goes through the groups of a sorted list. */
struct grouper {
    const struct samples *samples;
    const struct file_list *all;
    size_t next_file;
    struct part *parts; /* of the key at hand */
    size_t count, cap, next_part;
    size_t key_len;
};

static int compare_keys(const struct file_entry *x, const struct file_entry *y)
{
    int order =
        samples_compare_names(x->name, suffix_key_len(x->name), y->name, suffix_key_len(y->name));
    return order ? order : (x->source > y->source) - (x->source < y->source);
}

static int compare_places(const void *a, const void *b)
{
    const struct file_entry *x = ((const struct part *)a)->file,
                            *y = ((const struct part *)b)->file;
    return (x->extent > y->extent) - (x->extent < y->extent);
}

static int compare_files(const void *a, const void *b)
{
    const struct file_entry *x = a, *y = b;
    int order = compare_keys(x, y);
    if (!order)
        order = strcmp(x->name, y->name);
    return order ? order : (x->extent > y->extent) - (x->extent < y->extent);
}

static int compare_stems(const struct part *x, const struct part *y)
{
    return samples_compare_names(x->file->name, x->stem_len, y->file->name, y->stem_len);
}

static int compare_parts(const void *a, const void *b)
{
    const struct part *x = a, *y = b;
    int order = compare_stems(x, y);
    return order ? order : (x->file > y->file) - (x->file < y->file);
}

static const char *suffixes_of(const struct file_pick *pick)
{
    return pick->suffix ? pick->suffix : field_suffixes(pick->kind);
}

static const char *suffix_of(const struct part *part)
{
    return part->file->name + part->stem_len + 1;
}

/* 0 for a file that is of no use. Before the picks are known, that is one that cannot be decoded.
 */
static size_t stem_len_of(const struct samples *samples, const char *name, size_t key_len)
{
    size_t len = strlen(name), longest = 0;
    if (key_len == len)
        return 0;
    if (!samples->pick_count) {
        if (field_kind_of_name(name, len) == HPCLOAD_BYTES)
            return 0;
        return samples_is_part_suffix(samples, name) ? key_len
                                                     : (size_t)(strrchr(name, '.') - name);
    }
    for (size_t i = 0; i < samples->pick_count; i++)
        longest = MAX_OF(longest, suffix_longest(name, suffixes_of(&samples->picks[i])));
    return longest ? len - longest - 1 : 0;
}

static int read_key(struct grouper *grouper, struct error *err)
{
    const struct file_entry *first = &grouper->all->items[grouper->next_file], *file = first;
    const struct file_entry *end = grouper->all->items + grouper->all->count;
    bool split = false;
    grouper->key_len = suffix_key_len(first->name);
    grouper->count = grouper->next_part = 0;

    for (; file < end && (file == first || !compare_keys(first, file)); file++) {
        size_t stem_len = stem_len_of(grouper->samples, file->name, grouper->key_len);
        if (!stem_len)
            continue;
        struct part *parts =
            array_grow(grouper->parts, &grouper->cap, grouper->count + 1, sizeof *parts);
        if (!parts)
            return error_set(err, ERR_NOMEM, "listing the samples");
        grouper->parts = parts;
        parts[grouper->count++] = (struct part){file, stem_len};
        split |= stem_len != grouper->key_len;
    }
    grouper->next_file += (size_t)(file - first);
    if (split)
        qsort(grouper->parts, grouper->count, sizeof *grouper->parts, compare_parts);
    return 0;
}

/* The group is empty at the end of the list, and lasts until the next call. */
static int next_group(struct grouper *grouper, struct group *out, struct error *err)
{
    *out = (struct group){0};
    while (grouper->next_part == grouper->count) {
        if (grouper->next_file == grouper->all->count)
            return 0;
        if (read_key(grouper, err))
            return err->code;
    }
    out->parts = &grouper->parts[grouper->next_part];
    do
        out->count++;
    while (++grouper->next_part < grouper->count &&
           !compare_stems(out->parts, &out->parts[out->count]));
    return 0;
}

static bool is_repeat(struct group group, size_t i)
{
    return i && !strcmp(group.parts[i].file->name, group.parts[i - 1].file->name);
}

static size_t count_names(struct group group)
{
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++)
        count += !is_repeat(group, i);
    return count;
}

/* ---- Choosing the fields ---- */

static bool is_kind(struct group group, size_t i, enum hpcload_kind kind)
{
    const char *suffix = suffix_of(&group.parts[i]);
    return !is_repeat(group, i) && field_kind_of_name(suffix, strlen(suffix)) == kind;
}

/* The only image of a group may be a .jpg here and a .png there, so its suffix stays open. */
static size_t make_picks(struct group group, struct file_pick *picks)
{
    size_t count = 0;
    for (enum hpcload_kind kind = HPCLOAD_IMAGE; kind <= HPCLOAD_INTEGER; kind++) {
        size_t first = count;
        for (size_t i = 0; i < group.count && count < HPCLOAD_MAX_FIELDS; i++) {
            const char *suffix = suffix_of(&group.parts[i]);
            if (is_kind(group, i, kind))
                picks[count++] = (struct file_pick){.kind = kind, .suffix = suffix, .name = suffix};
        }
        if (count == first + 1 && !strchr(picks[first].suffix, '.'))
            picks[first] = (struct file_pick){.kind = kind};
    }
    return count;
}

/* The fullest group shows what a sample is, even if the first one lacks a file. */
static int choose_picks(struct samples *samples, const struct file_list *all, size_t *groups,
                        struct error *err)
{
    struct grouper grouper = {.samples = samples, .all = all};
    struct group group;
    size_t most = 0, count = 0;
    int rc;
    for (*groups = 0; !(rc = next_group(&grouper, &group, err)) && group.count; ++*groups)
        if (group.count > most && count_names(group) > most) {
            most = count_names(group);
            count = make_picks(group, samples->picks);
        }
    samples->pick_count = count;
    free(grouper.parts);
    return rc;
}

/* ---- Making the samples ---- */

/* The file of a pick that comes after `skip` others. */
static const struct file_entry *find_file(struct group group, const struct file_pick *pick,
                                          size_t skip)
{
    for (size_t i = 0; i < group.count; i++)
        if (suffix_in(suffix_of(&group.parts[i]), suffixes_of(pick)) && !skip--)
            return group.parts[i].file;
    return NULL;
}

/* Whether a stem with a dot in it is a sample, or names parts of its key that no field wants. */
static bool is_sample(const struct grouper *grouper, struct group group)
{
    const struct samples *samples = grouper->samples;
    if (group.parts->stem_len == grouper->key_len)
        return true;

    const char *name = group.parts->file->name;
    bool key_is_sample = grouper->parts->stem_len == grouper->key_len;
    bool part = samples_is_part_suffix(samples, name);
    if (samples->pick_count == 1)
        return !part && (!key_is_sample || suffix_is_counter(name));

    bool complete = true;
    for (size_t i = 0; i < samples->pick_count; i++)
        complete &= find_file(group, &samples->picks[i], 0) != NULL;
    return !key_is_sample || (complete && !part);
}

static int add_sample(struct samples *samples, const struct file_store *store, struct group group,
                      struct error *err)
{
    const struct file_entry *files[HPCLOAD_MAX_FIELDS], *some = group.parts->file;
    size_t count = samples->pick_count;
    for (size_t i = 0; i < count; i++)
        if ((files[i] = find_file(group, &samples->picks[i], 0)))
            some = files[i];

    for (size_t i = 0; i < group.count; i++) {
        size_t taker = 0;
        while (taker < count && (!files[taker] || files[taker] != group.parts[i].file))
            taker++;
        if (taker == count) {
            error_record(err, ERR_USAGE, 0, "%s: its sample has another file for the same field",
                         file_store_name(store, group.parts[i].file).text);
            return error_hint(err, "give each field one `suffix`, or set `format` to files");
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct file_pick *pick = &samples->picks[i];
        if (!files[i] && !samples->allow_gaps)
            return error_set(err, ERR_DAMAGED, "%s: its sample has no .%s file",
                             file_store_name(store, some).text, suffixes_of(pick));
        struct file_entry gap = {some->name, some->source, EXTENT_GAP};
        if (file_list_add(&pick->files, files[i] ? *files[i] : gap, err))
            return err->code;
    }
    return 0;
}

/* A shard may use a key again, as when a counter restarts or shards are joined. Each field then has
 * as many files, and they pair up in the shard's order. */
static int add_repeated_samples(struct samples *samples, const struct file_store *store,
                                struct group group, struct error *err)
{
    size_t repeat = 1;
    while (!is_repeat(group, repeat))
        repeat++;
    const struct file_entry *example = group.parts[repeat].file;
    qsort(group.parts, group.count, sizeof *group.parts, compare_places);

    for (size_t i = 0; i < samples->pick_count; i++) {
        struct file_pick *pick = &samples->picks[i];
        for (size_t j = 0; j < group.count; j++)
            if (suffix_in(suffix_of(&group.parts[j]), suffixes_of(pick)) &&
                file_list_add(&pick->files, *group.parts[j].file, err))
                return err->code;
        if (pick->files.count != samples->picks[0].files.count) {
            error_record(err, ERR_DAMAGED, 0,
                         "%s is repeated, but not all of its sample: it either replaces the "
                         "earlier file, or is of a sample that lacks one",
                         file_store_name(store, example).text);
            return error_hint(err, "to keep the last file of each name, unpack the shard");
        }
    }
    return 0;
}

static int add_samples(struct samples *samples, const struct file_store *store,
                       const struct file_list *all, struct error *err)
{
    struct grouper grouper = {.samples = samples, .all = all};
    struct group group;
    int rc;
    while (!(rc = next_group(&grouper, &group, err)) && group.count) {
        if (!is_sample(&grouper, group))
            continue;
        rc = count_names(group) < group.count ? add_repeated_samples(samples, store, group, err)
                                              : add_sample(samples, store, group, err);
        if (rc)
            break;
    }
    free(grouper.parts);
    return rc;
}

/* Counts the groups that the chosen fields leave out, and finds a file of one. */
static void note_missed(struct samples *samples, const struct file_list *all, size_t groups)
{
    for (size_t i = 0; groups > samples->picks[0].files.count && i < all->count; i++) {
        const char *name = all->items[i].name;
        if (field_kind_of_name(name, strlen(name)) != HPCLOAD_BYTES &&
            !stem_len_of(samples, name, suffix_key_len(name))) {
            samples->first_missed = all->items[i];
            samples->missed = groups - samples->picks[0].files.count;
            return;
        }
    }
}

int samples_from_groups(struct samples *samples, const struct file_store *store,
                        struct file_list *all, struct error *err)
{
    size_t kept = 0, groups = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].extent != EXTENT_DIR)
            all->items[kept++] = all->items[i];
    all->count = kept;
    samples_sort_files(all, compare_files);

    if (!samples->pick_count && choose_picks(samples, all, &groups, err))
        return err->code;
    for (size_t i = 0; i < samples->pick_count; i++)
        if (!suffixes_of(&samples->picks[i]))
            return error_set(err, ERR_USAGE, "a field of a group needs a suffix");
    if (add_samples(samples, store, all, err))
        return err->code;
    note_missed(samples, all, groups);
    return 0;
}
