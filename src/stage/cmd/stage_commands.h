/* hpcstage's commands. Each takes a struct stage_args, and returns its exit status. */
#pragma once

#include "archive/pack/pack_writer.h"
#include "cli/cli.h"

int hpcstage_pack(struct cli_args *cli);
int hpcstage_list(struct cli_args *cli);
int hpcstage_info(struct cli_args *cli);
int hpcstage_verify(struct cli_args *cli);
int hpcstage_cat(struct cli_args *cli);
int hpcstage_extract(struct cli_args *args);
int hpcstage_run(struct cli_args *args);
int hpcstage_scratch(struct cli_args *args);
int hpcstage_clean(struct cli_args *args);
