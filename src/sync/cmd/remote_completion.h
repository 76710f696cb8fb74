/* What hpcsync offers to shell completion: recorded remotes, and the hosts of ssh's settings. */
#ifndef HPC_REMOTE_COMPLETION_H
#define HPC_REMOTE_COMPLETION_H

#include "cli/cli.h"

void sync_complete(const struct cli_completion *completion);

#endif
