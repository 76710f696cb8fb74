/* The names that ssh's configuration gives to hosts. `ssh -G` cannot list them. */
#pragma once

#include "base/strmap.h"

/* Adds those of `ssh_config`, or with NULL of the user's own. What cannot be read is passed over.
 */
void host_aliases_read(const char *ssh_config, struct strmap *aliases);
