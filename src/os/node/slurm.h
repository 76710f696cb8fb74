/* What Slurm says about the job that we run in, and about others. */
#pragma once

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

/* 0 outside a job. Each task of an array is a job of its own. */
uint64_t slurm_job_id(void);
/* A hash of the cluster's name. */
uint64_t slurm_cluster(void);

/* The nodes that a command here speaks for: all of the job's in the batch script of a multi-node
 * job and in an salloc shell. 0 where it means this node only. */
uint64_t slurm_nodes_to_reach(void);

/* The memory of our step on this node, or else of the job on its smallest; UINT64_MAX if unknown.
 * It may ask the controller, unless this variable holds the answer. */
uint64_t slurm_memory_bytes(void);
#define SLURM_MEMORY_VARIABLE "HPCSTAGE_NODE_MEMORY"
/* In MiB, from what `scontrol --oneliner --details show job` printed, which it cuts; else 0. */
uint64_t slurm_answer_memory_mib(uint64_t job_id, char *output);

/* Under sbatch --export=NONE or a list, srun passes on only what SLURM_EXPORT_ENV names. This puts
 * that variable's setting into `out`, with the names of `settings` added; or nothing if srun passes
 * on everything. */
void slurm_put_export_setting(struct buf *out, char *const *settings, size_t count);

/* Asks the controller. True unless it answers that the job is not running. */
bool slurm_job_lives(uint64_t job_id);
/* The same from what `scontrol --oneliner show job` printed. It cuts `output` into lines. */
bool slurm_answer_shows_life(uint64_t job_id, int status, char *output, const char *errors);
