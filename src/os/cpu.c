#include "os/cpu.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <fcntl.h>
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

/* Reads the first two numbers of a cgroup file. A missing one, or "max", reads as 0. */
static void read_numbers(const char *dir, const char *name, long numbers[2])
{
    struct buf file = {0};
    struct error ignored;
    char *path = text_format("%s/%s", dir, name);
    char *text = NULL;
    if (path && !io_read_file(AT_FDCWD, path, 256, &file, &ignored))
        text = buf_text(&file);
    for (int i = 0; i < 2; i++)
        numbers[i] = text ? strtol(text, &text, 10) : 0;
    free(path);
    buf_free(&file);
}

static long quota_of(const char *dir, bool unified)
{
    long quota[2], period[2];
    read_numbers(dir, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (!unified && quota[0] > 0) {
        read_numbers(dir, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] - 1) / quota[1] + 1 : LONG_MAX;
}

/* A quota on any ancestor binds too. */
static long quota_up_from(const char *group, bool unified)
{
    const char *mount = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    char *dir = text_format("%s%s", mount, strcmp(group, "/") ? group : "");
    long least = LONG_MAX;
    while (dir && strlen(dir) >= strlen(mount)) {
        long quota = quota_of(dir, unified);
        least = MIN_OF(least, quota);
        *strrchr(dir, '/') = '\0';
    }
    free(dir);
    return least;
}

static long cgroup_count(void)
{
    struct buf file = {0};
    struct error ignored;
    long least = LONG_MAX;
    char *rest = NULL;
    if (!io_read_file(AT_FDCWD, "/proc/self/cgroup", 65536, &file, &ignored))
        rest = buf_text(&file);
    /* Lines are "0::/group" in version 2, and "4:cpu,cpuacct:/group" in version 1. */
    for (char *line; rest && (line = text_next_line(&rest));) {
        const char *group = strstr(line, ":/");
        bool unified = text_starts_with(line, "0::");
        if (!group || !(unified || strstr(line, "cpu,") || strstr(line, "cpu:")))
            continue;
        long quota = quota_up_from(group + 1, unified);
        least = MIN_OF(least, quota);
    }
    buf_free(&file);
    return least;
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

static long cgroup_count(void)
{
    return LONG_MAX;
}
#endif

/* For sites that grant CPUs without confining the job to them: Slurm, PBS, LSF and SGE.
 * SLURM_CPUS_PER_TASK would not do: it is absent with --cpus-per-gpu, and a batch script may use
 * the CPUs of all its tasks on the node. Nor would PBS's NCPUS, which is the job's ompthreads. */
static long granted_count(void)
{
    static const char *const names[] = {"SLURM_CPUS_ON_NODE", "PBS_NCPUS", "PBS_NUM_PPN",
                                        "LSB_DJOB_NUMPROC", "NSLOTS"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = getenv(names[i]);
        uint64_t count;
        if (text && text_parse_number(text, &count) && count > 0 && count < INT_MAX)
            return (long)count;
    }
    return LONG_MAX;
}

int cpu_share(int processes)
{
    long own = affinity_count(), quota = cgroup_count(), granted = granted_count();
    long reachable = processes > 1 ? cpuset_count() : own;
    long common = MIN_OF(reachable, MIN_OF(quota, granted));
    long share = MIN_OF(own, common / processes);
    return share < 1 ? 1 : (int)share;
}

int cpu_count(void)
{
    return cpu_share(1);
}
