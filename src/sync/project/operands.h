/* Whether the first word of a command is its REMOTE, where that may be left out. */
#pragma once

#include "sync/project/project.h"

/* Whether it can only be a REMOTE: a recorded name, HOST:DIR, USER@HOST, a folder outside the
 * project, or a Host of ssh's configuration. It never guesses. */
bool operands_names_remote(const struct sync_args *args, const char *word);

/* For [REMOTE] [PATH...], where a word that is no path of the project is a host. It takes a REMOTE
 * off `operands`, or sets *remote to NULL. */
int operands_take_remote(const struct sync_args *args, const struct project *project,
                         struct cli_list *operands, const char **remote, struct error *err);
