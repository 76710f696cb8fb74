/* One shell that runs Slurm's commands one after another. They need the user's login environment,
 * which sbatch hands on to the job, and a login can take seconds. */
#pragma once

#include "ssh/script.h"

/* Zero-initialise it. */
struct slurm_shell {
    struct script script;
    pid_t pid; /* 0 until it is started */
    int input_fd, output_fds[2];
    bool ready;
};

/* Zero-initialise it. */
struct shell_result {
    struct buf out, errors;
    int status;
};

/* Returns at once, and does nothing if it runs already. */
int slurm_shell_start(struct slurm_shell *shell, bool login, struct error *err);
/* Replaces *result, whose texts end with a NUL. A command that fails is no error, but one that is
 * not found is ERR_UNSUPPORTED. `program` is the name to blame. */
int slurm_shell_run(struct slurm_shell *shell, const char *program, const char *dir,
                    const char *const *argv, struct shell_result *result, struct error *err);
void slurm_shell_stop(struct slurm_shell *shell);

/* Words a command's failure, as ERR_IO. */
int shell_result_error(struct shell_result *result, const char *program, struct error *err);
void shell_result_free(struct shell_result *result);
