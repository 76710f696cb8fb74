/* The command line of hpcsync, and the commands that act on it. */
#pragma once

#include "cli/cli.h"

struct sync_args {
    struct cli_args cli;
    const char *root;       /* -C */
    const char *ssh_config; /* -F */
    const char *transport;  /* "auto", "libssh" or "openssh"; NULL if not given */
    const char *bwlimit, *max_size;
    const char *into; /* of pull */
    const char *job;  /* of pull and diff */
    const char *name; /* of init */
    const char *trash_time;
    struct cli_list exclude, include, exclude_from;
    int64_t max_delete; /* -1 if not given */
    int64_t connections;
    int64_t level; /* -1 if not given */
    bool dry_run, checksum, delete_all, no_trash, force;
    bool no_push, no_ignore, no_agent, nul, follow, clean;
    bool pack, follow_links, keep_links, keep_lfs_pointers;
};

/* Each gets the `cli` of a struct sync_args, and returns the exit status. */
int command_push(struct cli_args *cli);
int command_pull(struct cli_args *cli);
int command_status(struct cli_args *cli);
int command_diff(struct cli_args *cli);
int command_copy(struct cli_args *cli);
int command_trash(struct cli_args *cli);
int command_init(struct cli_args *cli);
int command_ls(struct cli_args *cli);
int command_check_ignore(struct cli_args *cli);
int command_watch(struct cli_args *cli);
int command_run(struct cli_args *cli);
int command_submit(struct cli_args *cli);
int command_jobs(struct cli_args *cli);
int command_logs(struct cli_args *cli);
int command_cancel(struct cli_args *cli);
int command_install(struct cli_args *cli);
