/* How many CPUs this process may use. */
#pragma once

/* The least of the affinity mask, the cgroup quota and the scheduler's grant; at least 1.
 * OMP_NUM_THREADS has no say: job scripts set it to 1 for their training, not for us. */
int cpu_count(void);

/* This process's part of the CPUs that so many `processes` have between them. One that is bound to
 * no more than its part has had them divided already, and keeps them all. */
int cpu_share(int processes);
