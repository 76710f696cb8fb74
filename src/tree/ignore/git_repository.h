/* Asking git about a work tree: its settings, its ignore files, and what it tracks. */
#pragma once

#include "base/buf.h"

/* Zero-initialise it. The paths are absolute, and the files need not exist. */
struct git_repository {
    char *global_ignore;   /* core.excludesFile or its default; may be NULL */
    char *exclude, *index; /* NULL outside a work tree */
    bool folds_case;
    struct buf files;
};

struct git_file {
    const char *path;
    bool is_submodule;
    bool is_sparse; /* git does not expect it in the work tree */
};

/* Whether `dir` is the top of a work tree, as far as can be told without git. */
bool git_is_work_tree(const char *dir);
/* Cuts the absolute `dir` back to the top of the work tree that holds it, if one does. */
bool git_find_work_tree(char *dir);
/* Whether git says that the .git in `dir` leads to no repository. */
bool git_link_is_broken(const char *dir);

/* These two give ERR_REFUSED if git is missing or fails. `top` is the top of the work tree that
 * holds `dir`. If it is NULL, only the user's settings are read, and git may be missing. */
int git_repository_open(const char *dir, const char *top, struct git_repository *out,
                        struct error *err);
/* Gets the files tracked below `dir`, relative to it. */
int git_repository_list(const char *dir, struct git_repository *repository, struct error *err);
int git_repository_each_file(const struct git_repository *repository,
                             int (*take)(void *context, const struct git_file *file,
                                         struct error *err),
                             void *context, struct error *err);
void git_repository_free(struct git_repository *repository);
