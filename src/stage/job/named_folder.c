#include "stage/job/named_folder.h"

#include "os/io.h"
#include "os/node/own_path.h"
#include "stage/publish/publish.h"
#include "stage/publish/receipt.h"

#include <errno.h>
#include <unistd.h>

/* A folder is worked on from inside, or while it is missing from its parent. */
struct named_folder {
    struct own_path dir, parent, receipts;
    struct destination inside, outside;
};

static int target_init(struct named_folder *target, const char *dir, struct error *err)
{
    if (own_path_absolute(dir, &target->dir, err))
        return err->code;

    const char *name = path_base(target->dir.text);
    target->parent = own_path_parent(target->dir.text);
    target->receipts = *name ? own_path_in(name, RECEIPTS_NAME) : own_path(RECEIPTS_NAME);
    target->inside = (struct destination){target->dir.text, "", RECEIPTS_NAME, PUBLISH_OWN_TAG};
    target->outside =
        (struct destination){target->parent.text, name, target->receipts.text, publish_tag(name)};
    return 0;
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

/* Every file would be replaced by a copy of itself, and lose its owner and its other names. */
static int refuse_itself(const struct named_folder *target, const struct staged_source *staged,
                         struct error *err)
{
    for (size_t i = 0; i < staged->shard_count; i++)
        if (refuse_itself(target, &staged->shards[i], err))
            return err->code;
    struct stat source, there;
    if (staged->staging->options.strip_components || stat(staged->operand, &source) ||
        !S_ISDIR(source.st_mode))
        return 0;
    if (stat(own_path_in(target->dir.text, staged->name).text, &there) ||
        there.st_dev != source.st_dev || there.st_ino != source.st_ino)
        return 0;
    (void)error_set(err, ERR_REFUSED, "%s would be copied onto itself", staged->operand);
    return error_hint(err, "name another folder with -C");
}

static int take_over(const struct destination *destination, const struct named_folder *target,
                     const struct staging *staging, struct lock **lock, struct error *err)
{
    struct lock_wait wait = {staging->cancel, staging->progress, target->dir.text};
    return publish_take_over(destination, &wait, lock, err);
}

/* Clears up after a run that was killed or could not, unless a live one is at work or we may not
 * write there. */
static void tidy(const struct destination *destination)
{
    struct lock *lock = NULL;
    struct error ignored;
    if (publish_was_taken_over(destination, geteuid()) ||
        (!*destination->folder && publish_has_leftovers(destination)))
        (void)publish_take_over(destination, NULL, &lock, &ignored);
    lock_release(lock);
}

/* Whoever has just made the folder keeps the outer lock until its receipt is written. Anyone
 * else's file of that name, as in /tmp, is no reason to wait. */
static bool is_being_made(const struct named_folder *target)
{
    struct stat st;
    return !lstat(target->dir.text, &st) && publish_was_taken_over(&target->outside, st.st_uid) &&
           !access(target->parent.text, W_OK);
}

static int work_outside(const struct named_folder *target, struct staged_source *staged,
                        struct error *err)
{
    bool exists;
    int rc = look_for(target->dir.text, &exists, err);
    if (rc || (exists && !is_being_made(target)))
        return rc;

    struct lock *lock = NULL;
    rc = io_make_dirs(target->parent.text, 0777, err);
    if (!rc)
        rc = take_over(&target->outside, target, staged->staging, &lock, err);
    if (!rc)
        rc = look_for(target->dir.text, &exists, err);
    if (!rc && !exists)
        rc = publish(&target->outside, lock, staged, err);
    lock_release(lock);
    return rc;
}

static int work_inside(const struct named_folder *target, struct staged_source *staged,
                       struct error *err)
{
    const struct destination *destination = &target->inside;
    unsigned findings;
    int rc = publish_find(destination, staged, &findings, err);
    if (rc || staged->reused) {
        tidy(destination);
        return rc;
    }

    struct lock *lock = NULL;
    rc = take_over(destination, target, staged->staging, &lock, err);
    if (!rc)
        rc = publish_find(destination, staged, &findings, err);
    if (!rc && !staged->reused)
        rc = publish(destination, lock, staged, err);
    lock_release(lock);
    return rc;
}

static int work(const struct named_folder *target, struct staged_source *staged, struct error *err)
{
    int rc = work_outside(target, staged, err);
    return rc || staged->path ? rc : work_inside(target, staged, err);
}

int named_folder_stage(const char *dir, struct staged_source *staged, struct error *err)
{
    struct named_folder target;
    int rc = target_init(&target, dir, err);
    if (!rc)
        rc = refuse_itself(&target, staged, err);
    if (!rc && (rc = work(&target, staged, err)) && lock_was_lost(err) && staged->repeatable)
        rc = work(&target, staged, err);
    staged_source_suspend(staged);
    return rc ? staged_source_name_in_error(staged, err) : 0;
}
