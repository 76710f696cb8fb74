#include "stage/out/out_claim.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/node/slurm.h"
#include "os/platform.h"
#include "os/ticker.h"
#include "stage/publish/name_list.h"
#include "stage/publish/publish.h"
#include "stage/scratch/lease.h"
#include "tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCK_NAME "lock"
#define HOLDER_NAME "holder" /* a byte for `ending`, the run as a varint, and a lease */
#define HOLDER_MAX_BYTES 65536
#define HIDEOUT_PREFIX "new."
#define GRACE_MS 2000 /* for a holder to write its note, or to be about to end */
#define PAUSE_MS 100
#define CONTROLLER_PAUSE_MS 2000
#define TICK_MS 1000
#define RETAKE_TICKS 10

struct out_claim {
    struct own_path folder, holder_path, lock_path;
    uint64_t (*signal_ms)(int *signal);
    struct ticker ticker;
    /* The ticker's while it runs. */
    struct lock *lock; /* NULL while another task of the job has it */
    bool ending;
    unsigned ticks;
};

/* A job that is requeued keeps its number. */
static uint64_t run_of_job(void)
{
    return platform_env_number("SLURM_RESTART_COUNT", 0);
}

static struct own_path claim_name(const struct out_place *place)
{
    const char *name = place->is_pack ? path_base(place->path.text) : "";
    return own_path(TREE_TEMP_PREFIX "%016" PRIx64 ".out", hash64(name, strlen(name)));
}

struct own_path out_claim_folder(const struct out_place *place)
{
    struct own_path dir = place->is_pack ? own_path_parent(place->path.text) : place->path;
    return own_path_in(dir.text, claim_name(place).text);
}

static struct own_path hideouts_of_run(void)
{
    return own_path(HIDEOUT_PREFIX "%" PRIu64 "-%" PRIu64 ".", slurm_job_id(), run_of_job());
}

struct own_path out_claim_hideout(const struct out_place *place, const char *key)
{
    /* A pack is gathered on the node, in a folder that is then packed whole. */
    if (place->is_pack)
        return own_path(TREE_TEMP_PREFIX "%016x", 0);
    return own_path("%s/%s%s", claim_name(place).text, hideouts_of_run().text, key);
}

static int write_holder(const struct out_claim *claim, struct error *err)
{
    struct lease lease;
    struct buf note = {0};
    lease_describe(LEASE_RUN, &lease);
    buf_put_u8(&note, claim->ending);
    buf_put_varint(&note, run_of_job());
    lease_encode(&lease, &note);
    int rc = note.failed ? error_set(err, ERR_NOMEM, "cannot write %s", claim->holder_path.text)
                         : io_replace_file(claim->holder_path.text, note.data, note.len, 0666, err);
    buf_free(&note);
    return rc;
}

enum standing {
    HOLDER_UNKNOWN, /* only its heartbeat tells */
    HOLDER_FRIEND,
    HOLDER_DEAD,
    HOLDER_ENDING,
    HOLDER_AT_WORK,
};

static enum standing judge_holder(const struct out_claim *claim, struct lease *holder)
{
    struct buf note = {0};
    struct lease self;
    (void)io_read_file(AT_FDCWD, claim->holder_path.text, HOLDER_MAX_BYTES, &note,
                       &(struct error){0});
    struct cursor in = cursor_over(note.data, note.len);
    enum standing alive = cursor_u8(&in) ? HOLDER_ENDING : HOLDER_AT_WORK;
    uint64_t run = cursor_varint(&in);
    bool unreadable = in.failed || lease_decode(in.at, in.left, holder) || !holder->process_count;
    buf_free(&note);
    if (unreadable) {
        *holder = (struct lease){0};
        return HOLDER_UNKNOWN;
    }
    lease_describe(LEASE_RUN, &self);
    bool here = liveness_same_space(holder->space, self.space);
    bool same_cluster = holder->job && holder->cluster == self.cluster;
    if (here ? !liveness_process_lives(holder->processes[0])
             : liveness_restarted(holder->space, self.space))
        return HOLDER_DEAD;
    if (same_cluster && holder->job == self.job)
        return run == run_of_job() ? HOLDER_FRIEND : here ? alive : HOLDER_DEAD;
    if (here)
        return alive;
    if (!same_cluster)
        return HOLDER_UNKNOWN;
    return slurm_job_lives(holder->job) ? alive : HOLDER_DEAD;
}

/* Removes what lies in the claim's folder and starts so, unless it starts with `spared`. */
static int clear(const struct out_claim *claim, const char *prefix, const char *spared,
                 struct error *err)
{
    struct name_list names;
    const char *folder = claim->folder.text;
    int rc = name_list_read(folder, prefix, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        struct own_path old = own_path(HIDEOUT_PREFIX "%" PRIx64, platform_random());
        if (!(spared && text_starts_with(names.items[i], spared)) &&
            !rename(own_path_in(folder, names.items[i]).text, own_path_in(folder, old.text).text))
            rc = publish_remove(folder, old.text, err);
    }
    name_list_free(&names);
    return rc;
}

/* Half a checkpoint under a hidden name would count against the quota for days. A live writer that
 * loses its temporary file here starts again. */
static void clear_up_after_kill(const struct out_place *place)
{
    struct error ignored;
    struct tree_list list;
    if (place->is_pack ||
        tree_walk(place->path.text, &(struct walk_options){.names_only = true}, &list, &ignored))
        return;
    for (size_t i = 0; i < list.skipped_count; i++)
        if (list.skipped[i].cause == SKIP_TEMPORARY && !list.skipped[i].is_dir)
            (void)publish_remove(place->path.text, list.skipped[i].path, &ignored);
    tree_list_free(&list);
}

static int try_lock(struct out_claim *claim, const struct lock_wait *wait, struct error *err)
{
    /* Whoever leaves takes the folder along. */
    int rc = 0;
    for (int tries = 0; !tries || (rc && err->sys == ENOENT && tries < 3); tries++)
        if (!(rc = io_make_dirs(claim->folder.text, 0777, err)))
            rc = lock_take(claim->lock_path.text, wait, &claim->lock, err);
    return rc;
}

struct patience {
    const atomic_bool *cancel;
    uint64_t until_ms;
    atomic_bool over;
};

static void check_patience(void *context)
{
    struct patience *patience = context;
    patience->over = *patience->cancel || platform_now_ms() > patience->until_ms;
}

static int outwait_silence(struct out_claim *claim, const struct lock_wait *wait, struct error *err)
{
    struct patience patience = {wait->cancel, platform_now_ms() + LOCK_SILENCE_MS * 5 / 4};
    struct ticker ticker = {0};
    int rc = ticker_start(&ticker, check_patience, &patience, PAUSE_MS, err);
    if (!rc)
        rc = try_lock(claim, &(struct lock_wait){&patience.over, wait->progress, wait->what}, err);
    ticker_stop(&ticker);
    return rc == ERR_CANCELLED && !*wait->cancel ? 0 : rc;
}

static int refuse(const struct out_place *place, const struct lease *holder, struct error *err)
{
    struct own_path who =
        holder->job ? own_path("job %" PRIu64, holder->job) : own_path("another hpcstage");
    (void)error_set(err, ERR_CONFLICT, "%s is delivering its results to %s", who.text,
                    place->path.text);
    return error_hint(err, "jobs that run side by side each need a place of their own, as with "
                           "--out runs/$SLURM_JOB_ID; to go on from that job's results, submit "
                           "with --dependency=afterany:JOB");
}

static int await_turn(struct out_claim *claim, const struct out_place *place,
                      const struct lock_wait *wait, bool *killed, struct error *err)
{
    uint64_t start_ms = platform_now_ms();
    bool told = false;
    for (;;) {
        if (try_lock(claim, NULL, err) || claim->lock)
            return claim->lock ? 0 : err->code;
        struct lease holder;
        enum standing standing = judge_holder(claim, &holder);
        bool late = platform_now_ms() - start_ms >= GRACE_MS;
        if (standing == HOLDER_FRIEND)
            return 0;
        if (standing == HOLDER_DEAD && !unlink(claim->holder_path.text)) {
            *killed = true;
            if (clear(claim, LOCK_NAME, NULL, err))
                return err->code;
            continue;
        }
        if (late && standing == HOLDER_UNKNOWN && outwait_silence(claim, wait, err))
            return err->code;
        if (late && standing != HOLDER_ENDING)
            return claim->lock ? 0 : refuse(place, &holder, err);
        if (*wait->cancel)
            return error_set(err, ERR_CANCELLED, "stopped");
        if (late && !told)
            progress_notice(wait->progress, NOTICE_INFO,
                            "waiting for the last results of another job to reach %s", wait->what);
        told = late;
        platform_sleep_ms(holder.job ? CONTROLLER_PAUSE_MS : PAUSE_MS);
    }
}

static void announce_end(struct out_claim *claim)
{
    claim->ending = true;
    if (claim->lock)
        (void)write_holder(claim, &(struct error){0}); /* or whoever comes is refused */
}

static void tend(void *context)
{
    struct out_claim *claim = context;
    struct error ignored;
    if (!claim->lock && ++claim->ticks % RETAKE_TICKS == 0 && !try_lock(claim, NULL, &ignored) &&
        claim->lock)
        (void)write_holder(claim, &ignored);
    if (!claim->ending && claim->signal_ms && claim->signal_ms(&(int){0}))
        announce_end(claim);
}

int out_claim_take(const struct out_place *place, const struct lock_wait *wait,
                   uint64_t (*signal_ms)(int *signal), struct out_claim **out, struct error *err)
{
    struct out_claim *claim = malloc(sizeof *claim);
    if (!claim)
        return error_set(err, ERR_NOMEM, "cannot write to %s", place->path.text);
    struct own_path folder = out_claim_folder(place);
    *claim = (struct out_claim){folder, own_path_in(folder.text, HOLDER_NAME),
                                own_path_in(folder.text, LOCK_NAME), signal_ms};
    bool killed = false;
    int rc = await_turn(claim, place, wait, &killed, err);
    if (!rc && claim->lock) {
        killed |= !access(claim->holder_path.text, F_OK);
        rc = write_holder(claim, err);
    }
    if (rc == ERR_IO)
        (void)error_sys(err, err->sys, "cannot write to %s", place->path.text);
    if (!rc && claim->lock)
        (void)clear(claim, HIDEOUT_PREFIX, slurm_job_id() ? hideouts_of_run().text : NULL,
                    &(struct error){0});
    if (!rc && killed)
        clear_up_after_kill(place);
    if (!rc)
        rc = ticker_start(&claim->ticker, tend, claim, TICK_MS, err);
    if (rc)
        out_claim_release(claim);
    else
        *out = claim;
    return rc;
}

void out_claim_announce_end(struct out_claim *claim)
{
    if (!claim)
        return;
    ticker_stop(&claim->ticker);
    announce_end(claim);
}

void out_claim_release(struct out_claim *claim)
{
    if (!claim)
        return;
    struct error ignored;
    ticker_stop(&claim->ticker);
    if (claim->lock && !lock_confirm(claim->lock, &ignored))
        (void)clear(claim, HOLDER_NAME, NULL, &ignored);
    lock_release(claim->lock);
    (void)rmdir(claim->folder.text); /* which fails while another task works in it */
    free(claim);
}
