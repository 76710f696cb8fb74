/* The splits of a data set, as their names give them away: they must not be mixed, and a held-out
 * one must have the labels of the training set beside it. */
#include "load/dataset/samples.h"

#include "base/text.h"
#include "load/files/clutter.h"
#include "load/files/file_listing.h"
#include "load/files/suffix.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Looking at the training set must not make opening slow. A plain tar has no index. */
#define MAX_NEIGHBOUR_TAR_BYTES (UINT64_C(4) << 30)
#define MAX_LOOSE_FILES 10000

#define TRAINING_WORDS "train;training"
#define HELD_OUT_WORDS "val;valid;validation;test;testing;eval;dev;holdout"

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

/* The length of the word at `text`, as in "val", "VAL", or "Val" of "ValImages"; else 0. */
static size_t word_len(const char *text)
{
    size_t len = is_lower(*text) || is_upper(*text);
    bool capitals = is_upper(*text) && is_upper(text[1]);
    while (len && (capitals ? is_upper(text[len]) : is_lower(text[len])))
        len++;
    return len;
}

/* The first of the `words` in the text. It may be followed by "set". */
static const char *find_word(const char *text, const char *words, size_t *len)
{
    for (size_t whole; *text; text += MAX_OF(whole, 1)) {
        char word[16] = "";
        *len = whole = word_len(text);
        if (whole > 3 && !memcmp(text + whole - 3, "set", 3))
            *len -= 3;
        if (*len < sizeof word && suffix_in(memcpy(word, text, *len), words))
            return text;
    }
    return NULL;
}

enum split samples_split_of(const char *name)
{
    size_t len;
    return (find_word(name, TRAINING_WORDS, &len) ? SPLIT_TRAINING : 0) |
           (find_word(name, HELD_OUT_WORDS, &len) ? SPLIT_HELD_OUT : 0);
}

/* ---- The classes of the training set ---- */

/* Takes the first component of `path`, unless the last item has it. */
static int add_class(struct file_list *classes, struct arena *names, const char *path,
                     struct error *err)
{
    size_t len = strcspn(path, "/");
    const char *last = classes->count ? classes->items[classes->count - 1].name : "";
    if (!samples_compare_names(path, len, last, strlen(last)))
        return 0;
    const char *name = arena_strndup(names, path, len);
    if (!name)
        return error_set(err, ERR_NOMEM, "listing the classes");
    return clutter_matches(name, true) ? 0 : file_list_add(classes, (struct file_entry){name}, err);
}

static int list_subfolders(const char *path, struct file_list *classes, struct arena *names,
                           struct error *err)
{
    DIR *dir = opendir(path);
    int rc = 0, loose = 0;
    for (struct dirent *entry; dir && !rc && loose < MAX_LOOSE_FILES && (entry = readdir(dir));) {
        struct stat st;
        bool vague = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
        if (vague ? !fstatat(dirfd(dir), entry->d_name, &st, 0) && S_ISDIR(st.st_mode)
                  : entry->d_type == DT_DIR)
            rc = add_class(classes, names, entry->d_name, err);
        else
            loose++;
    }
    if (loose == MAX_LOOSE_FILES)
        classes->count = 0;
    if (dir)
        closedir(dir);
    return rc;
}

static int list_members(const struct file_source *own, struct file_source *other,
                        struct file_list *classes, struct arena *names, struct error *err)
{
    if (!strcmp(own->path, other->path)) {
        for (size_t i = 0; i < own->whole.count; i++)
            if (file_list_add(&other->list, own->whole.items[i], err))
                return err->code;
    } else if (!other->pack && other->input.bytes > MAX_NEIGHBOUR_TAR_BYTES) {
        return 0;
    } else if (file_listing_read(other, err)) {
        return err->code;
    }

    int rc = file_listing_enter(other, true, err);
    for (size_t i = 0; !rc && i < other->list.count; i++) {
        const struct file_entry *item = &other->list.items[i];
        if (item->extent == EXTENT_DIR || strchr(item->name, '/'))
            rc = add_class(classes, names, item->name, err);
    }
    return rc;
}

/* What is missing or unreadable has no classes: it is not the data that was asked for. */
static int list_classes(const struct file_source *own, const char *path, struct file_list *classes,
                        struct arena *names, struct error *err)
{
    struct file_source *other = NULL;
    int rc = file_source_open(path, 0, true, &other, err);
    if (!rc)
        rc = other->kind == SOURCE_FOLDER ? list_subfolders(path, classes, names, err)
                                          : list_members(own, other, classes, names, err);
    file_source_close(other);
    if (rc)
        classes->count = 0;
    return rc == ERR_NOMEM ? rc : 0;
}

static int compare_class_names(const void *a, const void *b)
{
    return strcmp(((const struct file_entry *)a)->name, ((const struct file_entry *)b)->name);
}

static int compare_labels(const struct samples *samples, const char *path,
                          const struct file_list *theirs, const char *their_path, struct error *err)
{
    const char *odd = NULL;
    bool lacking = false;
    for (size_t i = 0, j = 0; i < samples->class_count && j < theirs->count;) {
        const char *ours = samples->classes[i], *other = theirs->items[j].name;
        int order = strcmp(ours, other);
        if (!order && i != j) {
            error_record(err, ERR_USAGE, 0,
                         "%s lacks the class %s of %s, so %s has the label %zu here and %zu there",
                         lacking ? path : their_path, odd, lacking ? their_path : path, ours, i, j);
            return error_hint(err, "give `classes`: those of the training set, or these if the two "
                                   "are unrelated");
        }
        if (order) {
            lacking = order > 0;
            odd = lacking ? other : ours;
        }
        i += order <= 0;
        j += order >= 0;
    }
    return 0;
}

/* ---- Where the training set would be ---- */

/* Appends `text` with `word`, in the same case, for each held-out word. */
static void put_renamed(struct buf *out, const char *text, const char *word)
{
    size_t len;
    for (const char *at; (at = find_word(text, HELD_OUT_WORDS, &len)); text = at + len) {
        buf_put(out, text, (size_t)(at - text));
        for (size_t i = 0; word[i]; i++)
            buf_put_u8(out, is_upper(at[i > 0]) ? word[i] - 'a' + 'A' : word[i]);
    }
    buf_puts(out, text);
}

/* Guess `n`, of these in turn and in either spelling: set/val2017 leads to set/train2017, then
 * val/images to train/images, then set/val2017 to set/train. It is "" where it does not apply. */
#define GUESSES 6
static const char *guess_training_path(struct buf *out, const char *path, int n)
{
    const char *word = n % 2 ? "training" : "train";
    const char *base = path_base(path), *from = base;
    if (n / 2 == 1 && from > path)
        for (from--; from > path && from[-1] != '/';)
            from--;

    buf_clear(out);
    if (samples_split_of(base) & SPLIT_TRAINING || !(samples_split_of(from) & SPLIT_HELD_OUT))
        return "";
    buf_put(out, path, (size_t)(from - path));
    if (n / 2 == 2)
        buf_puts(out, word);
    else
        put_renamed(out, from, word);
    return buf_text(out);
}

/* To free. It ends in the source's own name. */
static char *full_path(const struct file_source *source)
{
    char *path = path_join(source->path, source->inner);
    for (size_t len = path ? strlen(path) : 0; len > 1 && path[len - 1] == '/';)
        path[--len] = '\0';
    char *resolved = path && !strcmp(path_base(path), ".") ? realpath(path, NULL) : NULL;
    if (resolved)
        free(path);
    return resolved ? resolved : path;
}

int samples_refuse_shifted_labels(const struct samples *samples, const struct file_source *source,
                                  struct error *err)
{
    struct file_list theirs = {0};
    struct arena names = {0};
    struct buf guess = {0};
    char *path = full_path(source);
    const char *their_path = NULL;

    int rc = 0;
    for (int n = 0; !rc && !theirs.count && n < GUESSES; n++) {
        their_path = path ? guess_training_path(&guess, path, n) : NULL;
        if (!their_path)
            rc = error_set(err, ERR_NOMEM, "listing the classes");
        else if (*their_path)
            rc = list_classes(source, their_path, &theirs, &names, err);
    }
    if (!rc) {
        samples_sort_files(&theirs, compare_class_names);
        rc = compare_labels(samples, path, &theirs, their_path, err);
    }
    free(path);
    free(theirs.items);
    buf_free(&guess);
    arena_free(&names);
    return rc;
}
