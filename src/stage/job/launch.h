/* The command of `hpcstage run`: its words, its environment, and its end. */
#pragma once

#include "base/progress.h"
#include "stage/publish/name_list.h"

struct launch_paths {
    struct name_list sources;
    const char *results; /* {out}; NULL without --out */
};

/* Replaces the placeholders in `command` with `paths`. ERR_USAGE if one names no source, or {out}
 * is plainly meant as a folder and there is none. `out` is to be freed after a failure too. */
int launch_expand(const char *const *command, const struct launch_paths *paths,
                  struct name_list *out, struct error *err);

/* Our own environment, with the variables that name `paths`. */
int launch_environment(const struct launch_paths *paths, struct progress *progress,
                       struct name_list *out, struct error *err);

struct launch_ending {
    int status;        /* as a shell would give it */
    int signal;        /* that killed it, or 0 */
    uint64_t ended_ms; /* by platform_now_ms; 0 if it never ran */
};

/* Runs the command to its end, and passes signals on to it. If a signal ends it, this waits for its
 * descendants too: a wrapper script dies at once, while the training below it saves its state. */
int launch_run(const struct name_list *argv, const struct name_list *envp,
               struct progress *progress, struct launch_ending *ending, struct error *err);
