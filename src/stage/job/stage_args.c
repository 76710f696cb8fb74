#include "stage/job/stage_args.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

struct source_options stage_source_options(const struct stage_args *args)
{
    return (struct source_options){
        .includes = args->includes.count ? args->includes.items : NULL,
        .excludes = args->excludes.count ? args->excludes.items : NULL,
        .name_encoding = args->name_encoding,
        .strip_components = (unsigned)args->strip_components,
        .nested = args->nested,
        .keep_mac_files = args->keep_mac_files,
        .keep_lfs_pointers = args->keep_lfs_pointers,
        .salvage = args->salvage,
        .follow_links = args->follow_links,
        .keep_links = args->keep_links,
        .jobs = args->cli.jobs,
    };
}

/* Scripts name their runs by the clock: run-12:30, 2025-01-31T12:30:05. */
static bool is_in_time_of_day(const char *colon)
{
    return isdigit((unsigned char)colon[-1]) && strspn(colon + 1, "0123456789") == 2;
}

int stage_check_destination(const char *option, const char *path, struct error *err)
{
    if (path && *path == '~') {
        error_record(err, ERR_USAGE, 0, "%s %s starts with a ~ that the shell did not expand",
                     option, path);
        error_hint(err, "write $HOME for it, or put it after a space and outside quotes; for a "
                        "local name with a ~, start it with ./");
        return ERR_USAGE;
    }
    size_t host_len = path ? strcspn(path, ":/") : 0;
    if (!host_len || path[host_len] != ':' || is_in_time_of_day(path + host_len))
        return 0;
    char first[PATH_NAME_MAX_BYTES + 1];
    struct stat st;
    snprintf(first, sizeof first, "%.*s", (int)strcspn(path, "/"), path);
    if (!stat(first, &st) && S_ISDIR(st.st_mode))
        return 0;
    error_record(err, ERR_USAGE, 0,
                 "%s %s names another host, and hpcstage writes only on this one", option, path);
    error_hint(err, "write here and send the result with hpcsync; for a local name with a colon, "
                    "start it with ./");
    return ERR_USAGE;
}
