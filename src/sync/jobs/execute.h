/* Runs the user's own command in the remote folder, on our stdin, stdout and stderr. */
#pragma once

#include "ssh/transport.h"
#include "sync/jobs/sbatch.h"

struct execution {
    const char *dir; /* absolute, or from the home folder: "", "~", "~/x" or "x" */
    const char *const *argv;
    struct log_dirs make_dirs; /* made first; a failure is shown, and the command still runs */

    bool started; /* or may have */
    int status;
};

/* The command gets the user's login environment, and a terminal if we have one. Close all streams
 * first, since a server may allow only one session. An error after `started` is a lost link. */
int execute_remotely(struct transport *transport, struct execution *execution, struct error *err);

/* For a remote that is a local folder. */
int execute_locally(struct execution *execution, struct error *err);
