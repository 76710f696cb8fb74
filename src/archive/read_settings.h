/* What every reader of one source shares, and the wording of its commonest failure. */
#pragma once

#include "archive/member_filter.h"

#include <sys/stat.h>

struct source_options {
    const char *const *includes, *const *excludes; /* NULL-terminated, or NULL */
    const char *only;                              /* NULL, or the one member to take */
    const char *name_encoding;                     /* NULL, or that of names in a code page */
    unsigned strip_components;
    bool nested, keep_mac_files, keep_lfs_pointers, salvage;
    /* A folder's links: all are followed, or all kept. With neither, those that lead out of it are
     * followed, or else refused. */
    bool follow_links, keep_links, refuse_links_out;
    bool no_ignore_file;       /* a folder's .hpcignore has no say */
    const struct stat *output; /* may be NULL; the file that a pack replaces, and must leave out */
    bool is_shard;             /* of a set, in which the filters may choose from others only */
    bool has_company;          /* a pattern may be meant for another source of the command */
    int jobs;
    const atomic_bool *cancel; /* may be NULL; once set, work ends soon with ERR_CANCELLED */
};

struct read_settings {
    const char *name; /* of the source, for messages */
    const struct source_options *options;
    struct progress *progress;
    struct member_filter filter;
};

/* ERR_CANCELLED once the caller has asked us to stop. */
int read_settings_check_cancel(const struct read_settings *settings, struct error *err);

/* "NAME is damaged: ...", with the remedy. */
void archive_record_damage(struct error *err, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
#define archive_damaged(err, ...) (archive_record_damage(err, __VA_ARGS__), (int)ERR_DAMAGED)
