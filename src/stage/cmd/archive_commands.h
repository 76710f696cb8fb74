/* The commands that make and look into archives. Each takes a struct stage_args. */
#ifndef HPC_ARCHIVE_COMMANDS_H
#define HPC_ARCHIVE_COMMANDS_H

#include "cli/cli.h"

#define PACK_LEVEL_DEFAULT 3
#define PACK_LEVEL_MAX 19

int hpcstage_pack(struct cli_args *cli);
int hpcstage_list(struct cli_args *cli);
int hpcstage_info(struct cli_args *cli);
int hpcstage_verify(struct cli_args *cli);
int hpcstage_cat(struct cli_args *cli);

#endif
