/* `run --out` for the whole job: the claim on the destination, and an {out} on every node. */
#pragma once

#include "stage/job/launch.h"
#include "stage/job/srun_step.h"
#include "stage/job/stage_job.h"
#include "stage/out/out_claim.h"

/* Zero-initialise it. Without --out, none of the calls does anything. */
struct job_results {
    struct own_path path; /* {out} */
    struct out_claim *claim;
    struct out_node *node;  /* on this node alone */
    struct srun_step *step; /* or on all */
};

/* Before the data is staged, since the scratch needs room for the results too. */
int job_results_claim(struct job_results *results, struct stage_job *job, struct error *err);
/* Once it is. */
int job_results_open(struct job_results *results, const struct stage_job *job, struct error *err);
/* Delivers the rest and lets go, after a failure of those two as well. */
int job_results_close(struct job_results *results, const struct stage_job *job,
                      struct launch_ending ending, struct error *err);
