/* Ranks and their CPUs under each launcher, on a model of a node that is larger than this machine.
 */
#include "fixture.h"

#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

extern char **environ;

static int mpi_running;

/* What the library finds in a program that is linked to MPI. */
__attribute__((visibility("default"))) int MPI_Initialized(int *flag);
int MPI_Initialized(int *flag)
{
    *flag = mpi_running;
    return 0;
}

/* Replaces the whole environment with these NAME=VALUE entries. */
#define USE_ENVIRONMENT(...) (environ = (char *[]){__VA_ARGS__, NULL})

static char **first_environment;

static int enter_test(void **state)
{
    int rc = scratch_enter(state);
    write_classes("data", 12);
    first_environment = environ;
    mpi_running = 0;
    return rc;
}

static int leave_test(void **state)
{
    environ = first_environment;
    return scratch_leave(state);
}

static struct hpcload_info info_of_loader(void)
{
    struct hpcload *loader;
    assert_works(hpcload_open(&OPTIONS(.path = "data", .device = "cpu"), &loader));
    struct hpcload_info info = *hpcload_get_info(loader);
    hpcload_close(loader);
    return info;
}

static void assert_ranks(int rank, int world_size)
{
    struct hpcload_info info = info_of_loader();
    assert_int_equal(info.rank, rank);
    assert_int_equal(info.world_size, world_size);
}

static void ranks_come_from_each_kind_of_mpirun(void **state)
{
    (void)state;
    USE_ENVIRONMENT("OMPI_COMM_WORLD_RANK=2", "OMPI_COMM_WORLD_SIZE=3",
                    "OMPI_COMM_WORLD_LOCAL_SIZE=1");
    assert_ranks(2, 3);
    USE_ENVIRONMENT("OMPI_COMM_WORLD_RANK=1",
                    "OMPI_COMM_WORLD_SIZE=3"); /* passed into a container */
    assert_ranks(1, 3);
    USE_ENVIRONMENT("MV2_COMM_WORLD_RANK=1", "MV2_COMM_WORLD_SIZE=2",
                    "MV2_COMM_WORLD_LOCAL_SIZE=2");
    assert_ranks(1, 2);
    USE_ENVIRONMENT("PMI_RANK=3", "PMI_SIZE=4", "MPI_LOCALNRANKS=2");
    assert_ranks(3, 4);
    USE_ENVIRONMENT("PMI_RANK=3", "PMI_SIZE=4", "PALS_LOCAL_SIZE=2");
    assert_ranks(3, 4);

    /* mpirun has started a torchrun on each node. */
    USE_ENVIRONMENT("PMI_RANK=1", "PMI_SIZE=2", "MPI_LOCALNRANKS=1", "RANK=5", "WORLD_SIZE=8");
    assert_ranks(5, 8);
}

static void the_tasks_of_srun_are_ranks_once_they_have_joined_through_mpi(void **state)
{
    (void)state;
    USE_ENVIRONMENT("SLURM_STEP_ID=0", "SLURM_PROCID=2", "SLURM_STEP_NUM_TASKS=3", "PMI_RANK=2",
                    "PMI_SIZE=3");
    assert_ranks(0, 1);
    mpi_running = 1;
    assert_ranks(2, 3);
}

#ifdef PLATFORM_LINUX
/* These take the place of libc's, as a kernel with no quota and a cpuset of so many CPUs. */
static int cpuset_cpus = 40;
static _Thread_local int bound_cpus = 40;

int sched_getaffinity(pid_t pid, size_t bytes, cpu_set_t *mask)
{
    (void)pid;
    CPU_ZERO_S(bytes, mask);
    for (int i = 0; i < bound_cpus; i++)
        CPU_SET_S(i, bytes, mask);
    return 0;
}

int sched_setaffinity(pid_t pid, size_t bytes, const cpu_set_t *mask)
{
    (void)pid;
    bound_cpus = MIN_OF(CPU_COUNT_S(bytes, mask), cpuset_cpus);
    return 0;
}

int openat(int dir_fd, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    unsigned mode = flags & O_CREAT ? va_arg(arguments, unsigned) : 0;
    va_end(arguments);
    if (!strcmp(path, "/proc/self/cgroup")) {
        errno = ENOENT;
        return -1;
    }
    return (int)syscall(SYS_openat, dir_fd, path, flags, mode);
}

static int threads_on(int bound, int cpuset)
{
    bound_cpus = bound;
    cpuset_cpus = cpuset;
    int threads = info_of_loader().threads;
    assert_int_equal(bound_cpus, bound);
    return threads;
}

static void ranks_divide_the_cpus_once(void **state)
{
    (void)state;
    USE_ENVIRONMENT("LOCAL_WORLD_SIZE=4");
    assert_int_equal(threads_on(40, 40), 10);
    assert_int_equal(threads_on(10, 40), 10);
    assert_int_equal(threads_on(20, 40), 10); /* two on each socket */
    assert_int_equal(threads_on(6, 40), 6);
    assert_int_equal(threads_on(12, 12), 3);

    USE_ENVIRONMENT("OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=8",
                    "OMPI_COMM_WORLD_LOCAL_SIZE=4");
    assert_int_equal(threads_on(40, 40), 10);
    assert_int_equal(threads_on(10, 40), 10);
}

static void slurms_tasks_divide_the_grant_once(void **state)
{
    (void)state;
    USE_ENVIRONMENT("SLURM_STEP_ID=0", "SLURM_CPUS_ON_NODE=40", "SLURM_STEP_TASKS_PER_NODE=4(x2)",
                    "LOCAL_WORLD_SIZE=4");
    assert_int_equal(threads_on(64, 64), 10);
    assert_int_equal(threads_on(10, 40), 10);
    assert_int_equal(threads_on(10, 10), 10);

    /* One task, which is torchrun. */
    USE_ENVIRONMENT("SLURM_STEP_ID=0", "SLURM_CPUS_ON_NODE=40", "SLURM_STEP_TASKS_PER_NODE=1",
                    "LOCAL_WORLD_SIZE=4");
    assert_int_equal(threads_on(40, 64), 10);

    /* No step: the count of tasks is left over from another. */
    USE_ENVIRONMENT("SLURM_CPUS_ON_NODE=40", "SLURM_STEP_TASKS_PER_NODE=4");
    assert_int_equal(threads_on(40, 40), 40);
}

static void pbs_ompthreads_are_not_the_jobs_cpus(void **state)
{
    (void)state;
    USE_ENVIRONMENT("NCPUS=1", "OMP_NUM_THREADS=1");
    assert_int_equal(threads_on(12, 12), 12);
    USE_ENVIRONMENT("NCPUS=1", "PBS_NCPUS=8");
    assert_int_equal(threads_on(40, 40), 8);
}

static void only_a_pin_to_one_core_is_taken_for_openmps(void **state)
{
    (void)state;
    USE_ENVIRONMENT("OMP_PROC_BIND=close", "LOCAL_WORLD_SIZE=4");
    assert_int_equal(threads_on(1, 40), 10);
    USE_ENVIRONMENT("OMP_PLACES=cores");
    assert_int_equal(threads_on(1, 24), 24);
    assert_int_equal(threads_on(10, 40), 10);
    USE_ENVIRONMENT("OMP_PROC_BIND=FALSE", "OMP_PLACES=cores");
    assert_int_equal(threads_on(1, 40), 1);
}
#endif

#define launcher_test(test) cmocka_unit_test_setup_teardown(test, enter_test, leave_test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        launcher_test(ranks_come_from_each_kind_of_mpirun),
        launcher_test(the_tasks_of_srun_are_ranks_once_they_have_joined_through_mpi),
#ifdef PLATFORM_LINUX
        launcher_test(ranks_divide_the_cpus_once),
        launcher_test(slurms_tasks_divide_the_grant_once),
        launcher_test(pbs_ompthreads_are_not_the_jobs_cpus),
        launcher_test(only_a_pin_to_one_core_is_taken_for_openmps),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
