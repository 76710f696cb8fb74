#include "tree/ignore/folder_clues.h"

#include "base/buf.h"
#include "base/path.h"
#include "tree/ignore/glob.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
    const char *name;
    unsigned clue;
} TELLING_NAMES[] = {
    {".gitignore", CLUE_GITIGNORE},
    {".git", CLUE_GIT},
    {"pyvenv.cfg", CLUE_ENVIRONMENT},
    {"conda-meta", CLUE_ENVIRONMENT},
};

/* Each pattern starts with a plain character. */
static const char *const CACHE_FOLDERS[] = {
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints", NULL,
};

static const char *const CACHE_FILES[] = {
    ".DS_Store",
    "Thumbs.db",
    "Icon\r",
    ".*.sw[m-p]", /* Vim and nano */
    ".*.kate-swp",
    ".#*", /* Emacs */
    "#*#",
    ".~lock.*#",             /* LibreOffice */
    ".nfs????????????????*", /* what NFS and FUSE rename a deleted file to while it is open */
    ".fuse_hidden????????*",
    NULL,
};

const char *cache_pattern(const char *name, bool is_dir)
{
    for (const char *const *pattern = is_dir ? CACHE_FOLDERS : CACHE_FILES; *pattern; pattern++)
        if (**pattern == *name && glob_match(*pattern, GLOB_GIT, name, strlen(name), false))
            return *pattern;
    return NULL;
}

unsigned folder_clue(const char *name, bool is_dir)
{
    if (cache_pattern(name, is_dir))
        return is_dir ? CLUE_CACHE_FOLDER : 0;
    unsigned clues = is_dir ? 0 : CLUE_FILE;
    for (size_t i = 0; i < COUNT_OF(TELLING_NAMES); i++)
        if (*name == *TELLING_NAMES[i].name && !strcmp(name, TELLING_NAMES[i].name))
            clues |= TELLING_NAMES[i].clue;
    return clues;
}

unsigned folder_clues_probe(int root_fd, const char *dir)
{
    unsigned clues = 0;
    for (size_t i = 0; i < COUNT_OF(TELLING_NAMES); i++) {
        char path[PATH_MAX_BYTES + PATH_NAME_MAX_BYTES];
        snprintf(path, sizeof path, "%s/%s", dir, TELLING_NAMES[i].name);
        struct stat st;
        if (!fstatat(root_fd, path, &st, AT_SYMLINK_NOFOLLOW))
            clues |= TELLING_NAMES[i].clue;
        else if (errno != ENOENT && errno != ENOTDIR)
            clues |= CLUE_GITIGNORE; /* reading it will tell what is wrong */
    }
    return clues;
}

bool folder_clues_only_caches(unsigned clues)
{
    return (clues & CLUE_CACHE_FOLDER) && !(clues & CLUE_FILE);
}
