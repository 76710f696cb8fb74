#include "stage/publish/lock_file.h"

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

struct claim {
    char *folder, *draft; /* the claim, and ours before it is renamed there */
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

int claim_new(const char *path, long silence_ms, struct claim **out, struct error *err)
{
    struct claim *claim = malloc(sizeof *claim);
    if (!claim)
        return error_set(err, ERR_NOMEM, "cannot lock %s", path);

    char owner[OWNER_NAME_BYTES];
    name_owner(owner);
    *claim = (struct claim){
        .folder = text_format("%s" CLAIM_SUFFIX, path),
        .file = text_format("%s" CLAIM_SUFFIX "/%s", path, owner),
        .draft = text_format("%s.%s", path, owner),
        .draft_file = text_format("%s.%s/%s", path, owner, owner),
        .silence_ms = silence_ms,
    };
    if (!claim->folder || !claim->file || !claim->draft || !claim->draft_file) {
        claim_free(claim);
        return error_set(err, ERR_NOMEM, "cannot lock %s", path);
    }
    *out = claim;
    return 0;
}

static bool rival_is_silent(struct claim *claim, const char *name, const char *path)
{
    /* Opening makes NFS ask the server rather than its cache. */
    struct stat st;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int failed = fd < 0 ? lstat(path, &st) : fstat(fd, &st);
    io_close(&fd);
    return !failed && heartbeat_observe(&claim->rival, hash64(name, strlen(name)), st.st_mtime) >
                          claim->silence_ms;
}

static bool rival_is_gone(struct claim *claim, const char *name, const char *path)
{
    struct pid_space there, here = lineage_space();
    struct process_id rival;
    if (parse_owner(name, &there, &rival) &&
        (lineage_same_space(there, here) ? !lineage_process_lives(rival)
                                         : lineage_restarted(there, here)))
        return true;
    return rival_is_silent(claim, name, path);
}

static int break_if_abandoned(struct claim *claim, bool *vacant, struct error *err)
{
    struct names owners;
    int rc = names_read(claim->folder, "", &owners, err);
    *vacant = owners.count == 0;
    if (!rc && !*vacant) {
        char *path = path_join(claim->folder, owners.items[0]);
        if (!path)
            rc = error_set(err, ERR_NOMEM, "cannot read %s", claim->folder);
        else if ((*vacant = rival_is_gone(claim, owners.items[0], path)) && unlink(path) &&
                 errno != ENOENT)
            rc = error_sys(err, errno, "cannot remove the abandoned lock %s", claim->folder);
        free(path);
    }
    names_free(&owners);
    /* BeeGFS renames onto no folder, not even an empty one. A claim that is held is never empty. */
    if (!rc && *vacant && rmdir(claim->folder) && (errno == EACCES || errno == EPERM))
        rc = error_sys(err, errno, "cannot remove the abandoned lock %s", claim->folder);
    return rc;
}

/* Returns 0 or errno. */
static int put_in_place(const struct claim *claim)
{
    int fd = open(claim->draft_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int sys = fd < 0 || close(fd) || rename(claim->draft, claim->folder) ? errno : 0;
    if (sys) {
        (void)unlink(claim->draft_file);
        (void)rmdir(claim->draft);
    }
    return sys;
}

/* A process that is killed between two calls leaves its draft. Removing a live one's is harmless:
 * it loses a race that it has lost already. */
static void sweep_drafts(const struct claim *claim)
{
    struct names drafts = {0};
    struct error ignored;
    size_t stem_len = strlen(claim->folder) - strlen(CLAIM_SUFFIX) + 1;
    char *stem = strndup(claim->folder, stem_len);
    char *dir = strndup(claim->folder, path_base(claim->folder) - claim->folder);
    if (stem && dir)
        (void)names_read(*dir ? dir : ".", path_base(stem), &drafts, &ignored);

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
    names_free(&drafts);
    free(dir);
    free(stem);
}

static void withdraw(const struct claim *claim)
{
    (void)unlink(claim->file);
    (void)rmdir(claim->folder); /* fails if the next owner is there already */
}

int claim_try(struct claim *claim, bool *won, struct error *err)
{
    bool vacant;
    *won = false;
    int rc = break_if_abandoned(claim, &vacant, err);
    if (rc || !vacant)
        return rc;

    if (mkdir(claim->draft, 0777))
        return error_sys(err, errno, "cannot create the lock %s", claim->folder);
    int sys = put_in_place(claim);
    if (sys && sys != ENOTEMPTY && sys != EEXIST && sys != ENOENT)
        return error_sys(err, sys, "cannot create the lock %s", claim->folder);
    /* NFS may report a failure after a rename that worked, and a swept draft arrives empty. */
    if (!claim_still_ours(claim))
        return 0;

    rc = heartbeat_start(-1, claim->file, claim->silence_ms, &claim->heartbeat, err);
    if (rc) {
        withdraw(claim);
        return rc;
    }
    sweep_drafts(claim);
    *won = true;
    return 0;
}

long claim_rival_silence_ms(const struct claim *claim)
{
    return claim->rival.silent_ms;
}

bool claim_still_ours(const struct claim *claim)
{
    return access(claim->file, F_OK) == 0;
}

void claim_free(struct claim *claim)
{
    if (!claim)
        return;
    if (claim->heartbeat) {
        heartbeat_stop(claim->heartbeat);
        withdraw(claim);
    }
    free(claim->folder);
    free(claim->draft);
    free(claim->file);
    free(claim->draft_file);
    free(claim);
}
