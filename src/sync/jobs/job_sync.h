/* pull --job and diff --job: a sync with one job's folder in place of the remote's. */
#pragma once

#include "sync/project/session_sync.h"

/* `operands` are [REMOTE] [PATH...]. A pull takes what the job made, and a diff what was frozen. */
int job_sync_run(const struct sync_args *args, enum sync_mode mode, struct cli_list operands,
                 struct sync_totals *totals, struct error *err);
