/* Sorts the files under a loader's paths into samples: class folders, WebDataset groups, or one
 * file each. The result depends on the names alone, not on the kind of source. */
#pragma once

#include "base/strmap.h"
#include "load/fields/field.h"

#include <hpcload.h>

/* One file of each sample. What is AUTO or NULL at first is filled in from the data. */
struct file_pick {
    enum hpcload_kind kind;
    const char *suffix;
    const char *name;
    struct file_list files;
};

/* How many files have each suffix with a dot in it, such as "depth.png". */
struct suffix_counts {
    struct strmap suffixes;
    size_t keys;
    bool counters_are_keys; /* "cat.7.jpg" is a sample, not the seventh view of "cat" */
};

/* It has the samples below `end` that no earlier one has. */
struct class_folder {
    uint64_t end;
    int64_t label;
};

struct samples {
    enum hpcload_format format;
    bool allow_gaps; /* a group that lacks a file is a bad sample, rather than an error at once */
    const char *foreign_suffixes; /* NULL, or of images that the caller reads; only during open */
    struct file_pick picks[HPCLOAD_MAX_FIELDS];
    size_t pick_count; /* 0 at first: whatever can be decoded */

    const char **classes; /* by label; samples_set_classes may fill them in first */
    size_t class_count;
    struct strmap labels;         /* of those that were given, by name */
    struct class_folder *folders; /* in the order of the samples */
    size_t folder_count;

    struct file_list replaced; /* members of tars that a later one of the same name follows */
    struct suffix_counts suffix_counts;
    uint64_t ignored_files;
    size_t missed; /* what looks like a sample, but is none in this format */
    struct file_entry first_missed;
    struct arena strings;
};

/* Before samples_build, and after `format` is set. It copies the names. */
int samples_set_classes(struct samples *samples, const char *const *names, size_t count,
                        struct error *err);

/* Start from a zeroed struct with its first members set. It takes the sources' lists over. */
int samples_build(struct samples *samples, struct file_store *store, struct error *err);
void samples_free(struct samples *samples);

/* -1 without classes. */
int64_t samples_label(const struct samples *samples, uint64_t sample);

/* ---- Between samples.c and samples_*.c. ---- */

/* Whether a pick takes the item; before any is known, whether it is an image or a tensor. */
bool samples_wants(const struct samples *samples, const struct file_entry *item);

/* These two take the sources' lists end to end, and counting comes first. */
int samples_count_suffixes(struct samples *samples, const struct file_list *all, struct error *err);
int samples_guess_format(struct samples *samples, const struct file_store *store,
                         const struct file_list *all, struct error *err);
/* Refuses a guessed format whose samples show that another is as likely. */
int samples_check_guess(const struct samples *samples, const struct file_store *store,
                        struct error *err);
/* Whether all that follows the key names a part of a sample: it has no dot, or most keys have it.
 */
bool samples_is_part_suffix(const struct samples *samples, const char *name);

enum split {
    SPLIT_TRAINING = 1,
    SPLIT_HELD_OUT = 2,
    SPLIT_BOTH = SPLIT_TRAINING | SPLIT_HELD_OUT,
};

/* By the words in a name, such as "val" in "val2017". It may be 0. */
enum split samples_split_of(const char *name);
/* Refuses a held-out split in which a class has another label than in the training set beside it.
 */
int samples_refuse_shifted_labels(const struct samples *samples, const struct file_source *source,
                                  struct error *err);

/* The work for each format, on all files and folders in any order. */
int samples_from_classes(struct samples *samples, const struct file_store *store,
                         const struct file_list *all, struct error *err);
int samples_from_groups(struct samples *samples, const struct file_store *store,
                        struct file_list *all, struct error *err);
void samples_sort_files(struct file_list *list, int (*compare)(const void *, const void *));

/* Byte order, as Python sorts strings. */
int samples_compare_names(const char *a, size_t a_len, const char *b, size_t b_len);
