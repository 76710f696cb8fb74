/* The part of os/node/site.h that gathers the facts. */
#include "os/node/site.h"

#include "base/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PERSON_UID 1000 /* lower ones are the system's, such as Slurm's */

static bool others_control(const struct stat *st)
{
    if (st->st_uid != geteuid() && st->st_uid >= FIRST_PERSON_UID &&
        st->st_uid != PLATFORM_UNMAPPED_UID)
        return true;
    /* Without the sticky bit, anyone may rename our store away and put theirs in its place. */
    return S_ISDIR(st->st_mode) && st->st_mode & S_IWOTH && !(st->st_mode & S_ISVTX);
}

/* Cuts `path` back to a part that another user controls, or may. Returns false if it has none. */
static bool cut_to_exposed(char *path)
{
    for (size_t len = strlen(path); len; len = path_dir_len(path)) {
        struct stat st;
        path[len] = '\0';
        if (lstat(path, &st) || others_control(&st))
            return true;
    }
    return false;
}

static int find_exposed(const char *dir, char **out, struct error *err)
{
    struct own_path written = own_path("%s", dir), resolved;
    if (!realpath(dir, resolved.text))
        return error_sys(err, errno, "cannot look at %s", dir);
    const char *found = cut_to_exposed(written.text)    ? written.text
                        : cut_to_exposed(resolved.text) ? resolved.text
                                                        : NULL;
    return !found || (*out = strdup(found)) ? 0
                                            : error_set(err, ERR_NOMEM, "cannot look at %s", dir);
}

/* Cuts `dir` back to the folder that exists, as far as we may make the rest. Returns 0 or errno. */
static int cut_to_existing(struct site_candidate *candidate, char *dir)
{
    const struct site *site = candidate->site;
    size_t fixed_len = site->traits & SITE_OURS ? strcspn(site->pattern, "$") : strlen(dir);
    struct stat st;
    while (stat(dir, &st)) {
        size_t len = path_dir_len(dir);
        if (errno != ENOENT || len + 1 < fixed_len || !(site->traits & SITE_OURS))
            return errno;
        dir[MAX_OF(len, 1)] = '\0';
    }
    if (!S_ISDIR(st.st_mode))
        return ENOTDIR;
    candidate->device = (uint64_t)st.st_dev;
    return access(dir, R_OK | W_OK | X_OK) ? errno : 0;
}

int site_inspect(struct site_candidate *candidate, struct own_path *existing, struct error *err)
{
    int rc = site_expand(candidate->site, &candidate->dir, err);
    if (rc || !candidate->dir || candidate->dir[0] != '/')
        return rc;
    *existing = own_path("%s", candidate->dir);
    candidate->sys = cut_to_existing(candidate, existing->text);
    if (candidate->sys)
        return 0;
    rc = free_space_measure_fs(existing->text, &candidate->space, err);
    if (!rc)
        rc = find_exposed(existing->text, &candidate->exposed, err);
    if (rc == ERR_IO)
        candidate->sys = err->sys;
    return rc == ERR_IO ? 0 : rc;
}
