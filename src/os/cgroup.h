/* The limits that Linux's control groups put on this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the group in `dir` allows, or UINT64_MAX. `unified` is for version 2. */
typedef uint64_t cgroup_limit(const char *dir, bool unified);

/* The least limit of our group under `controller` and of all above it, where Slurm sets those of
 * the job and the step. The two folders are /proc and /sys/fs/cgroup. */
uint64_t cgroup_least(const char *proc_dir, const char *cgroup_dir, const char *controller,
                      cgroup_limit *limit);
