#include "stage/into.h"

#include "base/io.h"
#include "base/text.h"
#include "stage/names.h"
#include "stage/publish.h"
#include "stage/receipt.h"
#include "tree/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A folder is worked on from inside, or while it is missing from its parent. */
struct stance {
    struct destination destination;
    char *lock_path;
};

struct target {
    char *dir, *parent, *receipts;
    struct stance inside, outside;
};

static struct stance stance_at(const char *root, const char *folder, const char *receipts,
                               uint32_t tag)
{
    return (struct stance){{root, folder, receipts, tag},
                           text_format("%s/" TREE_TEMP_PREFIX "%08" PRIx32 ".lock", root, tag)};
}

static int target_init(struct target *target, const char *dir, struct error *err)
{
    *target = (struct target){.dir = names_absolute(dir)};
    if (!target->dir)
        return error_sys(err, errno, "cannot find %s", dir);

    const char *name = path_base(target->dir);
    uint32_t tag = (uint32_t)hash64(name, strlen(name));
    target->parent = strndup(target->dir, MAX_OF(name - target->dir - 1, 1));
    target->receipts = path_join(name, RECEIPTS_NAME);
    target->inside = stance_at(target->dir, "", RECEIPTS_NAME, PUBLISH_OWN_TAG);
    if (target->parent)
        target->outside = stance_at(target->parent, name, target->receipts, tag);
    if (!target->receipts || !target->inside.lock_path || !target->outside.lock_path)
        return error_set(err, ERR_NOMEM, "cannot extract into %s", dir);
    return 0;
}

static void target_free(struct target *target)
{
    free(target->dir);
    free(target->parent);
    free(target->receipts);
    free(target->inside.lock_path);
    free(target->outside.lock_path);
}

static int look_for(const char *dir, bool *exists, struct error *err)
{
    struct stat st;
    *exists = !lstat(dir, &st);
    if (!*exists && errno == ENOENT)
        return 0;
    if (!*exists || stat(dir, &st))
        return error_sys(err, errno, "cannot extract into %s", dir);
    return S_ISDIR(st.st_mode) ? 0 : error_sys(err, ENOTDIR, "cannot extract into %s", dir);
}

static int take_over(const struct stance *stance, const struct target *target,
                     const struct staging *staging, struct lock **lock, struct error *err)
{
    struct lock_wait wait = {staging->cancel, staging->progress, target->dir};
    if (access(stance->destination.root, W_OK))
        return error_sys(err, errno, "cannot write in %s", stance->destination.root);
    int rc = lock_take(stance->lock_path, &wait, lock, err);
    return rc ? rc : publish_sweep(&stance->destination, err);
}

/* Clears up after a killed run, unless a live one is at work or we may not write there. */
static void tidy(const struct stance *stance)
{
    struct lock *lock = NULL;
    struct error ignored;
    if (lock_has_trace(stance->lock_path, geteuid()) &&
        !lock_take(stance->lock_path, NULL, &lock, &ignored) && lock)
        (void)publish_sweep(&stance->destination, &ignored);
    lock_release(lock);
}

/* Whoever has just made the folder keeps the outer lock until its receipt is written. Anyone
 * else's file of that name, as in /tmp, is no reason to wait. */
static bool is_being_made(const struct target *target)
{
    struct stat st;
    return !lstat(target->dir, &st) && lock_has_trace(target->outside.lock_path, st.st_uid) &&
           !access(target->parent, W_OK);
}

static int work_outside(const struct target *target, struct dataset *dataset, struct error *err)
{
    bool exists;
    int rc = look_for(target->dir, &exists, err);
    if (rc || (exists && !is_being_made(target)))
        return rc;

    struct lock *lock = NULL;
    rc = io_make_dirs(target->parent, 0777, err);
    if (!rc)
        rc = take_over(&target->outside, target, dataset->staging, &lock, err);
    if (!rc)
        rc = look_for(target->dir, &exists, err);
    if (!rc && !exists)
        rc = publish(&target->outside.destination, lock, dataset, err);
    lock_release(lock);
    return rc;
}

static int work_inside(const struct target *target, struct dataset *dataset, struct error *err)
{
    const struct stance *stance = &target->inside;
    int rc = publish_find(&stance->destination, dataset, err);
    if (rc || dataset->reused) {
        tidy(stance);
        return rc;
    }

    struct lock *lock = NULL;
    rc = take_over(stance, target, dataset->staging, &lock, err);
    if (!rc)
        rc = publish_find(&stance->destination, dataset, err);
    if (!rc && !dataset->reused)
        rc = publish(&stance->destination, lock, dataset, err);
    lock_release(lock);
    return rc;
}

int into_stage(const char *dir, struct dataset *dataset, struct error *err)
{
    struct target target;
    int rc = target_init(&target, dir, err);
    if (!rc)
        rc = work_outside(&target, dataset, err);
    if (!rc && !dataset->path)
        rc = work_inside(&target, dataset, err);
    dataset_rest(dataset);
    target_free(&target);
    return rc;
}
