/* What hpcsync offers to shell completion: recorded remotes, and the hosts of ssh's settings. */
#ifndef SYNC_COMPLETE_H
#define SYNC_COMPLETE_H

#include "cli/cli.h"

void sync_complete(const struct cli_completion *completion);

#endif
