/* Where memory and threads go. These are hints: where the system has no say, nothing happens. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Page-aligned memory to free, in huge pages if it is large. NULL when memory runs out. */
void *placement_alloc(size_t bytes);

/* Confines the calling thread to those of its CPUs that are near the PCI device `bus_id`
 * ("0000:3B:00.0"), so that the memory that it touches first is near it too. Returns false, and
 * changes nothing, if that cannot be told or none of them is. */
bool placement_move_near(const char *bus_id);

/* With OMP_PROC_BIND or its kin, an OpenMP runtime pins a program's first thread to one core, and
 * every thread and process that it starts inherits that. This lifts such a pin from the calling
 * thread while `run` lasts, so that the threads started there have the process's CPUs. */
int placement_run_unpinned(int (*run)(void *context), void *context);
