/* This process's place among those that train together, from its launcher's variables. */
#ifndef HPC_RANKS_H
#define HPC_RANKS_H

#include "base/error.h"

#include <hpcload.h>

/* Fills in what is open of `rank`, `world_size` and `local_ranks`, and checks them. */
int ranks_settle(struct hpcload_options *all, struct error *err);

/* How many CPUs fall to this process: at least 1. */
int ranks_cpu_share(int local_ranks);

#endif
