/* extract -C: staging into a folder that the user names. Racing and repeated runs extract once. */
#pragma once

#include "stage/publish/staged_source.h"

/* `staged` has been identified. `dir` is made if it is missing, and then appears only together
 * with all the members. */
int named_folder_stage(const char *dir, struct staged_source *staged, struct error *err);
