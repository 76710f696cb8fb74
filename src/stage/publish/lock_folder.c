#include "stage/publish/lock_folder.h"

#include "base/hash.h"
#include "base/path.h"
#include "os/io.h"
#include "os/liveness.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "os/ticker.h"
#include "stage/publish/heartbeat.h"
#include "stage/publish/name_list.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct lock_folder {
    struct own_path folder, draft; /* the lock, and ours before it is renamed there */
    struct own_path file, draft_file;
    long silence_ms;
    struct heartbeat_watch rival;
    struct ticker heartbeat; /* once it is won */
};

/* Where the owner runs, who it is, and a random number. */
static struct own_path name_owner(void)
{
    struct pid_space here = liveness_space();
    struct process_id self = liveness_identify(getpid());
    return own_path("%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64,
                    here.host, here.boot, here.pid_namespace, self.pid, self.started,
                    platform_random());
}

static bool parse_owner(const char *name, struct pid_space *space, struct process_id *process)
{
    uint64_t *fields[] = {&space->host, &space->boot, &space->pid_namespace, &process->pid,
                          &process->started};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char *end;
        *fields[i] = strtoull(name, &end, 16);
        if (*end != '-')
            return false;
        name = end + 1;
    }
    return true;
}

int lock_folder_new(const char *path, long silence_ms, struct lock_folder **out, struct error *err)
{
    struct lock_folder *lock = malloc(sizeof *lock);
    if (!lock)
        return error_set(err, ERR_NOMEM, "cannot lock %s", path);

    struct own_path owner = name_owner();
    *lock = (struct lock_folder){
        .folder = own_path("%s" LOCK_FOLDER_SUFFIX, path),
        .file = own_path("%s" LOCK_FOLDER_SUFFIX "/%s", path, owner.text),
        .draft = own_path("%s.%s", path, owner.text),
        .draft_file = own_path("%s.%s/%s", path, owner.text, owner.text),
        .silence_ms = silence_ms,
    };
    *out = lock;
    return 0;
}

static bool rival_is_silent(struct lock_folder *lock, const char *name, const char *path)
{
    /* Opening makes NFS ask the server rather than its cache. */
    struct stat st;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int failed = fd < 0 ? lstat(path, &st) : fstat(fd, &st);
    io_close(&fd);
    return !failed && heartbeat_observe(&lock->rival, hash64(name, strlen(name)), st.st_mtime) >
                          lock->silence_ms;
}

static bool rival_is_gone(struct lock_folder *lock, const char *name, const char *path)
{
    struct pid_space there, here = liveness_space();
    struct process_id rival;
    if (parse_owner(name, &there, &rival) &&
        (liveness_same_space(there, here) ? !liveness_process_lives(rival)
                                          : liveness_restarted(there, here)))
        return true;
    return rival_is_silent(lock, name, path);
}

static int break_if_abandoned(struct lock_folder *lock, bool *vacant, struct error *err)
{
    struct name_list owners;
    int rc = name_list_read(lock->folder.text, "", &owners, err);
    *vacant = owners.count == 0;
    if (!rc && !*vacant) {
        struct own_path path = own_path_in(lock->folder.text, owners.items[0]);
        *vacant = rival_is_gone(lock, owners.items[0], path.text);
        if (*vacant && unlink(path.text) && errno != ENOENT)
            rc = error_sys(err, errno, "cannot remove the abandoned lock %s", lock->folder.text);
    }
    name_list_free(&owners);
    /* BeeGFS renames onto no folder, not even an empty one. A lock that is held is never empty. */
    if (!rc && *vacant && rmdir(lock->folder.text) && (errno == EACCES || errno == EPERM))
        rc = error_sys(err, errno, "cannot remove the abandoned lock %s", lock->folder.text);
    return rc;
}

/* Returns 0 or errno. */
static int put_in_place(const struct lock_folder *lock)
{
    int fd = open(lock->draft_file.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int sys = fd < 0 || close(fd) || rename(lock->draft.text, lock->folder.text) ? errno : 0;
    if (sys) {
        (void)unlink(lock->draft_file.text);
        (void)rmdir(lock->draft.text);
    }
    return sys;
}

/* A process that is killed between two calls leaves its draft. Removing a live one's is harmless:
 * it loses a race that it has lost already. */
static void sweep_drafts(const struct lock_folder *lock)
{
    struct name_list drafts;
    struct error ignored;
    struct own_path dir = own_path_parent(lock->folder.text),
                    stem = own_path("%s", path_base(lock->folder.text));
    strrchr(stem.text, '.')[1] = '\0';
    (void)name_list_read(dir.text, stem.text, &drafts, &ignored);
    for (size_t i = 0; i < drafts.count; i++) {
        const char *owner = drafts.items[i] + strlen(stem.text);
        if (strchr(owner, '-')) {
            (void)unlink(own_path("%s/%s/%s", dir.text, drafts.items[i], owner).text);
            (void)rmdir(own_path_in(dir.text, drafts.items[i]).text);
        }
    }
    name_list_free(&drafts);
}

/* A failure shows when the holder next confirms its lock. */
static void beat(void *file)
{
    (void)utimensat(AT_FDCWD, file, NULL, 0);
}

static void withdraw(const struct lock_folder *lock)
{
    (void)unlink(lock->file.text);
    (void)rmdir(lock->folder.text); /* fails if the next owner is there already */
}

int lock_folder_try(struct lock_folder *lock, bool *won, struct error *err)
{
    bool vacant;
    *won = false;
    int rc = break_if_abandoned(lock, &vacant, err);
    if (rc || !vacant)
        return rc;

    if (mkdir(lock->draft.text, 0777))
        return error_sys(err, errno, "cannot create the lock %s", lock->folder.text);
    int sys = put_in_place(lock);
    if (sys && sys != ENOTEMPTY && sys != EEXIST && sys != ENOENT)
        return error_sys(err, sys, "cannot create the lock %s", lock->folder.text);
    /* NFS may report a failure after a rename that worked, and a swept draft arrives empty. */
    if (!lock_folder_still_ours(lock))
        return 0;

    rc = ticker_start(&lock->heartbeat, beat, lock->file.text,
                      lock->silence_ms / HEARTBEATS_IN_SILENCE, err);
    if (rc) {
        withdraw(lock);
        return rc;
    }
    sweep_drafts(lock);
    *won = true;
    return 0;
}

long lock_folder_rival_silence_ms(const struct lock_folder *lock)
{
    return lock->rival.silent_ms;
}

bool lock_folder_still_ours(const struct lock_folder *lock)
{
    return access(lock->file.text, F_OK) == 0;
}

void lock_folder_free(struct lock_folder *lock)
{
    if (lock && lock->heartbeat.running) {
        ticker_stop(&lock->heartbeat);
        withdraw(lock);
    }
    free(lock);
}
