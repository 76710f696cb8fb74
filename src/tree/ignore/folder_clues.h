/* What the names in a folder tell about it: rules, a repository, an environment, or caches. */
#pragma once

#include <stdbool.h>

enum {
    CLUE_GITIGNORE = 1,
    CLUE_GIT = 2,
    CLUE_ENVIRONMENT = 4,
    CLUE_CACHE_FOLDER = 8,
    CLUE_FILE = 16,     /* something that is neither a folder nor a cache */
    CLUE_UNLISTED = 32, /* the names have not been read */
};

/* What one name tells. */
unsigned folder_clue(const char *name, bool is_dir);
/* The first three clues, from a look for each name. */
unsigned folder_clues_probe(int root_fd, const char *dir);
/* Whether a cache may be all that keeps the folder there, as bytecode does after a branch switch.
 */
bool folder_clues_only_caches(unsigned clues);

/* For a cache or a swap file, which its program makes anew: the pattern that says so. Else NULL. */
const char *cache_pattern(const char *name, bool is_dir);
