/* The folders that a Slurm job writes its logs to. Before 23.02 Slurm does not make them, and a job
 * that cannot open its log dies without a trace. */
#pragma once

#include "base/arena.h"
#include "base/progress.h"

#include <stddef.h>

/* Each is absolute, or relative to where the command starts. */
struct log_dirs {
    const char *items[256];
    size_t count;
    const char *wildcards[2]; /* tree paths that match the logs themselves, of the first sbatch */
    size_t wildcard_count;
    bool runs_sbatch; /* or may, as a launcher in another language does */
    struct arena texts;
};

/* Finds none unless argv runs sbatch, itself or in shell code. Scripts are read from the local
 * folder `root`, in whose tree path `start` the command starts. `user` stands in for %u. */
int sbatch_log_dirs(const char *const *argv, const char *root, const char *start, const char *user,
                    struct progress *progress, struct log_dirs *out, struct error *err);
void sbatch_log_dirs_free(struct log_dirs *dirs);
