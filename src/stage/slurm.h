/* What Slurm says about the job that we run in, and about others. */
#ifndef STAGE_SLURM_H
#define STAGE_SLURM_H

#include <stdbool.h>
#include <stdint.h>

/* 0 outside a job. Each task of an array is a job of its own. */
uint64_t slurm_job_id(void);
/* A hash of the cluster's name. */
uint64_t slurm_cluster(void);

/* The nodes that a command here speaks for: all of the job's in the batch script of a multi-node
 * job and in an salloc shell. 0 where it means this node only. */
uint64_t slurm_nodes_to_reach(void);

/* The job's memory on this node, or UINT64_MAX. */
uint64_t slurm_memory_bytes(void);

/* Asks the controller. True unless it answers that the job is not running. */
bool slurm_job_lives(uint64_t job_id);
/* The same from what `scontrol --oneliner show job` printed. It cuts `output` into lines. */
bool slurm_answer_shows_life(uint64_t job_id, int status, char *output, const char *errors);

#endif
