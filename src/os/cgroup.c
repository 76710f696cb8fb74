#include "os/cgroup.h"

#include "base/text.h"
#include "os/io.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

uint64_t cgroup_least(const char *proc_dir, const char *cgroup_dir, const char *controller,
                      cgroup_limit *limit)
{
    char text[16384], dir[PATH_MAX];
    uint64_t least = UINT64_MAX;
    io_read_text(text, sizeof text, "%s/self/cgroup", proc_dir);
    /* Lines are "0::/group" in version 2, and "4:cpu,cpuacct:/group" in version 1. */
    for (char *rest = text, *group; (group = text_next_line(&rest));) {
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || (*controllers && !text_lists(controllers, ',', controller)))
            continue;
        for (char *cut = strchr(group, '\0'); cut; cut = strrchr(group, '/')) {
            *cut = '\0';
            snprintf(dir, sizeof dir, "%s/%s%s", cgroup_dir, *controllers ? controller : ".",
                     group);
            uint64_t allowed = limit(dir, !*controllers);
            least = MIN_OF(least, allowed);
        }
    }
    return least;
}
