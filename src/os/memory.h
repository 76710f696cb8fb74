/* How much more memory this process may take. Files on a tmpfs count as their writer's memory. */
#pragma once

#include <stdint.h>

/* The least of what the machine has available and what each control group above us has left, not
 * counting cache that the kernel can drop. UINT64_MAX where the system does not tell. */
uint64_t memory_available_bytes(void);

/* The same from copies of /proc and /sys/fs/cgroup. */
uint64_t memory_available_bytes_in(const char *proc_dir, const char *cgroup_dir);
