/* This process's place among those that train together, from its launcher's variables. */
#pragma once

#include "base/error.h"

#include <hpcload.h>

/* Fills in what is open of `rank`, `world_size` and `local_ranks`, and checks them. */
int ranks_settle(struct hpcload_options *all, struct error *err);

/* How many CPUs fall to this process: at least 1. */
int ranks_cpu_share(int local_ranks);
