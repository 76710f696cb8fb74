#include "load/api/ranks.h"

#include "base/buf.h"
#include "base/text.h"
#include "os/cpu.h"
#include "os/slurm_step.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

/* The variables of each kind of mpirun. */
static const struct mpi_launcher {
    const char *rank, *world_size, *local_size;
    bool srun_too; /* sets the first two, so only the third shows the launcher */
} mpi_launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", true}, /* Hydra: MPICH and Intel MPI */
    {"PMI_RANK", "PMI_SIZE", "PALS_LOCAL_SIZE", true}, /* HPE Cray's PALS */
};

static const struct mpi_launcher *find_mpi_launcher(void)
{
    for (size_t i = 0; i < COUNT_OF(mpi_launchers); i++)
        if (getenv(mpi_launchers[i].srun_too ? mpi_launchers[i].local_size
                                             : mpi_launchers[i].world_size))
            return &mpi_launchers[i];
    return NULL;
}

static bool mpi_is_running(void)
{
    int (*is_initialized)(int *) = (int (*)(int *))dlsym(RTLD_DEFAULT, "MPI_Initialized");
    int running = 0;
    return is_initialized && !is_initialized(&running) && running;
}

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

    const struct mpi_launcher *mpi = find_mpi_launcher();
    if (!all->world_size && mpi && read_rank_variables(mpi->rank, mpi->world_size, all, err))
        return err->code;

    /* A step's tasks may be runs of their own, unless they have joined through MPI. A batch script
     * has SLURM_PROCID too, and is still one process. */
    if (!all->world_size && (all->slurm_ranks || mpi_is_running()) && slurm_step_is_ours() &&
        read_rank_variables("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", all, err))
        return err->code;
    if (!all->world_size)
        all->world_size = 1;
    if (all->rank < 0 || all->rank >= all->world_size)
        return error_set(err, ERR_USAGE, "rank %d lies outside a world_size of %d", all->rank,
                         all->world_size);

    if (!all->local_ranks && read_variable("LOCAL_WORLD_SIZE", &all->local_ranks, err))
        return err->code;
    if (!all->local_ranks && mpi && read_variable(mpi->local_size, &all->local_ranks, err))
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
    long granted = leading_number("SLURM_CPUS_ON_NODE"),
         tasks = leading_number("SLURM_STEP_TASKS_PER_NODE");
    if (granted <= 0 || tasks <= 0 || !slurm_step_is_ours())
        return cpu_share(local_ranks);

    /* A task may see the whole step's CPUs or have a cpuset of its own, so only the grant is safe
     * to divide among tasks. A task that is a launcher divides its own among its ranks. */
    long share = cpu_share(local_ranks == tasks ? 1 : local_ranks);
    return (int)MAX_OF(MIN_OF(share, granted / tasks), 1);
}
