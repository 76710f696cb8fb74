#include "stage/publish/lock_folder.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/liveness.h"
#include "os/platform.h"
#include "stage/publish/heartbeat.h"
#include "stage/publish/name_list.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWNER_FIELDS 6 /* host, boot, namespace, pid, start time, and a random number */
#define OWNER_NAME_BYTES (OWNER_FIELDS * 17)

struct lock_folder {
    char *folder, *draft; /* the lock, and ours before it is renamed there */
    char *file, *draft_file;
    long silence_ms;
    struct heartbeat_watch rival;
    struct heartbeat *heartbeat; /* once it is won */
};

static void name_owner(char name[OWNER_NAME_BYTES])
{
    struct pid_space here = lineage_space();
    struct process_id self = lineage_identify(getpid());
    snprintf(name, OWNER_NAME_BYTES,
             "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64, here.host,
             here.boot, here.pid_namespace, self.pid, self.started, platform_random());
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
    struct lock_folder *folder_lock = malloc(sizeof *folder_lock);
    if (!folder_lock)
        return error_set(err, ERR_NOMEM, "cannot lock %s", path);

    char owner[OWNER_NAME_BYTES];
    name_owner(owner);
    *folder_lock = (struct lock_folder){
        .folder = text_format("%s" LOCK_FOLDER_SUFFIX, path),
        .file = text_format("%s" LOCK_FOLDER_SUFFIX "/%s", path, owner),
        .draft = text_format("%s.%s", path, owner),
        .draft_file = text_format("%s.%s/%s", path, owner, owner),
        .silence_ms = silence_ms,
    };
    if (!folder_lock->folder || !folder_lock->file || !folder_lock->draft ||
        !folder_lock->draft_file) {
        lock_folder_free(folder_lock);
        return error_set(err, ERR_NOMEM, "cannot lock %s", path);
    }
    *out = folder_lock;
    return 0;
}

static bool rival_is_silent(struct lock_folder *folder_lock, const char *name, const char *path)
{
    /* Opening makes NFS ask the server rather than its cache. */
    struct stat st;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int failed = fd < 0 ? lstat(path, &st) : fstat(fd, &st);
    io_close(&fd);
    return !failed && heartbeat_observe(&folder_lock->rival, hash64(name, strlen(name)),
                                        st.st_mtime) > folder_lock->silence_ms;
}

static bool rival_is_gone(struct lock_folder *folder_lock, const char *name, const char *path)
{
    struct pid_space there, here = lineage_space();
    struct process_id rival;
    if (parse_owner(name, &there, &rival) &&
        (lineage_same_space(there, here) ? !lineage_process_lives(rival)
                                         : lineage_restarted(there, here)))
        return true;
    return rival_is_silent(folder_lock, name, path);
}

static int break_if_abandoned(struct lock_folder *folder_lock, bool *vacant, struct error *err)
{
    struct name_list owners;
    int rc = name_list_read(folder_lock->folder, "", &owners, err);
    *vacant = owners.count == 0;
    if (!rc && !*vacant) {
        char *path = path_join(folder_lock->folder, owners.items[0]);
        if (!path)
            rc = error_set(err, ERR_NOMEM, "cannot read %s", folder_lock->folder);
        else if ((*vacant = rival_is_gone(folder_lock, owners.items[0], path)) && unlink(path) &&
                 errno != ENOENT)
            rc = error_sys(err, errno, "cannot remove the abandoned lock %s", folder_lock->folder);
        free(path);
    }
    name_list_free(&owners);
    /* BeeGFS renames onto no folder, not even an empty one. A lock that is held is never empty. */
    if (!rc && *vacant && rmdir(folder_lock->folder) && (errno == EACCES || errno == EPERM))
        rc = error_sys(err, errno, "cannot remove the abandoned lock %s", folder_lock->folder);
    return rc;
}

/* Returns 0 or errno. */
static int put_in_place(const struct lock_folder *folder_lock)
{
    int fd = open(folder_lock->draft_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int sys = fd < 0 || close(fd) || rename(folder_lock->draft, folder_lock->folder) ? errno : 0;
    if (sys) {
        (void)unlink(folder_lock->draft_file);
        (void)rmdir(folder_lock->draft);
    }
    return sys;
}

/* A process that is killed between two calls leaves its draft. Removing a live one's is harmless:
 * it loses a race that it has lost already. */
static void sweep_drafts(const struct lock_folder *folder_lock)
{
    struct name_list drafts = {0};
    struct error ignored;
    size_t stem_len = strlen(folder_lock->folder) - strlen(LOCK_FOLDER_SUFFIX) + 1;
    char *stem = strndup(folder_lock->folder, stem_len);
    char *dir = strndup(folder_lock->folder, path_base(folder_lock->folder) - folder_lock->folder);
    if (stem && dir)
        (void)name_list_read(*dir ? dir : ".", path_base(stem), &drafts, &ignored);

    for (size_t i = 0; stem && i < drafts.count; i++) {
        const char *owner = drafts.items[i] + strlen(path_base(stem));
        char *file = text_format("%s%s/%s", stem, owner, owner);
        if (file && strchr(owner, '-')) {
            (void)unlink(file);
            file[path_dir_len(file)] = '\0';
            (void)rmdir(file);
        }
        free(file);
    }
    name_list_free(&drafts);
    free(dir);
    free(stem);
}

static void withdraw(const struct lock_folder *folder_lock)
{
    (void)unlink(folder_lock->file);
    (void)rmdir(folder_lock->folder); /* fails if the next owner is there already */
}

int lock_folder_try(struct lock_folder *folder_lock, bool *won, struct error *err)
{
    bool vacant;
    *won = false;
    int rc = break_if_abandoned(folder_lock, &vacant, err);
    if (rc || !vacant)
        return rc;

    if (mkdir(folder_lock->draft, 0777))
        return error_sys(err, errno, "cannot create the lock %s", folder_lock->folder);
    int sys = put_in_place(folder_lock);
    if (sys && sys != ENOTEMPTY && sys != EEXIST && sys != ENOENT)
        return error_sys(err, sys, "cannot create the lock %s", folder_lock->folder);
    /* NFS may report a failure after a rename that worked, and a swept draft arrives empty. */
    if (!lock_folder_still_ours(folder_lock))
        return 0;

    rc = heartbeat_start(-1, folder_lock->file, folder_lock->silence_ms, &folder_lock->heartbeat,
                         err);
    if (rc) {
        withdraw(folder_lock);
        return rc;
    }
    sweep_drafts(folder_lock);
    *won = true;
    return 0;
}

long lock_folder_rival_silence_ms(const struct lock_folder *folder_lock)
{
    return folder_lock->rival.silent_ms;
}

bool lock_folder_still_ours(const struct lock_folder *folder_lock)
{
    return access(folder_lock->file, F_OK) == 0;
}

void lock_folder_free(struct lock_folder *folder_lock)
{
    if (!folder_lock)
        return;
    if (folder_lock->heartbeat) {
        heartbeat_stop(folder_lock->heartbeat);
        withdraw(folder_lock);
    }
    free(folder_lock->folder);
    free(folder_lock->draft);
    free(folder_lock->file);
    free(folder_lock->draft_file);
    free(folder_lock);
}
