#include "stage/job/fanout.h"

#include "base/text.h"
#include "stage/job/step.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A role is one of these letters, in hexadecimal the token, a colon and the number of the copy, a
 * space, and to stage the leader's folder, else the store. */
enum role {
    ROLE_STAGE = 's',
    ROLE_RELEASE = 'r',
    ROLE_CLEAN = 'c',
};

static int start(const struct job *job, enum role role, struct step **step, struct error *err)
{
    const char *path = role == ROLE_STAGE ? job->staging.folder : job_store(job);
    char *text = text_format("%c%" PRIx64 ":%x %s", role, job->token, job->staging.first_copy,
                             path ? path : "");
    *step = NULL;
    int rc = text ? step_start(&job->args->cli, text, job->nodes, role == ROLE_RELEASE, step, err)
                  : error_set(err, ERR_NOMEM, "cannot start srun");
    free(text);
    return rc;
}

static int garbled(struct error *err)
{
    (void)error_set(err, ERR_REMOTE, "a node's reply makes no sense");
    return error_hint(err, "every node must run the same hpcstage");
}

/* Round one. An offer is a store's path, its device, and whether its site cleans up. */

static int make_offers(struct job *job, struct buf *reply, struct error *err)
{
    if (job->args->directory)
        return dataset_identify_all(job->datasets, job->count, err);

    struct survey survey;
    int rc = scratch_survey(job->datasets, job->count, true, job->staging.progress, &survey, err);
    for (size_t i = 0; !rc && i < survey.count; i++) {
        const struct candidate *candidate = &survey.candidates[i];
        for (size_t k = 0; site_judge(candidate) == FLAW_NONE && k < candidate->stores.count; k++) {
            buf_put_string(reply, candidate->stores.items[k]);
            buf_put_varint(reply, candidate->device);
            buf_put_u8(reply, site_is_cleaned(candidate));
        }
    }
    scratch_survey_free(&survey);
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

static int agree_on_stores(struct job *job, const struct step *step, struct error *err)
{
    for (struct cursor offers = step_reply(step, 0); offers.left;) {
        const char *store = cursor_string(&offers);
        uint64_t device = cursor_varint(&offers);
        bool cleaned = cursor_u8(&offers);
        if (offers.failed)
            return garbled(err);
        size_t node = 1;
        while (node < job->nodes && is_offered(step_reply(step, node), store))
            node++;
        if (node == job->nodes && job_add_store(job, store, device, cleaned, err))
            return err->code;
    }
    if (job_store(job))
        return 0;
    (void)error_set(err, ERR_REFUSED, "no scratch folder will do on all of the job's %zu nodes",
                    job->nodes);
    return error_hint(err, "see each node's choices with `srun hpcstage scratch -v SOURCE`, and "
                           "name one folder in HPCSTAGE_SCRATCH");
}

/* Round two. For each data set: its fingerprint, its path, whether it was reused, and counts. */

static void put_outcome(struct buf *reply, const struct dataset *dataset)
{
    const struct source_result *result = &dataset->result;
    const uint64_t counts[] = {result->files, result->folders,   result->links,
                               result->bytes, result->mac_files, result->damaged};
    buf_put_u64(reply, dataset->fingerprint.low);
    buf_put_string(reply, dataset->path);
    buf_put_u8(reply, dataset->reused);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        buf_put_varint(reply, counts[i]);
}

static int take_outcome(struct cursor *reply, struct dataset *dataset, struct error *err)
{
    struct source_result *result = &dataset->result;
    uint64_t *counts[] = {&result->files, &result->folders,   &result->links,
                          &result->bytes, &result->mac_files, &result->damaged};
    uint64_t fingerprint = cursor_u64(reply);
    const char *path = cursor_string(reply);
    bool reused = cursor_u8(reply);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        uint64_t count = cursor_varint(reply);
        *counts[i] = MAX_OF(*counts[i], count);
    }
    if (reply->failed)
        return garbled(err);

    if (!dataset->path) {
        dataset->fingerprint.low = fingerprint;
        dataset->reused = reused;
        dataset->path = strdup(path);
        return dataset->path ? 0 : error_set(err, ERR_NOMEM, "cannot stage %s", dataset->operand);
    }
    dataset->reused &= reused;
    if (fingerprint == dataset->fingerprint.low && !strcmp(path, dataset->path))
        return 0;
    (void)error_set(err, ERR_CONFLICT, "%s is not the same on every node", dataset->operand);
    return error_hint(err, "keep it on shared storage, and unchanged while the job starts");
}

static int take_outcomes(struct job *job, const struct step *step, struct error *err)
{
    int rc = 0;
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = step_reply(step, node);
        for (size_t i = 0; !rc && i < job->count; i++)
            rc = take_outcome(&reply, &job->datasets[i], err);
    }
    return rc;
}

static int refuse_streams(const struct job *job, struct error *err)
{
    for (size_t i = 0; i < job->count; i++) {
        const char *operand = job->datasets[i].operand;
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

int fanout_stage(struct job *job, struct error *err)
{
    const atomic_bool *cancel = job->staging.cancel;
    struct step *step = NULL;
    int rc = refuse_streams(job, err);
    if (!rc)
        rc = start(job, ROLE_STAGE, &step, err);
    if (!rc)
        rc = step_gather(step, cancel, err);
    if (!rc && !job->args->directory && !job_store(job))
        rc = agree_on_stores(job, step, err);
    if (!rc)
        rc = step_tell(step, job_store(job) ? job_store(job) : "", err);
    if (!rc)
        rc = step_gather(step, cancel, err);
    if (!rc)
        rc = take_outcomes(job, step, err);
    if (!rc)
        rc = step_tell(step, "keep", err);
    if (!rc)
        rc = step_gather(step, NULL, err);
    return step_finish(step, rc, err);
}

static int stage_as_told(struct job *job, struct buf *reply, struct error *err)
{
    char *store = step_listen(job->staging.cancel);
    if (!store)
        return error_set(err, ERR_CANCELLED, "stopped");
    int rc = *store ? job_add_store(job, store, 0, false, err) : 0;
    free(store);
    if (!rc)
        rc = job_stage(job, job->args->cli.command.count ? LEASE_DISTANT_RUN : LEASE_EXTRACT, err);
    for (size_t i = 0; !rc && i < job->count; i++)
        put_outcome(reply, &job->datasets[i]);
    return rc;
}

static int keep_if_told(const struct job *job, struct error *err)
{
    char *order = step_listen(job->staging.cancel);
    int rc = order ? 0 : job_release(job, false, &(bool){false}, err);
    if (!order && !rc)
        rc = error_set(err, ERR_CANCELLED, "stopped");
    free(order);
    return rc;
}

static int answer(int rc, struct buf *reply, const struct error *err)
{
    step_answer(rc, reply, err);
    buf_clear(reply);
    return rc;
}

static void serve_stage(struct job *job, const char *folder, struct buf *reply, struct error *err)
{
    /* Not our own: on a node that lacks the folder, srun starts us in /tmp. */
    free(job->staging.folder);
    job->staging.folder = strdup(folder);
    job->staging.in_step = true;
    int rc = job->staging.folder ? step_watch(job->staging.cancel, err)
                                 : error_set(err, ERR_NOMEM, "cannot start");
    rc = answer(rc ? rc : make_offers(job, reply, err), reply, err);
    if (!rc)
        rc = answer(stage_as_told(job, reply, err), reply, err);
    if (!rc)
        (void)answer(keep_if_told(job, err), reply, err);
}

int fanout_release(const struct job *job, bool *stuck, struct error *err)
{
    struct step *step;
    int rc = start(job, ROLE_RELEASE, &step, err);
    if (!rc)
        rc = step_gather(step, NULL, err);
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = step_reply(step, node);
        *stuck |= cursor_u8(&reply);
    }
    return step_finish(step, rc, err);
}

static int release_and_tell(const struct job *job, const char *store, struct buf *reply,
                            struct error *err)
{
    bool stuck = false;
    int rc = store_release(store, &job->staging, job->token, job->args->keep, &stuck, err);
    buf_put_u8(reply, stuck);
    return rc;
}

int fanout_clean(const struct job *job, struct cleaning *total, struct error *err)
{
    struct step *step;
    int rc = start(job, ROLE_CLEAN, &step, err);
    if (!rc)
        rc = step_gather(step, job->staging.cancel, err);
    for (size_t node = 0; !rc && node < job->nodes; node++) {
        struct cursor reply = step_reply(step, node);
        total->removed += cursor_varint(&reply);
        total->bytes += cursor_varint(&reply);
        total->kept += cursor_varint(&reply);
        if (reply.failed)
            rc = garbled(err);
    }
    return step_finish(step, rc, err);
}

static int clean_and_count(const struct job *job, struct buf *reply, struct error *err)
{
    struct cleaning total = {0};
    int rc = job_clean(job, &total, err);
    buf_put_varint(reply, total.removed);
    buf_put_varint(reply, total.bytes);
    buf_put_varint(reply, total.kept);
    return rc;
}

bool fanout_is_task(void)
{
    return step_role() != NULL;
}

/* A failure goes to the leader, and the task still ends well: otherwise srun would kill the other
 * tasks before they had cleared up. */
int fanout_serve(struct job *job, struct error *err)
{
    const char *role = step_role();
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
    else if (*role == ROLE_RELEASE)
        (void)answer(release_and_tell(job, path, &reply, err), &reply, err);
    else
        (void)answer(clean_and_count(job, &reply, err), &reply, err);
    buf_free(&reply);
    return 0;
}
