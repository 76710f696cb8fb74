#include "stage/scratch/scratch.h"

#include "stage/publish/own_path.h"
#include "stage/scratch/copy_store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PERSON_UID 1000 /* lower ones are the system's, such as Slurm's */
#define UNMAPPED_UID 65534    /* how root's files look inside an unprivileged container */

static bool others_control(const struct stat *st)
{
    if (st->st_uid != geteuid() && st->st_uid >= FIRST_PERSON_UID && st->st_uid != UNMAPPED_UID)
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

static int inspect(struct site_candidate *candidate, struct own_path *existing, struct error *err)
{
    int rc = site_expand(candidate->site, &candidate->dir, err);
    if (rc || !candidate->dir || candidate->dir[0] != '/')
        return rc;
    *existing = own_path("%s", candidate->dir);
    candidate->sys = cut_to_existing(candidate, existing->text);
    if (candidate->sys)
        return 0;
    rc = free_space_measure(existing->text, &candidate->space, err);
    if (!rc)
        rc = find_exposed(existing->text, &candidate->exposed, err);
    if (!rc)
        rc = copy_store_find(candidate->dir, false, &candidate->stores, err);
    if (rc == ERR_IO)
        candidate->sys = err->sys;
    return rc == ERR_IO ? 0 : rc;
}

static uint64_t sum_or_most(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static int add_up_need(struct site_candidate *candidate, struct staged_source *sources,
                       size_t count, struct error *err)
{
    struct source_size *need = &candidate->need;
    *need = sources->staging->spare;
    need->exact = true;
    for (size_t i = 0; i < count; i++) {
        if (copy_store_has(candidate->stores.items[0], &sources[i]))
            continue;
        int rc = staged_source_measure(&sources[i], err);
        if (rc)
            return rc;
        need->exact &= sources[i].size.exact;
        need->bytes = sum_or_most(need->bytes, sources[i].size.bytes);
        need->inodes = sum_or_most(need->inodes, sources[i].size.inodes);
    }
    return 0;
}

/* The order matters to tasks that start together. Room that another's extraction or eviction has
 * moved is counted before we ask whether that copy is there, so all reach the same verdict. */
static int weigh(struct site_candidate *candidate, const char *existing,
                 struct staged_source *sources, size_t count, struct error *err)
{
    const char *store = candidate->stores.items[0];
    int rc = add_up_need(candidate, sources, count, err);
    if (rc || (candidate->need.exact && !candidate->need.inodes))
        return rc;

    struct source_size spare = {0};
    struct fs_info *fs = &candidate->space.fs;
    struct error ignored; /* it only costs room */
    (void)copy_store_clear_leftovers(store, &ignored);
    if (site_judge(candidate) != FLAW_SMALL)
        return 0;
    rc = copy_store_reclaimable(store, sources, count, &spare, err);
    if (!rc)
        rc = free_space_measure(existing, &candidate->space, err);
    fs->free_bytes = sum_or_most(fs->free_bytes, spare.bytes);
    fs->free_inodes = sum_or_most(fs->free_inodes, spare.inodes);
    return rc ? rc : add_up_need(candidate, sources, count, err);
}

static int examine(struct site_candidate *candidate, struct staged_source *sources, size_t count,
                   struct error *err)
{
    struct own_path existing;
    int rc = inspect(candidate, &existing, err);
    if (!rc && site_judge(candidate) == FLAW_NONE)
        rc = weigh(candidate, existing.text, sources, count, err);
    return rc;
}

static void explain(const struct scratch_choice *choice, struct progress *progress)
{
    struct buf line = {0};
    for (size_t i = 0; i < choice->count; i++) {
        const struct site_candidate *candidate = &choice->candidates[i];
        buf_clear(&line);
        buf_puts(&line, candidate == choice->chosen ? "using " : "not using ");
        site_explain(candidate, &line);
        if (buf_text(&line))
            progress_notice(progress, choice->chosen ? NOTICE_DETAIL : NOTICE_WARNING, "%s",
                            buf_text(&line));
    }
    buf_free(&line);
}

static int refuse(const struct scratch_choice *choice, const struct staged_source *sources,
                  size_t count, struct error *err)
{
    const char *what = choice->candidates[0].site->traits & SITE_NAMED
                           ? "$HPCSTAGE_SCRATCH will not do"
                           : "no folder on this node will do as scratch";
    if (count)
        (void)error_set(err, ERR_REFUSED, "%s for %s%s", what, sources[0].operand,
                        count > 1 ? " and the other sources" : "");
    else
        (void)error_set(err, ERR_REFUSED, "%s", what);
    return error_hint(err, "ask for more local disk (--tmp) or memory (--mem), take less with "
                           "--include, or name a folder, even a shared one, in HPCSTAGE_SCRATCH");
}

int scratch_choose(struct staged_source *sources, size_t count, bool thorough,
                   struct progress *progress, struct scratch_choice *out, struct error *err)
{
    *out = (struct scratch_choice){0};
    int rc = staged_source_open_all(sources, count, err);
    for (const struct site *site = site_list(); !rc && site->pattern && (thorough || !out->chosen);
         site++) {
        struct site_candidate *candidate = &out->candidates[out->count++];
        candidate->site = site;
        rc = examine(candidate, sources, count, err);
        out->chosen = site_choose(out->candidates, out->count);
    }
    if (rc)
        return rc;
    explain(out, progress);
    return out->chosen ? 0 : refuse(out, sources, count, err);
}

void scratch_choice_free(struct scratch_choice *choice)
{
    for (size_t i = 0; i < choice->count; i++) {
        free(choice->candidates[i].dir);
        free(choice->candidates[i].exposed);
        name_list_free(&choice->candidates[i].stores);
    }
    *choice = (struct scratch_choice){0};
}

/* Where we make a folder for each job, no later job would come across what an earlier one left. */
static int find_in_siblings(const struct site *site, char *dir, struct name_list *out,
                            struct error *err)
{
    const char *pattern = path_base(site->pattern);
    struct own_path prefix = own_path("%.*s", (int)strcspn(pattern, "$"), pattern);
    struct name_list siblings;
    struct error ignored; /* most clusters have no such place */
    int rc = 0;
    dir[path_dir_len(dir)] = '\0';
    (void)name_list_read(dir, prefix.text, &siblings, &ignored);
    for (size_t i = 0; !rc && i < siblings.count; i++)
        rc = copy_store_find(own_path_in(dir, siblings.items[i]).text, true, out, err);
    name_list_free(&siblings);
    return rc;
}

int scratch_stores(struct name_list *out, struct error *err)
{
    *out = (struct name_list){0};
    int rc = 0;
    for (const struct site *site = site_list(); !rc && site->pattern; site++) {
        char *dir;
        rc = site_expand(site, &dir, err);
        if (!rc && dir && *dir == '/')
            rc = site->traits == SITE_OURS ? find_in_siblings(site, dir, out, err)
                                           : copy_store_find(dir, true, out, err);
        free(dir);
    }
    return rc;
}
