/* A project: its root, its .hpcsync, and what the user's words mean inside it. */
#pragma once

#include "sync/engine/engine.h"
#include "sync/project/project_file.h"
#include "sync/project/remote.h"
#include "sync/project/sync_args.h"

/* Zero-initialise it. */
struct project {
    char *root;
    char *cwd;
    const char *path_base; /* what a relative PATH starts from */
    bool declared;         /* by -C, or by a .hpcsync or .git in the root */
    struct project_file file;
};

/* The current folder, to free. */
int project_current_dir(char **out, struct error *err);

int project_open(const struct sync_args *args, struct project *out, struct error *err);
void project_close(struct project *project);
/* Whether project_open would refuse: we are in the home folder or /, and -C names no project. */
bool project_is_absent(const struct sync_args *args);

/* Whether the root is declared, or has been synced as a whole: else it is just where we stand. */
bool project_is_known(const struct project *project);
/* Refuses a root that is not, for a command that would upload it unasked. */
int project_check_known(const struct project *project, struct error *err);
/* The tree path of the folder that a relative PATH starts from. */
const char *project_subfolder(const struct project *project);

/* `persist` of the project that we stand in, if any: it holds for a login outside the project too.
 */
unsigned project_persist_s(const struct sync_args *args);

/* The name of the remote for a command that is given none: the `default`, or the only one. */
int project_default_remote(const struct project *project, const char **name, struct error *err);
/* Resolves REMOTE. *guessed says that it was a bare host, for which we chose the folder. */
int project_remote(const struct project *project, const char *word, struct remote *out,
                   bool *guessed, struct error *err);

/* Turns a PATH into a tree path, which is "" for the root. */
int project_path(const struct project *project, const char *typed, struct arena *memory,
                 const char **out, struct error *err);
/* The same for each. */
int project_paths(const struct project *project, struct cli_list typed, struct arena *memory,
                  struct path_list *out, struct error *err);

/* What the flags and the ignore files select, narrowed to `named`. Without a root, as in `copy`,
 * no ignore file is read. The outputs are left out, unless it is `for_pull`. */
int project_selection(const struct sync_args *args, const struct project *project,
                      struct path_list named, bool for_pull, struct selection **out,
                      struct error *err);
/* Has a pull of the whole project name the outputs too, other than those that a flag excludes. */
int project_name_outputs(const struct sync_args *args, const struct project *project,
                         struct arena *memory, struct path_list *named, struct error *err);
/* After a push: code in a folder of `outputs` stays behind, and a job would read an older copy. */
void project_say_tracked_outputs(const struct project *project, struct selection *selection,
                                 struct report *report);
/* The pattern that matches this tree path alone; NULL without memory. */
const char *project_exact_pattern(const char *path, struct arena *memory);
