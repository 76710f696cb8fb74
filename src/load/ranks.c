#include "load/ranks.h"

#include "base/buf.h"
#include "base/cpu.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>

/* Leaves *out alone where the variable is unset or empty. */
static int read_variable(const char *name, int *out, struct error *err)
{
    const char *text = getenv(name);
    uint64_t value;
    if (!text || !*text)
        return 0;
    if (!text_parse_number(text, &value) || value > INT_MAX)
        return error_set(err, ERR_USAGE, "%s is '%s', which is not a number", name, text);
    *out = (int)value;
    return 0;
}

static int read_rank_variables(const char *rank_name, const char *world_name,
                               struct hpcload_options *all, struct error *err)
{
    int rank = -1, world_size = 0;
    if (read_variable(rank_name, &rank, err) || read_variable(world_name, &world_size, err))
        return err->code;
    if (rank < 0 && world_size > 1)
        return error_set(err, ERR_USAGE, "%s is %d, but %s is not set: give rank and world_size",
                         world_name, world_size, rank_name);
    if (world_size) {
        all->rank = MAX_OF(rank, 0);
        all->world_size = world_size;
    }
    return 0;
}

int ranks_settle(struct hpcload_options *all, struct error *err)
{
    if (!all->world_size && all->rank)
        return error_set(err, ERR_USAGE, "a rank needs a world_size");
    if (!all->world_size && read_rank_variables("RANK", "WORLD_SIZE", all, err))
        return err->code;

    /* A batch script has SLURM_PROCID too, and is still one process. */
    bool in_step = all->slurm_ranks && getenv("SLURM_STEP_ID");
    if (!all->world_size && in_step &&
        read_rank_variables("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", all, err))
        return err->code;
    if (!all->world_size)
        all->world_size = 1;
    if (all->rank < 0 || all->rank >= all->world_size)
        return error_set(err, ERR_USAGE, "rank %d lies outside a world_size of %d", all->rank,
                         all->world_size);

    if (!all->local_ranks && read_variable("LOCAL_WORLD_SIZE", &all->local_ranks, err))
        return err->code;
    all->local_ranks = MAX_OF(all->local_ranks, 1);
    return 0;
}

/* It reads the first of a list such as "4(x2),3". */
static long leading_number(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

int ranks_cpu_share(int local_ranks)
{
    /* A site that does not bind tasks to CPUs lets each see those of the whole step. */
    long cpus = cpu_count(), granted = leading_number("SLURM_CPUS_ON_NODE"),
         tasks = leading_number("SLURM_STEP_TASKS_PER_NODE");
    long share = cpus / local_ranks;
    if (granted > 0 && tasks > 0)
        share = MIN_OF(share, granted / tasks);
    return (int)MAX_OF(share, 1);
}
