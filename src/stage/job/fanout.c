#include "stage/job/fanout.h"

#include "base/text.h"
#include "stage/job/interrupt.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* A role is one of these letters, in hexadecimal the token, a colon and the number of the copy, a
 * space, and to stage the leader's folder, else the store. */
enum role {
    ROLE_STAGE = 's',
    ROLE_RELEASE = 'r',
    ROLE_CLEAN = 'c',
    ROLE_OUT = 'o',
    ROLE_STEADY_OUT = 'O', /* in scratch_steady_store */
};

#define KILL_WAIT_MS 25000 /* Slurm's usual time between SIGTERM and SIGKILL, less some */

/* Starts the tasks, and waits for their first replies. */
static int start(const struct stage_job *job, enum role role, struct srun_step **step,
                 struct error *err)
{
    const char *path = role == ROLE_STAGE ? job->staging.folder : stage_job_store(job);
    char *text = text_format("%c%" PRIx64 ":%x %s", role, job->token, job->staging.first_copy,
                             path ? path : "");
    *step = NULL;
    int rc =
        text ? srun_step_start(&job->args->cli, text, job->nodes, role == ROLE_RELEASE, step, err)
             : error_set(err, ERR_NOMEM, "cannot start srun");
    free(text);
    return rc ? rc
              : srun_step_gather(*step, role == ROLE_RELEASE ? NULL : job->staging.cancel, err);
}

static int garbled(struct error *err)
{
    (void)error_set(err, ERR_REMOTE, "a node's reply makes no sense");
    return error_hint(err, "every node must run the same hpcstage");
}

/* Round one. An offer is a store's path, its device, and whether its site cleans up. */

static int make_offers(struct stage_job *job, struct buf *reply, struct error *err)
{
    if (job->args->directory)
        return staged_source_open_all(job->sources, job->count, err);

    struct scratch_choice choice;
    int rc = scratch_choose(job->sources, job->count, true, job->staging.progress, &choice, err);
    for (size_t i = 0; !rc && i < choice.count; i++) {
        const struct site_candidate *candidate = &choice.candidates[i];
        for (size_t k = 0; site_judge(candidate) == FLAW_NONE && k < choice.stores[i].count; k++) {
            buf_put_string(reply, choice.stores[i].items[k]);
            buf_put_varint(reply, candidate->device);
            buf_put_u8(reply, site_is_cleaned(candidate));
        }
    }
    scratch_choice_free(&choice);
    return rc;
}

static bool is_offered(struct cursor offers, const char *store)
{
    while (offers.left && !offers.failed) {
        if (!strcmp(cursor_string(&offers), store))
            return true;
        (void)cursor_varint(&offers);
        (void)cursor_u8(&offers);
    }
    return false;
}

static int agree_on_stores(struct stage_job *job, const struct srun_step *step, struct error *err)
{
    for (struct cursor offers = srun_step_reply(step, 0); offers.left;) {
        const char *store = cursor_string(&offers);
        uint64_t device = cursor_varint(&offers);
        bool cleaned = cursor_u8(&offers);
        if (offers.failed)
            return garbled(err);
        size_t node = 1;
        while (node < job->nodes && is_offered(srun_step_reply(step, node), store))
            node++;
        if (node == job->nodes && stage_job_add_store(job, store, device, cleaned, err))
            return err->code;
    }
    if (stage_job_store(job))
        return 0;
    (void)error_set(err, ERR_REFUSED, "no scratch folder will do on all of the job's %zu nodes",
                    job->nodes);
    return error_hint(err, "see each node's choices with `srun hpcstage scratch -v SOURCE`, and "
                           "name one folder in HPCSTAGE_SCRATCH");
}

/* Round two. For each data set: its fingerprint, its path, whether it was reused, and counts. */

static void put_outcome(struct buf *reply, const struct staged_source *staged)
{
    const struct source_result *result = &staged->result;
    const uint64_t counts[] = {result->files,     result->folders, result->links,    result->bytes,
                               result->mac_files, result->damaged, result->unmatched};
    buf_put_u64(reply, staged->fingerprint.low);
    buf_put_string(reply, staged->path);
    buf_put_u8(reply, staged->reused);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        buf_put_varint(reply, counts[i]);
}

static int take_outcome(struct cursor *reply, struct staged_source *staged, struct error *err)
{
    struct source_result *result = &staged->result;
    uint64_t *counts[] = {&result->files,     &result->folders, &result->links,    &result->bytes,
                          &result->mac_files, &result->damaged, &result->unmatched};
    uint64_t fingerprint = cursor_u64(reply);
    const char *path = cursor_string(reply);
    bool reused = cursor_u8(reply);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        uint64_t count = cursor_varint(reply);
        *counts[i] = MAX_OF(*counts[i], count);
    }
    if (reply->failed)
        return garbled(err);

    if (!staged->path) {
        staged->fingerprint.low = fingerprint;
        staged->reused = reused;
        staged->path = strdup(path);
        return staged->path ? 0 : error_set(err, ERR_NOMEM, "cannot stage %s", staged->operand);
    }
    staged->reused &= reused;
    if (fingerprint == staged->fingerprint.low && !strcmp(path, staged->path))
        return 0;
    (void)error_set(err, ERR_CONFLICT, "%s is not the same on every node", staged->operand);
    return error_hint(err, "keep it on shared storage, and unchanged while the job starts");
}

static int take_outcomes(struct stage_job *job, const struct srun_step *step, struct error *err)
{
    int rc = 0;
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = srun_step_reply(step, node);
        for (size_t i = 0; !rc && i < job->count; i++)
            rc = take_outcome(&reply, &job->sources[i], err);
    }
    return rc;
}

static int refuse_streams(const struct stage_job *job, struct error *err)
{
    for (size_t i = 0; i < job->args->cli.operands.count; i++) {
        const char *operand = job->args->cli.operands.items[i];
        struct stat st;
        if (!strcmp(operand, "-") || !strcmp(operand, "/dev/stdin") ||
            (!stat(operand, &st) && !S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))) {
            (void)error_set(err, ERR_REFUSED, "%s is a stream, which only this node can read",
                            operand);
            return error_hint(err, "save it to shared storage first, or add --this-node");
        }
    }
    return 0;
}

int fanout_stage(struct stage_job *job, struct error *err)
{
    struct srun_step *step = NULL;
    int rc = refuse_streams(job, err);
    if (!rc)
        rc = start(job, ROLE_STAGE, &step, err);
    if (!rc && !job->args->directory && !stage_job_store(job))
        rc = agree_on_stores(job, step, err);
    if (!rc)
        rc = srun_step_ask(step, stage_job_store(job) ? stage_job_store(job) : "",
                           job->staging.cancel, err);
    if (!rc)
        rc = take_outcomes(job, step, err);
    if (!rc)
        rc = srun_step_ask(step, "keep", NULL, err);
    return srun_step_finish(step, rc, err);
}

static int stage_as_told(struct stage_job *job, struct buf *reply, struct error *err)
{
    char *store = srun_step_listen(job->staging.cancel);
    if (!store)
        return error_set(err, ERR_CANCELLED, "stopped");
    int rc = *store ? stage_job_add_store(job, store, 0, false, err) : 0;
    free(store);
    if (!rc)
        rc = stage_job_stage(job, job->args->cli.command.count ? LEASE_DISTANT_RUN : LEASE_EXTRACT,
                             err);
    for (size_t i = 0; !rc && i < job->count; i++)
        put_outcome(reply, &job->sources[i]);
    return rc;
}

static int keep_if_told(const struct stage_job *job, struct error *err)
{
    char *order = srun_step_listen(job->staging.cancel);
    int rc = order ? 0 : stage_job_release(job, false, &(bool){false}, err);
    if (!order && !rc)
        rc = error_set(err, ERR_CANCELLED, "stopped");
    free(order);
    return rc;
}

static int answer(int rc, struct buf *reply, const struct error *err)
{
    srun_step_answer(rc, reply, err);
    buf_clear(reply);
    return rc;
}

static void serve_stage(struct stage_job *job, const char *folder, struct buf *reply,
                        struct error *err)
{
    /* Not our own: on a node that lacks the folder, srun starts us in /tmp. */
    free(job->staging.folder);
    job->staging.folder = strdup(folder);
    job->staging.in_step = true;
    int rc = job->staging.folder ? srun_step_watch(job->staging.cancel, err)
                                 : error_set(err, ERR_NOMEM, "cannot start");
    if (!rc)
        rc = stage_job_prepare_out(job, err);
    rc = answer(rc ? rc : make_offers(job, reply, err), reply, err);
    if (!rc)
        rc = answer(stage_as_told(job, reply, err), reply, err);
    if (!rc)
        (void)answer(keep_if_told(job, err), reply, err);
}

int fanout_release(const struct stage_job *job, bool *stuck, struct error *err)
{
    struct srun_step *step;
    int rc = start(job, ROLE_RELEASE, &step, err);
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = srun_step_reply(step, node);
        *stuck |= cursor_u8(&reply);
    }
    return srun_step_finish(step, rc, err);
}

static int release_and_tell(const struct stage_job *job, const char *store, struct buf *reply,
                            struct error *err)
{
    bool stuck = false;
    int rc = copy_store_release(store, &job->staging, job->token, job->args->keep, &stuck, err);
    buf_put_u8(reply, stuck);
    return rc;
}

int fanout_clean(const struct stage_job *job, struct clean_totals *total, struct error *err)
{
    struct srun_step *step;
    int rc = start(job, ROLE_CLEAN, &step, err);
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = srun_step_reply(step, node);
        total->removed += cursor_varint(&reply);
        total->bytes += cursor_varint(&reply);
        total->in_use += cursor_varint(&reply);
        total->stuck += cursor_varint(&reply);
        if (reply.failed)
            rc = garbled(err);
    }
    return srun_step_finish(step, rc, err);
}

static int clean_and_count(const struct stage_job *job, struct buf *reply, struct error *err)
{
    struct clean_totals total = {0};
    int rc = stage_job_clean(job, &total, err);
    buf_put_varint(reply, total.removed);
    buf_put_varint(reply, total.bytes);
    buf_put_varint(reply, total.in_use);
    buf_put_varint(reply, total.stuck);
    return rc;
}

/* For --out, each node replies with its folder, and delivers from it until it is told how the
 * command ended: its status and signal, and how long ago that and the last signal were. */

static int open_out(const struct stage_job *job, enum role role, struct own_path *path,
                    struct srun_step **step, bool *differs, struct error *err)
{
    /* The slot's name is a hash of the destination, as each node sees it. */
    struct own_path usual = out_node_usual_path(&job->out, "");
    int rc = start(job, role, step, err);
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = srun_step_reply(*step, node);
        const char *theirs = cursor_string(&reply);
        if (!node)
            *path = own_path("%s", theirs);
        if ((*differs = strcmp(theirs, path->text) || !text_ends_with(theirs, usual.text)))
            rc = error_set(err, ERR_CONFLICT, "%s is not the same on every node", job->args->out);
    }
    if (rc) {
        rc = srun_step_finish(*step, rc, err);
        *step = NULL;
    }
    return rc;
}

int fanout_open_out(const struct stage_job *job, struct own_path *path, struct srun_step **step,
                    struct error *err)
{
    bool differs = false;
    int rc = open_out(job, ROLE_STEADY_OUT, path, step, &differs, err);
    return differs ? open_out(job, ROLE_OUT, path, step, &differs, err) : rc;
}

int fanout_finish_out(const struct stage_job *job, struct srun_step *step,
                      const struct out_ending *ending, struct out_totals *totals, struct error *err)
{
    uint64_t now_ms = platform_now_ms();
    struct own_path order =
        own_path("%d %d %" PRIu64 " %" PRIu64, ending->status, ending->signal,
                 now_ms - ending->ended_ms, ending->signal_ms ? now_ms - ending->signal_ms + 1 : 0);
    int rc = srun_step_ask(step, order.text, NULL, err);
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = srun_step_reply(step, node);
        totals->files += cursor_varint(&reply);
        totals->bytes += cursor_varint(&reply);
        totals->conflicts += cursor_varint(&reply);
        totals->unfinished += cursor_varint(&reply);
        while (reply.left && !reply.failed)
            name_list_add(&totals->torn, cursor_string(&reply));
    }
    if (!rc)
        rc = out_node_withdraw(&job->out, &totals->torn, job->staging.progress, err);
    return srun_step_finish(step, rc, err);
}

static struct out_ending await_ending(void)
{
    char *order = srun_step_listen(NULL), *at = order;
    struct out_ending ending = {.ended_ms = platform_now_ms(), .status = 128 + SIGKILL};
    if (!order) {
        /* The leader has gone, and after a signal the command may still be saving its state. */
        uint64_t signal_ms = interrupt_last_ms(&(int){0});
        if (signal_ms && ending.ended_ms < signal_ms + KILL_WAIT_MS)
            platform_sleep_ms((long)(signal_ms + KILL_WAIT_MS - ending.ended_ms));
        ending.ended_ms = platform_now_ms();
        return ending;
    }
    ending.status = (int)strtol(at, &at, 10);
    ending.signal = (int)strtol(at, &at, 10);
    uint64_t ended_ago_ms = strtoull(at, &at, 10), signal_ago_ms = strtoull(at, &at, 10);
    if (signal_ago_ms && signal_ago_ms < ending.ended_ms)
        ending.signal_ms = ending.ended_ms - signal_ago_ms;
    ending.ended_ms -= MIN_OF(ended_ago_ms, ending.ended_ms - 1);
    free(order);
    return ending;
}

static void serve_out(const struct stage_job *job, const char *store, struct buf *reply,
                      struct error *err)
{
    struct out_settings settings = stage_job_out_settings(job);
    struct out_totals totals = {0};
    struct out_node *node;
    int rc = out_node_open(&job->out, store, true, &settings, &node, err);
    if (!rc)
        buf_put_string(reply, out_node_path(node));
    if (answer(rc, reply, err))
        return;
    struct out_ending ending = await_ending();
    rc = out_node_finish(node, &ending, &totals, err);
    const uint64_t counts[] = {totals.files, totals.bytes, totals.conflicts, totals.unfinished};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        buf_put_varint(reply, counts[i]);
    for (size_t i = 0; i < totals.torn.count; i++)
        buf_put_string(reply, totals.torn.items[i]);
    name_list_free(&totals.torn);
    (void)answer(rc, reply, err);
}

bool fanout_is_task(void)
{
    return srun_step_role() != NULL;
}

/* A failure goes to the leader, and the task still ends well: otherwise srun would kill the other
 * tasks before they had cleared up. */
int fanout_serve(struct stage_job *job, struct error *err)
{
    const char *role = srun_step_role();
    char *path = NULL;
    if (*role)
        job->token = strtoull(role + 1, &path, 16);
    if (path && *path == ':')
        job->staging.first_copy = (unsigned)strtoul(path + 1, &path, 16);
    if (!path || *path++ != ' ')
        return error_set(err, ERR_USAGE, "HPCSTAGE_NODE_TASK is set, but not by hpcstage");

    struct buf reply = {0};
    if (*role == ROLE_STAGE)
        serve_stage(job, path, &reply, err);
    else if (*role == ROLE_OUT)
        serve_out(job, path, &reply, err);
    else if (*role == ROLE_STEADY_OUT)
        serve_out(job, scratch_steady_store(path).text, &reply, err);
    else if (*role == ROLE_RELEASE)
        (void)answer(release_and_tell(job, path, &reply, err), &reply, err);
    else
        (void)answer(clean_and_count(job, &reply, err), &reply, err);
    buf_free(&reply);
    return 0;
}
