/* Sorts the files under a loader's paths into samples: class folders, WebDataset groups, or one
 * file each. The result depends on the names alone, not on the kind of source. */
#ifndef LOAD_CATALOG_H
#define LOAD_CATALOG_H

#include "load/store.h"

#include <hpcload.h>

/* One file of each sample. What is AUTO or NULL at first is filled in from the data. */
struct pick {
    enum hpcload_kind kind;
    const char *suffix;
    const char *name;
    struct item_list files;
};

struct catalog {
    enum hpcload_format format;
    bool allow_gaps; /* a group that lacks a file is a bad sample, rather than an error at once */
    struct pick picks[HPCLOAD_MAX_FIELDS];
    size_t pick_count; /* 0 at first: whatever can be decoded */

    const char **classes;
    uint64_t *class_ends; /* class i has the samples below class_ends[i] that no earlier one has */
    size_t class_count;
    uint64_t ignored_files;
    size_t missed; /* what looks like a sample, but is none in this format */
    struct item first_missed;
    struct arena names;
};

/* Start from a zeroed catalog with its first members set. It takes the sources' lists over. */
int catalog_build(struct catalog *catalog, struct store *store, struct error *err);
void catalog_free(struct catalog *catalog);

/* -1 without classes. */
int64_t catalog_label(const struct catalog *catalog, uint64_t sample);

/* For catalog.c: the work for each format, on all files and folders in any order. */
int catalog_classes(struct catalog *catalog, const struct store *store, const struct item_list *all,
                    struct error *err);
int catalog_groups(struct catalog *catalog, const struct store *store, struct item_list *all,
                   struct error *err);
void catalog_miss(struct catalog *catalog, const struct item *item);
void catalog_sort(struct item_list *list, int (*compare)(const void *, const void *));

/* Byte order, as Python sorts strings. */
int catalog_compare(const char *a, size_t a_len, const char *b, size_t b_len);

#endif
