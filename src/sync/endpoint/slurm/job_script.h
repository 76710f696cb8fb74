/* What a job runs before the user's script: it keeps Python inside the job's folder, and where
 * there is no sacct it notes how the script ended. */
#pragma once

#include "sync/endpoint/slurm/job_store.h"

/* Set the first four members, and zero the rest. */
struct job_script {
    const char *folder;
    const char *start; /* the absolute folder that sbatch starts in */
    const char **argv; /* sbatch, one option, and the user's words, of which one may be replaced */
    const struct job_file *sent; /* the script as the laptop has it, or NULL */

    const char *swapped;    /* the tree path in the store of a script that ours stands in for */
    const char *names_live; /* a word of the script that leads to code in the live folder */
};

/* Finds the script among the words. If there is none, sbatch is left to say so. */
int job_script_prepare(struct job_store *store, struct job_script *script, struct error *err);
/* Call it once sbatch has ended. */
int job_script_restore(struct job_store *store, const struct job_script *script, struct error *err);
