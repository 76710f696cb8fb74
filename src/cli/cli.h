/* The command line that hpcsync and hpcstage share: one table drives parsing and --help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOT_STARTED = 125, /* `run` refused to start its command */
};

/* Words of the command line, with a NULL after the last. */
struct cli_list {
    const char **items;
    size_t count;
};

/* What every command gets. It is the first member of a program's own arguments. */
struct cli_args {
    struct cli_list operands;
    struct cli_list command; /* what follows "--", for a command that runs one */
    struct cli_list argv;    /* the whole line as typed, program name included */
    int jobs;                /* -j, else the CPUs that we may use */
    bool jobs_given, quiet, verbose, json;
    struct report *report;
};

enum cli_kind {
    CLI_FLAG,   /* bool */
    CLI_TEXT,   /* const char * */
    CLI_LIST,   /* struct cli_list: the option may be repeated */
    CLI_NUMBER, /* int64_t, from `least` to `most` */
};

struct cli_option {
    char letter;       /* or 0 */
    const char *name;  /* without dashes; or NULL */
    const char *value; /* "DIR" */
    const char *help;  /* NULL hides the option */
    enum cli_kind kind;
    size_t offset;        /* of its member in the program's arguments */
    const char *commands; /* those that take it, such as "push pull"; NULL for all */
    int64_t least, most;
};

#define CLI_MANY SIZE_MAX

struct cli_command {
    const char *name;
    const char *operands; /* "REMOTE [PATH...]" */
    const char *summary;  /* one line */
    const char *details;  /* for its own --help, examples included */
    size_t least_operands, most_operands;
    bool runs_command;                 /* needs "-- CMD..." */
    int (*run)(struct cli_args *args); /* returns the exit status */
    const char *on_extra;              /* the hint for an operand too many; may be NULL */
};

/* A word that the user is completing in a shell. */
struct cli_completion {
    const struct cli_args *args; /* the words before it, as far as they parse */
    const char *role;            /* as --help calls it, such as "REMOTE" */
    const char *typed;
};

/* Offers `word` followed by `suffix`, if that continues what was typed. */
void cli_offer(const struct cli_completion *completion, const char *word, const char *suffix);

/* Both tables end with a zeroed row. */
struct cli_program {
    const char *name, *summary, *examples;
    const struct cli_command *commands;
    const struct cli_option *options;
    /* May be NULL. Advice on a word that we do not know, such as rsync's "-avz"; or NULL. */
    const char *(*advise)(const char *word);
    /* May be NULL. Offers words of the program's own; file names are seen to by role. */
    void (*complete)(const struct cli_completion *completion);
};

/* Parses into `args`, which holds the defaults, runs the command and returns the exit status.
 * It sees to -j, -q, -v, --json, --help and --version, ignores SIGPIPE, hides OMP_* settings from
 * our own OpenMP runtime (children still get them), and fails if stdout could not be written. */
int cli_main(const struct cli_program *program, struct cli_args *args, int argc, char **argv);
