#include "stage/publish/lock.h"

#include "os/io.h"
#include "os/node/free_space.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "stage/publish/heartbeat.h"
#include "stage/publish/lock_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCAL_PAUSE_MS 25
#define SHARED_PAUSE_MS 500 /* hundreds of nodes may be asking one server */
#define NOTICE_AFTER_MS 2000
#define WARN_AFTER_SILENCE_MS 8000

struct lock {
    struct own_path path;
    struct lock_folder *folder; /* or under flock, the rest */
    int fd;
    struct ticker heartbeat;
    struct heartbeat_watch rival;
};

static bool on_local_file_system(const char *path)
{
    int fd = open(own_path_parent(path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct fs_info fs;
    bool shared = fd >= 0 && !platform_fs_info(fd, &fs) && !free_space_is_local(&fs);
    io_close(&fd);
    return !shared;
}

/* A holder removes the file as it leaves, so ours may no longer be the one that others see. */
static bool still_named(const struct lock *lock)
{
    struct stat held, named;
    return !fstat(lock->fd, &held) && !lstat(lock->path.text, &named) &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* Without its name, a silent holder's file locks nothing. */
static int break_if_silent(struct lock *lock, struct error *err)
{
    struct stat st;
    if (!fstat(lock->fd, &st) &&
        heartbeat_observe(&lock->rival, st.st_ino, st.st_mtime) > LOCK_SILENCE_MS &&
        still_named(lock) && unlink(lock->path.text) && errno != ENOENT)
        return error_sys(err, errno, "cannot remove the lock %s of a stopped process",
                         lock->path.text);
    return 0;
}

static void beat(void *fd)
{
    (void)futimens(*(int *)fd, NULL);
}

/* Where no thread is to be had the work is still done, if perhaps by a waiter. */
static void start_beating(struct lock *lock)
{
    struct error ignored;
    beat(&lock->fd); /* many short turns must not look like one silence */
    (void)ticker_start(&lock->heartbeat, beat, &lock->fd, LOCK_SILENCE_MS / HEARTBEATS_IN_SILENCE,
                       &ignored);
}

static int try_flock(struct lock *lock, bool *won, struct error *err)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    for (*won = false; !*won;) {
        /* In a sticky folder, O_CREAT is refused on a file that another user made. */
        lock->fd = open(lock->path.text, flags);
        if (lock->fd < 0 && errno == ENOENT)
            lock->fd = open(lock->path.text, flags | O_CREAT, 0666);
        if (lock->fd < 0)
            return error_sys(err, errno, "cannot create the lock %s", lock->path.text);

        int sys = flock(lock->fd, LOCK_EX | LOCK_NB) ? errno : 0;
        *won = !sys && still_named(lock);
        int rc = sys == EWOULDBLOCK ? break_if_silent(lock, err) : 0;
        if (*won)
            start_beating(lock);
        else
            io_close(&lock->fd);
        if (sys == EWOULDBLOCK || sys == EINTR)
            return rc;
        if (sys == ENOSYS || sys == EOPNOTSUPP || sys == ENOLCK) {
            (void)unlink(lock->path.text);
            rc = lock_folder_new(lock->path.text, LOCK_SILENCE_MS, &lock->folder, err);
            return rc ? rc : lock_folder_try(lock->folder, won, err);
        }
        if (sys)
            return error_sys(err, sys, "cannot lock %s", lock->path.text);
    }
    return 0;
}

static int try_once(struct lock *lock, bool *won, struct error *err)
{
    return lock->folder ? lock_folder_try(lock->folder, won, err) : try_flock(lock, won, err);
}

/* Polls, because a blocked flock cannot be cancelled from another thread. */
static int keep_trying(struct lock *lock, const struct lock_wait *wait, bool *won,
                       struct error *err)
{
    uint64_t start_ms = platform_now_ms();
    bool told = false, warned = false;
    int rc = 0;
    while (!rc && !*won) {
        if (wait->cancel && *wait->cancel)
            return error_set(err, ERR_CANCELLED, "stopped while waiting for %s", wait->what);
        long waited_ms = (long)(platform_now_ms() - start_ms);
        if (!told && waited_ms >= NOTICE_AFTER_MS) {
            progress_notice(wait->progress, NOTICE_INFO,
                            "waiting for another hpcstage that is at work on %s", wait->what);
            told = true;
        }
        long silent_ms =
            lock->folder ? lock_folder_rival_silence_ms(lock->folder) : lock->rival.silent_ms;
        if (!warned && silent_ms >= WARN_AFTER_SILENCE_MS)
            progress_notice(wait->progress, NOTICE_WARNING,
                            "the hpcstage that holds the lock on %s seems to be stopped; taking "
                            "over unless it goes on within %ld s",
                            wait->what, (LOCK_SILENCE_MS - silent_ms) / 1000);
        warned = silent_ms >= WARN_AFTER_SILENCE_MS;
        long longest_ms = lock->folder ? SHARED_PAUSE_MS : LOCAL_PAUSE_MS;
        platform_sleep_ms(MIN_OF(1 + waited_ms / 8, longest_ms));
        rc = try_once(lock, won, err);
    }
    return rc;
}

int lock_take(const char *path, const struct lock_wait *wait, struct lock **out, struct error *err)
{
    *out = NULL;
    struct lock *lock = malloc(sizeof *lock);
    if (!lock)
        return error_set(err, ERR_NOMEM, "cannot lock %s", path);
    *lock = (struct lock){.path = own_path("%s", path), .fd = -1};

    bool won = false;
    int rc =
        on_local_file_system(path) ? 0 : lock_folder_new(path, LOCK_SILENCE_MS, &lock->folder, err);
    if (!rc)
        rc = try_once(lock, &won, err);
    if (!rc && wait)
        rc = keep_trying(lock, wait, &won, err);
    if (won)
        *out = lock;
    else
        lock_release_and_keep(lock);
    return rc;
}

static bool belongs_to(const char *path, uid_t user)
{
    struct stat st;
    return !lstat(path, &st) && st.st_uid == user;
}

bool lock_has_trace(const char *path, uid_t user)
{
    return belongs_to(path, user) || belongs_to(own_path("%s" LOCK_FOLDER_SUFFIX, path).text, user);
}

int lock_confirm(const struct lock *lock, struct error *err)
{
    if (lock->folder ? lock_folder_still_ours(lock->folder) : still_named(lock))
        return 0;
    (void)error_set(err, ERR_CONFLICT, "another process took over the lock %s", lock->path.text);
    err->sys = ENOLCK;
    return error_hint(err, "run the command again");
}

bool lock_was_lost(const struct error *err)
{
    return err->code == ERR_CONFLICT && err->sys == ENOLCK;
}

void lock_release_and_keep(struct lock *lock)
{
    if (!lock)
        return;
    lock_folder_free(lock->folder);
    ticker_stop(&lock->heartbeat);
    io_close(&lock->fd);
    free(lock);
}

void lock_release(struct lock *lock)
{
    if (lock && lock->fd >= 0 && still_named(lock))
        (void)unlink(lock->path.text);
    lock_release_and_keep(lock);
}
