/* Sorts the files under a loader's paths into samples: class folders, WebDataset groups, or one
 * file each. The result depends on the names alone, not on the kind of source. */
#ifndef HPC_SAMPLES_H
#define HPC_SAMPLES_H

#include "base/strmap.h"
#include "load/files/file_store.h"

#include <hpcload.h>

/* One file of each sample. What is AUTO or NULL at first is filled in from the data. */
struct pick {
    enum hpcload_kind kind;
    const char *suffix;
    const char *name;
    struct item_list files;
};

/* How many files have each suffix with a dot in it, such as "depth.png". */
struct census {
    struct strmap suffixes;
    size_t keys;
    bool counters_are_keys; /* "cat.7.jpg" is a sample, not the seventh view of "cat" */
};

/* It has the samples below `end` that no earlier one has. */
struct class_folder {
    uint64_t end;
    int64_t label;
};

struct catalog {
    enum hpcload_format format;
    bool allow_gaps; /* a group that lacks a file is a bad sample, rather than an error at once */
    struct pick picks[HPCLOAD_MAX_FIELDS];
    size_t pick_count; /* 0 at first: whatever can be decoded */

    const char **classes; /* by label; catalog_set_classes may fill them in first */
    size_t class_count;
    struct strmap labels;         /* of those that were given, by name */
    struct class_folder *folders; /* in the order of the samples */
    size_t folder_count;

    struct item_list replaced; /* members of tars that a later one of the same name follows */
    struct census census;
    uint64_t ignored_files;
    size_t missed; /* what looks like a sample, but is none in this format */
    struct item first_missed;
    struct arena names;
};

/* Before catalog_build, and after `format` is set. It copies the names. */
int catalog_set_classes(struct catalog *catalog, const char *const *names, size_t count,
                        struct error *err);

/* Start from a zeroed catalog with its first members set. It takes the sources' lists over. */
int catalog_build(struct catalog *catalog, struct store *store, struct error *err);
void catalog_free(struct catalog *catalog);

/* -1 without classes. */
int64_t catalog_label(const struct catalog *catalog, uint64_t sample);

/* Whether it is or lies in something that tools leave in a data folder: no class, and no sample. */
bool catalog_is_clutter(const char *path, bool is_dir);

/* ---- For the catalog's own files. ---- */

/* Whether a pick takes the item; before any is known, whether it is an image or a tensor. */
bool catalog_wants(const struct catalog *catalog, const struct item *item);

/* These two take the sources' lists end to end, and the census comes first. */
int catalog_take_census(struct catalog *catalog, const struct item_list *all, struct error *err);
int catalog_guess_format(struct catalog *catalog, const struct store *store,
                         const struct item_list *all, struct error *err);
/* Refuses a guessed format whose samples show that another is as likely. */
int catalog_check_guess(const struct catalog *catalog, const struct store *store,
                        struct error *err);
/* Whether all that follows the key names a part of a sample: it has no dot, or most keys have it.
 */
bool catalog_names_a_part(const struct catalog *catalog, const char *name);

enum split {
    SPLIT_TRAINING = 1,
    SPLIT_HELD_OUT = 2,
    SPLIT_BOTH = SPLIT_TRAINING | SPLIT_HELD_OUT,
};

/* By the words in a name, such as "val" in "val2017". It may be 0. */
enum split catalog_split_of(const char *name);
/* Refuses a held-out split in which a class has another label than in the training set beside it.
 */
int catalog_refuse_shifted_labels(const struct catalog *catalog, const struct source *source,
                                  struct error *err);

/* The work for each format, on all files and folders in any order. */
int catalog_classes(struct catalog *catalog, const struct store *store, const struct item_list *all,
                    struct error *err);
int catalog_groups(struct catalog *catalog, const struct store *store, struct item_list *all,
                   struct error *err);
void catalog_sort(struct item_list *list, int (*compare)(const void *, const void *));

/* Byte order, as Python sorts strings. */
int catalog_compare(const char *a, size_t a_len, const char *b, size_t b_len);

#endif
