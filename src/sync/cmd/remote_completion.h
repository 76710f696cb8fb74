/* What hpcsync offers to shell completion: recorded remotes, and the hosts of ssh's settings. */
#pragma once

#include "cli/cli.h"

void sync_complete(const struct cli_completion *completion);
