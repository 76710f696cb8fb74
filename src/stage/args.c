#include "stage/args.h"

struct source_options stage_source_options(const struct stage_args *args)
{
    return (struct source_options){
        .includes = args->includes.count ? args->includes.items : NULL,
        .excludes = args->excludes.count ? args->excludes.items : NULL,
        .strip_components = (unsigned)args->strip_components,
        .nested = args->nested,
        .keep_mac_files = args->keep_mac_files,
        .salvage = args->salvage,
        .follow_links = args->follow_links,
        .jobs = args->cli.jobs,
    };
}
