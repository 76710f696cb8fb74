/* What the files of the command-line layer share. */
#pragma once

#include "base/progress.h"
#include "cli/cli.h"

extern const struct cli_option cli_common_options[];

/* Whether `option` applies to `command`. With no command, only options for all do. */
bool cli_option_applies(const struct cli_option *option, const struct cli_command *command);

/* Prints --help for one command, or for the program if that is NULL. */
void help_print(const struct cli_program *program, const struct cli_command *command);

/* How far the words before the one being completed got. */
struct completion_state {
    const struct cli_command *command;
    const struct cli_option *wants_value;
    bool after_dashes;
};

/* Answers the scripts in completions/. */
void complete_print(const struct cli_program *program, const struct completion_state *state,
                    const struct cli_args *args, const char *typed);

/* Offer it each known word, then look at `best`: NULL unless one is a plausible typing slip. */
struct suggestion {
    const char *typed, *best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);

/* One line of progress, at most `columns` wide; with `columns` 0, for a log. */
void progress_line(char *out, size_t out_bytes, const char *label, const struct progress *progress,
                   uint64_t elapsed_ms, unsigned columns);

/* Call first in main: gives the environment back the OMP_* settings hidden from our runtime. */
void openmp_settle(void);
