/* hpcstage's command line, once parsed. */
#pragma once

#include "cli/cli.h"
#include "source/source.h"

struct stage_args {
    struct cli_args cli;

    /* Which members count, for every command that reads a source. */
    struct cli_list includes, excludes;
    const char *name_encoding;
    int64_t strip_components;
    bool nested, keep_mac_files, keep_lfs_pointers, salvage, follow_links, keep_links;

    /* pack */
    const char *output;
    int64_t level;

    /* extract, run and clean */
    const char *directory, *out;
    bool merge, restage, keep, this_node, force;

    /* list */
    bool nul;
};

/* The result points into `args`. Its `cancel` is NULL. */
struct source_options stage_source_options(const struct stage_args *args);

/* ERR_USAGE if `path`, the value of `option`, reads as HOST:PATH or starts with a ~ that no shell
 * expanded. It may be NULL. */
int stage_check_destination(const char *option, const char *path, struct error *err);
