/* Reads a job's script for what would go wrong in a folder of its own. */
#pragma once

#include "sync/endpoint/slurm/job_script.h"

/* `text` is the script. Sets script->names_live, and refuses a job that cannot be kept to
 * its own code, or that would take a link for the folder it leads to. */
int job_reading_check(struct job_store *store, struct job_script *script, const char *text,
                      struct error *err);
