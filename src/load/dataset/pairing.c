/* A file's name is what tells it from the others in its list: the base name without its extension
 * and without the start and end that all share, and the folders that are not the same for all. So
 * "img/a/7.jpg" and "gt/a/007_seg.png" are both "a/7". Names are compared by their hashes. */
#include "load/dataset/pairing.h"

#include "base/hash.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum naming {
    WHOLE_PATH,
    WITH_FOLDERS,
    BASE_ONLY,
};

/* What the paths of a list have in common. */
struct pattern {
    size_t head_len, tail_len; /* of the stems */
    uint64_t varying;          /* a bit for each depth; the last stands for all deeper ones */
};

struct entry {
    uint64_t name;
    size_t position;
};

struct paired_list {
    const struct field *field;
    struct pattern pattern;
    struct entry *entries;
};

static size_t stem_len(const char *base)
{
    const char *dot = strrchr(base, '.');
    return dot ? (size_t)(dot - base) : strlen(base);
}

static uint64_t depth_bit(unsigned depth)
{
    return UINT64_C(1) << MIN_OF(depth, 63);
}

static uint64_t differing_folders(const char *a, const char *b)
{
    size_t dir_len = path_dir_len(a);
    if (dir_len == path_dir_len(b) && !memcmp(a, b, dir_len))
        return 0;
    uint64_t bits = 0;
    for (unsigned depth = 0;; depth++) {
        const char *a_end = strchr(a, '/'), *b_end = strchr(b, '/');
        if (!a_end || !b_end)
            return a_end || b_end ? bits | ~(depth_bit(depth) - 1) : bits;
        if (a_end - a != b_end - b || memcmp(a, b, (size_t)(a_end - a)))
            bits |= depth_bit(depth);
        a = a_end + 1;
        b = b_end + 1;
    }
}

/* Neither end cuts into a number. */
static struct pattern find_pattern(const struct file_list *files)
{
    const char *first = path_base(files->items[0].name);
    size_t first_len = stem_len(first), shortest = first_len;
    struct pattern pattern = {first_len, first_len};
    for (size_t i = 1; i < files->count; i++) {
        const char *base = path_base(files->items[i].name);
        size_t len = stem_len(base), head = 0, tail = 0;
        while (head < MIN_OF(len, pattern.head_len) && base[head] == first[head])
            head++;
        while (tail < MIN_OF(len, pattern.tail_len) &&
               base[len - tail - 1] == first[first_len - tail - 1])
            tail++;
        pattern.head_len = head;
        pattern.tail_len = tail;
        pattern.varying |= differing_folders(files->items[0].name, files->items[i].name);
        shortest = MIN_OF(shortest, len);
    }
    while (pattern.head_len < first_len && pattern.head_len &&
           isdigit((unsigned char)first[pattern.head_len - 1]))
        pattern.head_len--;
    pattern.tail_len = MIN_OF(pattern.tail_len, shortest - pattern.head_len);
    while (pattern.tail_len && isdigit((unsigned char)first[first_len - pattern.tail_len]))
        pattern.tail_len--;
    return pattern;
}

/* Numbers count without their leading zeros. */
static void put_name(char *out, size_t *out_len, const char *text, size_t len)
{
    bool in_number = false;
    for (size_t i = 0; i < len && *out_len < PATH_MAX_BYTES; i++)
        if (in_number || text[i] != '0' || i + 1 == len || !isdigit((unsigned char)text[i + 1])) {
            out[(*out_len)++] = text[i];
            in_number = isdigit((unsigned char)text[i]);
        }
}

static uint64_t name_of(const struct file_entry *file, struct pattern pattern, enum naming naming)
{
    const char *path = file->name, *base = path_base(path);
    if (naming == WHOLE_PATH)
        return hash64(path, strlen(path)) + file->source;

    char name[PATH_MAX_BYTES];
    size_t len = 0;
    for (unsigned depth = 0; naming == WITH_FOLDERS && pattern.varying && path < base; depth++) {
        size_t folder_len = strcspn(path, "/") + 1;
        if (pattern.varying & depth_bit(depth))
            put_name(name, &len, path, folder_len);
        path += folder_len;
    }
    put_name(name, &len, base + pattern.head_len,
             stem_len(base) - pattern.head_len - pattern.tail_len);
    return hash64(len ? name : "", len);
}

static int compare_entries(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;
    if (x->name != y->name)
        return x->name < y->name ? -1 : 1;
    return (x->position > y->position) - (x->position < y->position);
}

static const struct file_entry *file_at(const struct paired_list *side, size_t position)
{
    return &side->field->files.items[position];
}

/* How the names of two lists compare. */
struct match {
    size_t in_place, shared;
    size_t misplaced; /* the first position in the model whose name is elsewhere, or SIZE_MAX */
    size_t partner;   /* where it is */
    size_t single;    /* a position in the model whose name the other list lacks */
    const struct file_entry *twin; /* NULL, or a file whose name another file in its list has */
};

static void find_twin(const struct paired_list *side, size_t count, struct match *match)
{
    for (size_t i = 1; i < count && !match->twin; i++) {
        const struct entry *entry = &side->entries[i];
        const struct file_entry *file = file_at(side, entry->position);
        if (entry->name == entry[-1].name &&
            strcmp(file->name, file_at(side, entry[-1].position)->name))
            match->twin = file;
    }
}

/* Leaves the entries sorted by name, unless all are in place. */
static struct match match_names(const struct paired_list sides[2], size_t count, enum naming naming)
{
    struct entry *a = sides[0].entries, *b = sides[1].entries;
    struct match match = {.misplaced = SIZE_MAX};
    for (size_t i = 0; i < count; i++) {
        a[i] = (struct entry){name_of(file_at(&sides[0], i), sides[0].pattern, naming), i};
        b[i] = (struct entry){name_of(file_at(&sides[1], i), sides[1].pattern, naming), i};
        match.in_place += a[i].name == b[i].name;
    }
    if (match.in_place == count) {
        match.shared = count;
        return match;
    }

    qsort(a, count, sizeof *a, compare_entries);
    qsort(b, count, sizeof *b, compare_entries);
    for (size_t i = 0, j = 0; i < count; i++) {
        while (j < count && b[j].name < a[i].name)
            j++;
        if (j == count || b[j].name != a[i].name) {
            match.single = a[i].position;
            continue;
        }
        match.shared++;
        if (a[i].position != b[j].position && a[i].position < match.misplaced) {
            match.misplaced = a[i].position;
            match.partner = b[j].position;
        }
        j++;
    }
    find_twin(&sides[0], count, &match);
    find_twin(&sides[1], count, &match);
    return match;
}

static struct match best_match(const struct paired_list sides[2], size_t count)
{
    struct match match = match_names(sides, count, WITH_FOLDERS);
    if (match.shared == count || !(sides[0].pattern.varying | sides[1].pattern.varying))
        return match;
    struct match by_base = match_names(sides, count, BASE_ONLY);
    return match.shared * 2 > count && (by_base.shared < count || by_base.twin) ? match : by_base;
}

static int check_positions(const struct paired_list sides[2], size_t count,
                           const struct file_store *store, struct error *err)
{
    /* Either the names are the same, or a few are missing and the rest has slipped. Lists that are
     * shifted from end to end, or draw on the same files (frames, pairs of faces), are meant so. */
    struct match match = best_match(sides, count);
    bool slipped = match.shared * 2 > count && match.in_place && !match.twin;
    if (match.misplaced == SIZE_MAX || (match.shared < count && !slipped) ||
        match_names(sides, count, WHOLE_PATH).shared)
        return 0;

    error_record(err, ERR_USAGE, 0,
                 "the fields '%s' and '%s' have %s names in different orders: %s would be paired "
                 "with %s, not with %s",
                 sides[0].field->name, sides[1].field->name,
                 match.shared == count ? "the same" : "mostly the same",
                 file_store_name(store, file_at(&sides[0], match.misplaced)).text,
                 file_store_name(store, file_at(&sides[1], match.misplaced)).text,
                 file_store_name(store, file_at(&sides[1], match.partner)).text);
    return error_hint(err, "set `pair_by` to name, or to position if this is meant");
}

static int order_by_name(const struct paired_list sides[2], struct file_list *files,
                         const struct file_store *store, struct error *err)
{
    size_t count = files->count;
    struct match match = best_match(sides, count);
    if (match.shared < count)
        return error_set(err, ERR_DAMAGED, "the field '%s' has no file to pair by name with %s",
                         sides[1].field->name,
                         file_store_name(store, file_at(&sides[0], match.single)).text);
    if (match.twin)
        return error_set(err, ERR_DAMAGED, "%s cannot be paired by name: another file has the same",
                         file_store_name(store, match.twin).text);

    struct file_entry *items = calloc(count, sizeof *items);
    if (!items)
        return error_set(err, ERR_NOMEM, "pairing the files");
    for (size_t i = 0; i < count; i++)
        items[sides[0].entries[i].position] = files->items[sides[1].entries[i].position];
    free(files->items);
    *files = (struct file_list){items, count, count};
    return 0;
}

int pairing_align(const struct field *model, struct field *field, enum hpcload_pairing how,
                  const struct file_store *store, struct error *err)
{
    size_t count = field->files.count;
    if (how == HPCLOAD_PAIR_BY_POSITION || count < 2)
        return 0;
    struct entry *entries = calloc(count, 2 * sizeof *entries);
    if (!entries)
        return error_set(err, ERR_NOMEM, "pairing the files");

    const struct paired_list sides[] = {
        {model, find_pattern(&model->files), entries},
        {field, find_pattern(&field->files), entries + count},
    };
    int rc = how == HPCLOAD_PAIR_BY_NAME ? order_by_name(sides, &field->files, store, err)
                                         : check_positions(sides, count, store, err);
    free(entries);
    return rc;
}
