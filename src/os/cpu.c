#include "os/cpu.h"

#include "os/cgroup.h"
#include "os/io.h"
#include "os/platform.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef PLATFORM_LINUX
#define MOST_CPUS 8192

static long affinity_count(void)
{
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof sets, sets))
        return sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof sets, sets);
}

/* The CPUs that the thread could be bound to. The kernel cuts a mask down to the cpuset. */
static long cpuset_count(void)
{
    cpu_set_t own[MOST_CPUS / CPU_SETSIZE], all[MOST_CPUS / CPU_SETSIZE];
    memset(all, 0xff, sizeof all);
    bool widened = !sched_getaffinity(0, sizeof own, own) && !sched_setaffinity(0, sizeof all, all);
    long count = affinity_count();
    if (widened)
        sched_setaffinity(0, sizeof own, own);
    return count;
}

#else
static long affinity_count(void)
{
    return sysconf(_SC_NPROCESSORS_ONLN);
}

static long cpuset_count(void)
{
    return affinity_count();
}

#endif

/* Version 2 has the quota and its period in one file. No quota is "max" there, and else -1. */
static uint64_t quota_of_group(const char *dir, bool unified)
{
    char text[64], *rest;
    io_read_text(text, sizeof text, "%s/%s", dir, unified ? "cpu.max" : "cpu.cfs_quota_us");
    long quota = strtol(text, &rest, 10);
    if (!unified && quota > 0)
        io_read_text(rest = text, sizeof text, "%s/cpu.cfs_period_us", dir);
    long period = strtol(rest, NULL, 10);
    return quota > 0 && period > 0 ? (uint64_t)((quota - 1) / period + 1) : UINT64_MAX;
}

/* For sites that grant CPUs without confining the job to them: Slurm, PBS, LSF and SGE.
 * SLURM_CPUS_PER_TASK would not do: it is absent with --cpus-per-gpu, and a batch script may use
 * the CPUs of all its tasks on the node. Nor would PBS's NCPUS, which is the job's ompthreads. */
static long granted_count(void)
{
    static const char *const names[] = {"SLURM_CPUS_ON_NODE", "PBS_NCPUS", "PBS_NUM_PPN",
                                        "LSB_DJOB_NUMPROC", "NSLOTS"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t count = platform_env_number(names[i], 0);
        if (count > 0 && count < INT_MAX)
            return (long)count;
    }
    return LONG_MAX;
}

int cpu_share(int processes)
{
    uint64_t limit = cgroup_least("/proc", "/sys/fs/cgroup", "cpu", quota_of_group);
    long own = affinity_count(), quota = (long)MIN_OF(limit, LONG_MAX), granted = granted_count();
    long reachable = processes > 1 ? cpuset_count() : own;
    long common = MIN_OF(reachable, MIN_OF(quota, granted));
    long share = MIN_OF(own, common / processes);
    return share < 1 ? 1 : (int)share;
}

int cpu_count(void)
{
    return cpu_share(1);
}
