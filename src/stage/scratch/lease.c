/* Method. Whoever uses a copy writes a lease beside it, under the copy's lock, and nobody renews
 * one: a job may be suspended for days. Instead, whoever wants the room judges each lease, and
 * removes those whose holder has provably ended. A restart of the host ends all; a Slurm job is
 * over when the controller says so; a session when none of its processes is left. Doubt counts as
 * life. `extract` ends before its data is used, so its lease lists its ancestors too: the nearest
 * that still runs is the user, and only a `clean` below that one may end the lease early.
 *
 * The encoding, with the integers of base/buf.h: "hpcstage lease\n" and the version as a u32; then
 * as varints the kind, the host, boot and namespace, the cluster, the job, the session's leader
 * (number and start time), and a count of processes, each like that leader. */
#include "stage/scratch/lease.h"

#include "base/cursor.h"
#include "base/text.h"
#include "os/io.h"
#include "os/node/own_path.h"
#include "os/node/slurm.h"
#include "stage/publish/name_list.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "hpcstage lease\n"
#define VERSION_NOW 1
#define FILE_LIMIT_BYTES 65536

void lease_describe(enum lease_kind kind, struct lease *out)
{
    pid_t session = getsid(0);
    *out = (struct lease){
        .kind = kind,
        .space = liveness_space(),
        .cluster = slurm_cluster(),
        .job = slurm_job_id(),
        .session = liveness_identify(session > 0 ? session : 0),
    };
    size_t most = kind == LEASE_EXTRACT ? LEASE_ANCESTORS_MAX : kind == LEASE_RUN;
    for (uint64_t pid = getpid(); pid && out->process_count < most; pid = liveness_parent(pid))
        out->processes[out->process_count++] = liveness_identify(pid);
}

struct lease_name lease_name(uint64_t token)
{
    struct lease_name name;
    snprintf(name.text, sizeof name.text, LEASE_PREFIX "%016" PRIx64 "-%016" PRIx64, token,
             liveness_space().host);
    return name;
}

bool lease_is_named(const char *name, const char *prefix)
{
    const size_t digits = 16 + 1 + 16, len = strlen(prefix);
    return text_starts_with(name, prefix) && strlen(name + len) == digits &&
           strspn(name + len, "0123456789abcdef-") == digits;
}

static void put_process(struct buf *out, struct process_id process)
{
    buf_put_varint(out, process.pid);
    buf_put_varint(out, process.started);
}

static struct process_id take_process(struct cursor *in)
{
    uint64_t pid = cursor_varint(in);
    return (struct process_id){pid, cursor_varint(in)};
}

void lease_encode(const struct lease *lease, struct buf *out)
{
    const uint64_t numbers[] = {lease->kind,       lease->space.host,
                                lease->space.boot, lease->space.pid_namespace,
                                lease->cluster,    lease->job};
    buf_puts(out, MAGIC);
    buf_put_u32(out, VERSION_NOW);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_put_varint(out, numbers[i]);
    put_process(out, lease->session);
    buf_put_varint(out, lease->process_count);
    for (size_t i = 0; i < lease->process_count; i++)
        put_process(out, lease->processes[i]);
}

int lease_decode(const void *data, size_t bytes, struct lease *out)
{
    struct cursor in = cursor_over(data, bytes);
    uint32_t version = cursor_version(&in, MAGIC);
    if (in.failed)
        return ERR_DAMAGED;
    if (version > VERSION_NOW)
        return ERR_TOO_NEW;

    *out = (struct lease){0};
    uint64_t kind;
    uint64_t *numbers[] = {
        &kind,         &out->space.host, &out->space.boot, &out->space.pid_namespace,
        &out->cluster, &out->job};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = cursor_varint(&in);
    out->session = take_process(&in);
    size_t count = cursor_count(&in, 2);
    if (kind > LEASE_DISTANT_RUN || count > LEASE_ANCESTORS_MAX)
        return ERR_DAMAGED;
    out->kind = (enum lease_kind)kind;
    while (out->process_count < count)
        out->processes[out->process_count++] = take_process(&in);
    return in.failed ? ERR_DAMAGED : 0;
}

static bool same_process(struct process_id a, struct process_id b)
{
    return a.pid == b.pid && a.started == b.started;
}

static bool same_cluster(const struct lease *lease, const struct lease *self)
{
    return lease->space.host == self->space.host ||
           (lease->cluster && lease->cluster == self->cluster);
}

static bool same_holder(const struct lease *lease, const struct lease *self)
{
    if (lease->job)
        return lease->job == self->job && same_cluster(lease, self);
    return liveness_same_space(lease->space, self->space) &&
           same_process(lease->session, self->session);
}

static const struct process_id *nearest_living(const struct lease *lease, const struct lease *self)
{
    for (size_t i = 0; liveness_same_space(lease->space, self->space) && i < lease->process_count;
         i++)
        if (liveness_process_lives(lease->processes[i]))
            return &lease->processes[i];
    return NULL;
}

/* Where `process` stands among the caller and its ancestors, from 0; else SIZE_MAX. */
static size_t distance_to(const struct process_id *process, const struct lease *self)
{
    for (size_t i = 0; process && i < self->process_count; i++)
        if (same_process(*process, self->processes[i]))
            return i;
    return SIZE_MAX;
}

struct review {
    struct lease self;
    size_t reach;
    struct lease_holder *holder;
    uint64_t ended_job; /* spares the controller a question for each task's lease */
};

/* Tasks of one job each say `extract` and later `clean`, and the first to finish must not take the
 * data from the others. So a lease is ours to give up only if whatever still runs of the processes
 * that took it is above us too (or is us, for a shell ends with exec). */
static bool may_release(const struct lease *lease, const struct review *review)
{
    const struct lease *self = &review->self;
    if (!review->reach || !same_holder(lease, self) ||
        !liveness_same_space(lease->space, self->space) || lease->kind == LEASE_DISTANT_RUN)
        return false;
    const struct process_id *user = nearest_living(lease, self);
    if (!user || lease->kind != LEASE_EXTRACT)
        return !user;
    /* Of a step that has ended, only the system's own processes are left. */
    bool own_session = same_process(lease->session, self->session);
    return distance_to(user, self) < (own_session ? review->reach : SIZE_MAX);
}

static bool is_live(const struct lease *lease, struct review *review)
{
    const struct lease *self = &review->self;
    if (liveness_restarted(lease->space, self->space) || may_release(lease, review))
        return false;
    if (same_holder(lease, self) || (lease->kind == LEASE_RUN && nearest_living(lease, self)))
        return true;
    if (!lease->job)
        return !liveness_same_space(lease->space, self->space) ||
               liveness_session_lives(lease->session);

    if (!same_cluster(lease, self) ||
        (lease->job != review->ended_job && slurm_job_lives(lease->job)))
        return true;
    review->ended_job = lease->job;
    return false;
}

/* `fault` is what lease_decode said. */
typedef int visit_fn(const char *path, const struct lease *lease, int fault, struct review *review,
                     struct error *err);

static int visit_all(const char *dir, visit_fn *visit, struct review *review, struct error *err)
{
    struct name_list files;
    lease_describe(LEASE_EXTRACT, &review->self);
    int rc = name_list_read(dir, LEASE_PREFIX, &files, err);
    for (size_t i = 0; !rc && i < files.count && (review->reach || !review->holder->text[0]); i++) {
        struct own_path path = own_path_in(dir, files.items[i]);
        struct buf file = {0};
        struct lease lease;
        rc = io_read_file(AT_FDCWD, path.text, FILE_LIMIT_BYTES, &file, err);
        int fault = rc ? 0 : lease_decode(file.data, file.len, &lease);
        /* What has neither a lease's name nor its content was written by a job. */
        if (!rc && (fault != ERR_DAMAGED || lease_is_named(files.items[i], LEASE_PREFIX)))
            rc = visit(path.text, &lease, fault, review, err);
        else if (rc && (err->sys == ENOENT || err->sys == EISDIR))
            rc = 0;
        buf_free(&file);
    }
    name_list_free(&files);
    return rc;
}

static int review_one(const char *path, const struct lease *lease, int fault, struct review *review,
                      struct error *err)
{
    struct lease_holder *holder = review->holder;
    /* Leases are written whole, so only a power loss damages one, and that ended its holder. */
    if (fault == ERR_TOO_NEW)
        snprintf(holder->text, sizeof holder->text, "a later hpcstage");
    else if (!fault && is_live(lease, review))
        snprintf(holder->text, sizeof holder->text, "%s %" PRIu64,
                 lease->job ? "job" : "the session of process",
                 lease->job ? lease->job : lease->session.pid);
    else if (unlink(path) && errno != ENOENT)
        return error_sys(err, errno, "cannot remove %s", path);
    return 0;
}

int lease_find_live(const char *dir, size_t reach, struct lease_holder *holder, struct error *err)
{
    holder->text[0] = '\0';
    return visit_all(dir, review_one, &(struct review){.reach = reach, .holder = holder}, err);
}

static int narrow_to(const char *path, const struct lease *lease, int fault, struct review *review,
                     struct error *err)
{
    (void)path, (void)err;
    const struct lease *self = &review->self;
    if (fault || lease->kind != LEASE_EXTRACT || !same_holder(lease, self))
        return 0;
    size_t distance = distance_to(nearest_living(lease, self), self);
    if (distance < review->reach)
        review->reach = distance + 1;
    return 0;
}

int lease_narrow_reach(const char *dir, size_t *reach, struct error *err)
{
    struct review review = {.reach = *reach, .holder = &(struct lease_holder){""}};
    int rc = visit_all(dir, narrow_to, &review, err);
    *reach = review.reach;
    return rc;
}
