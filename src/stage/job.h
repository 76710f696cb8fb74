/* What extract, run and clean do on one node. fanout.h does the same on all of a job's. */
#ifndef STAGE_JOB_H
#define STAGE_JOB_H

#include "stage/args.h"
#include "stage/scratch.h"
#include "stage/store.h"

/* One command's work. It must not move once it is open. */
struct job {
    const struct stage_args *args;
    struct staging staging;
    struct dataset *datasets;
    size_t count;
    size_t nodes;   /* to reach through srun; 0 for this one alone */
    uint64_t token; /* names its leases */
    char *store;    /* once it is chosen; never with -C */
    bool site_cleans;
};

/* Starts catching signals too. `job` is to be closed after a failure as well. */
int job_open(struct job *job, const struct stage_args *args, struct error *err);
void job_close(struct job *job);

/* Stages every data set: with -C there, else in `store`, which it chooses if it is unset. */
int job_stage(struct job *job, enum lease_kind kind, struct error *err);
/* Ends the leases under `token`. */
int job_release(const struct job *job, bool keep, struct error *err);
int job_clean(const struct job *job, struct cleaning *total, struct error *err);

#endif
