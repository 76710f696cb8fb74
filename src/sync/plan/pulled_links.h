/* A link that the user names is followed, so the far end must not be the one who chose where it
 * leads. The links that pulls have made are listed apart from the records, because the far end has
 * a say in which record is opened. */
#pragma once

#include "sync/endpoint/op.h"

/* Lists the links that `writes` is about to make under `root`. Any thread may call it. */
int pulled_links_note(const char *root, const struct batch *writes, struct error *err);
/* Whether this is one of them. */
int pulled_links_has(const char *full_path, bool *listed, struct error *err);
/* Refuses a named path that leads through one of them to a folder, or with `files_too` to anything.
 */
int pulled_links_check(const char *root, const char *named, bool files_too, struct error *err);
