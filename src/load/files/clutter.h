/* What editors, version control, desktops and file servers leave lying in a data folder. */
#pragma once

#include <stdbool.h>

/* Whether a path is or lies in such a thing: no class, and no sample. */
bool clutter_matches(const char *path, bool is_dir);
