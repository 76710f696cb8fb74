/* The commands that a job script uses. Each returns its exit status. */
#ifndef HPC_JOB_COMMANDS_H
#define HPC_JOB_COMMANDS_H

#include "cli/cli.h"

int hpcstage_extract(struct cli_args *args);
int hpcstage_run(struct cli_args *args);
int hpcstage_scratch(struct cli_args *args);
int hpcstage_clean(struct cli_args *args);

#endif
