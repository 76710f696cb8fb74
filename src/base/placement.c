#include "base/placement.h"

#include "base/io.h"
#include "base/platform.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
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
static void parse_cpu_list(const char *text, cpu_set_t *out)
{
    CPU_ZERO(out);
    while (isdigit((unsigned char)*text)) {
        char *end;
        unsigned long first = strtoul(text, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, out);
        text = end + (*end == ',');
    }
}

static bool read_near_cpus(const char *bus_id, cpu_set_t *out)
{
    char path[256];
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/local_cpulist", bus_id);
    for (char *c = path; *c; c++)
        *c = (char)tolower((unsigned char)*c);

    struct buf list = {0};
    struct error ignored;
    const char *text =
        io_read_file(AT_FDCWD, path, 1 << 16, &list, &ignored) ? NULL : buf_text(&list);
    if (text)
        parse_cpu_list(text, out);
    buf_free(&list);
    return text != NULL;
}

bool placement_move_near(const char *bus_id)
{
    cpu_set_t near, allowed;
    if (!read_near_cpus(bus_id, &near) || sched_getaffinity(0, sizeof allowed, &allowed))
        return false;
    CPU_AND(&near, &near, &allowed);
    return CPU_COUNT(&near) && !sched_setaffinity(0, sizeof near, &near);
}

#else

bool placement_move_near(const char *bus_id)
{
    (void)bus_id;
    return false;
}

#endif
