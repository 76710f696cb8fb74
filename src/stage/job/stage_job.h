/* What extract, run and clean do on one node. fanout.h does the same on all of a job's. */
#pragma once

#include "stage/job/stage_args.h"
#include "stage/out/out_node.h"
#include "stage/scratch/copy_store.h"
#include "stage/scratch/scratch.h"

/* One command's work. It must not move once it is open. */
struct stage_job {
    const struct stage_args *args;
    struct staging staging;
    struct staged_source *sources;
    size_t count;
    char set_name[256];   /* for messages, of sources that are staged as one */
    size_t nodes;         /* to reach through srun; 0 for this one alone */
    uint64_t token;       /* names its leases */
    struct out_place out; /* of --out */

    /* The stores to try in turn, each on another file system; none with -C. */
    struct name_list stores;
    struct {
        uint64_t device;
        bool cleaned; /* by the site */
    } sites[SITES_MAX];
    size_t turn;
};

/* Starts catching signals too. `job` is to be closed after a failure as well. */
int stage_job_open(struct stage_job *job, const struct stage_args *args, struct error *err);
void stage_job_close(struct stage_job *job);

/* Adds a store to try, unless an earlier one is on that device. */
int stage_job_add_store(struct stage_job *job, const char *store, uint64_t device, bool cleaned,
                        struct error *err);
/* The one whose turn it is; NULL if there is none. */
const char *stage_job_store(const struct stage_job *job);

struct out_settings stage_job_out_settings(const struct stage_job *job);
/* With --out, under its claim: delivers what earlier runs left on this node, and sets the room that
 * the scratch must have to spare. */
int stage_job_prepare_out(struct stage_job *job, struct error *err);

/* Stages every data set: with -C there, else in stage_job_store, having chosen the stores if need
 * be. */
int stage_job_stage(struct stage_job *job, enum lease_kind kind, struct error *err);
/* After a failure to stage: turns to the next copy or store, if that could help. */
bool stage_job_move_on(struct stage_job *job, const struct error *err);
/* Ends the leases under `token`, as copy_store_release does. */
int stage_job_release(const struct stage_job *job, bool keep, bool *stuck, struct error *err);
int stage_job_clean(const struct stage_job *job, struct clean_totals *total, struct error *err);
