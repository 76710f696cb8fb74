/* What extract, run and clean do on one node. fanout.h does the same on all of a job's. */
#ifndef HPC_JOB_H
#define HPC_JOB_H

#include "stage/job/stage_args.h"
#include "stage/scratch/scratch.h"
#include "stage/scratch/store.h"

/* One command's work. It must not move once it is open. */
struct job {
    const struct stage_args *args;
    struct staging staging;
    struct dataset *datasets;
    size_t count;
    size_t nodes;   /* to reach through srun; 0 for this one alone */
    uint64_t token; /* names its leases */

    /* The stores to try in turn, each on another file system; none with -C. */
    struct names stores;
    struct {
        uint64_t device;
        bool cleaned; /* by the site */
    } sites[SITES_MAX];
    size_t turn;
};

/* Starts catching signals too. `job` is to be closed after a failure as well. */
int job_open(struct job *job, const struct stage_args *args, struct error *err);
void job_close(struct job *job);

/* Adds a store to try, unless an earlier one is on that device. */
int job_add_store(struct job *job, const char *store, uint64_t device, bool cleaned,
                  struct error *err);
/* The one whose turn it is; NULL if there is none. */
const char *job_store(const struct job *job);

/* Stages every data set: with -C there, else in job_store, having chosen the stores if need be. */
int job_stage(struct job *job, enum lease_kind kind, struct error *err);
/* After a failure to stage: turns to the next copy or store, if that could help. */
bool job_move_on(struct job *job, const struct error *err);
/* Ends the leases under `token`, as store_release does. */
int job_release(const struct job *job, bool keep, bool *stuck, struct error *err);
int job_clean(const struct job *job, struct cleaning *total, struct error *err);

#endif
