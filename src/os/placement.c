#include "os/placement.h"

#include "os/io.h"
#include "os/platform.h"

#include <ctype.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#define PAGE_BYTES 4096
#define HUGE_PAGE_BYTES (2 << 20)

void *placement_alloc(size_t bytes)
{
    bool huge = bytes >= HUGE_PAGE_BYTES;
    void *data;
    if (posix_memalign(&data, huge ? HUGE_PAGE_BYTES : PAGE_BYTES, bytes))
        return NULL;
#ifdef PLATFORM_LINUX
    if (huge)
        (void)madvise(data, bytes, MADV_HUGEPAGE);
#endif
    return data;
}

#ifdef PLATFORM_LINUX

/* Reads a list such as "0-15,32-47". */
static bool read_cpu_list(const char *path, cpu_set_t *out)
{
    char list[8192];
    bool found = io_read_text(list, sizeof list, "%s", path);
    CPU_ZERO(out);
    for (const char *text = list; isdigit((unsigned char)*text);) {
        char *end;
        unsigned long first = strtoul(text, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, out);
        text = end + (*end == ',');
    }
    return found;
}

static bool read_near_cpus(const char *bus_id, cpu_set_t *out)
{
    char path[256];
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/local_cpulist", bus_id);
    for (char *c = path; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return read_cpu_list(path, out);
}

bool placement_move_near(const char *bus_id)
{
    cpu_set_t near, allowed;
    if (!read_near_cpus(bus_id, &near) || sched_getaffinity(0, sizeof allowed, &allowed))
        return false;
    CPU_AND(&near, &near, &allowed);
    return CPU_COUNT(&near) && !sched_setaffinity(0, sizeof near, &near);
}

static bool openmp_binds(void)
{
    const char *bind = getenv("OMP_PROC_BIND");
    if (bind)
        return strcasecmp(bind, "false") != 0;
    return getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
}

/* A runtime that is in this process made its places from the CPUs that the process started with. */
static void add_openmp_places(cpu_set_t *cpus)
{
    int (*count_places)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "omp_get_num_places");
    int (*count_cpus)(int) = (int (*)(int))dlsym(RTLD_DEFAULT, "omp_get_place_num_procs");
    void (*list_cpus)(int, int *) =
        (void (*)(int, int *))dlsym(RTLD_DEFAULT, "omp_get_place_proc_ids");
    int places = count_places && count_cpus && list_cpus ? count_places() : 0;

    for (int place = 0; place < places; place++) {
        int ids[CPU_SETSIZE], count = count_cpus(place);
        if (count > CPU_SETSIZE)
            continue;
        list_cpus(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET(ids[i], cpus);
    }
}

static bool is_one_core(const cpu_set_t *cpus)
{
    int first = 0;
    while (first < CPU_SETSIZE && !CPU_ISSET(first, cpus))
        first++;
    char path[128];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
             first);

    cpu_set_t core;
    if (!read_cpu_list(path, &core))
        return CPU_COUNT(cpus) == 1;
    CPU_AND(&core, &core, cpus);
    return CPU_EQUAL(&core, cpus);
}

int placement_run_unpinned(int (*run)(void *context), void *context)
{
    cpu_set_t pinned, wide;
    if (!openmp_binds() || sched_getaffinity(0, sizeof pinned, &pinned))
        return run(context);

    wide = pinned;
    add_openmp_places(&wide);
    /* Then the pin is a parent's, such as torchrun's, and what that had before is lost. The kernel
     * cuts the mask down to the job's cpuset. */
    if (is_one_core(&wide))
        memset(&wide, 0xff, sizeof wide);

    sched_setaffinity(0, sizeof wide, &wide);
    int result = run(context);
    sched_setaffinity(0, sizeof pinned, &pinned);
    return result;
}

#else

int placement_run_unpinned(int (*run)(void *context), void *context)
{
    return run(context);
}

bool placement_move_near(const char *bus_id)
{
    (void)bus_id;
    return false;
}

#endif
