#include "rig.h"

#include "base/text.h"
#include "os/io.h"
#include "os/process.h"
#include "socket_transport.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static enum route route;
static pthread_mutex_t hook_lock = PTHREAD_MUTEX_INITIALIZER;

int __wrap_fsync(int fd);

/* No test cuts the power, and on ext4 each record would wait for all the data before it. */
int __wrap_fsync(int fd)
{
    (void)fd;
    return 0;
}

static int enter(void **state, enum route chosen)
{
    route = chosen;
    signal(SIGPIPE, SIG_IGN);
    int rc = scratch_enter(state);
    char *cwd = realpath(".", NULL);
    rc |= !cwd || setenv("XDG_STATE_HOME", cwd, 1) || mkdir("near", 0777) || mkdir("far", 0777);
    free(cwd);
    return rc;
}

int rig_enter_local(void **state)
{
    return enter(state, ROUTE_LOCAL);
}

int rig_enter_agent(void **state)
{
    return enter(state, ROUTE_AGENT);
}

int rig_enter_sftp(void **state)
{
    return enter(state, ROUTE_SFTP);
}

enum route rig_route(void)
{
    return route;
}

/* ---- An endpoint that lets a test in between the engine and the real one ---- */

struct tap {
    struct endpoint base, *real;
    struct rig *rig;
    enum side side;
};

static int tap_open(struct endpoint *self, const struct endpoint_root *root, struct error *err)
{
    struct tap *tap = (struct tap *)self;
    int rc = tap->real->methods->open(tap->real, root, err);
    const struct endpoint_methods *methods = self->methods;
    *self = *tap->real;
    self->methods = methods;
    if (tap->side == SIDE_FAR && tap->rig->claimed_root)
        self->root = (char *)tap->rig->claimed_root;
    return rc;
}

static int tap_scan(struct endpoint *self, struct selection *selection,
                    const struct listing_digest *known, struct listing *out, struct error *err)
{
    struct tap *tap = (struct tap *)self;
    bool edits = tap->side == SIDE_FAR && tap->rig->listed;
    int rc = tap->real->methods->scan(tap->real, selection, edits ? NULL : known, out, err);
    if (tap->side == SIDE_NEAR && tap->rig->scanned_near)
        tap->rig->scanned_near(tap->rig);
    if (!rc && edits) {
        memset(out->omitted, 0, sizeof out->omitted);
        tap->rig->listed(tap->rig, out);
    }
    return rc;
}

static int tap_execute(struct endpoint *self, struct batch *batch, struct error *err)
{
    struct tap *tap = (struct tap *)self;
    struct rig *rig = tap->rig;
    pthread_mutex_lock(&hook_lock);
    rig->far_calls += tap->side == SIDE_FAR;
    if (rig->before)
        rig->before(rig, tap->side, batch);
    pthread_mutex_unlock(&hook_lock);
    int rc = tap->real->methods->execute(tap->real, batch, err);
    pthread_mutex_lock(&hook_lock);
    if (!rc && rig->after)
        rig->after(rig, tap->side, batch);
    pthread_mutex_unlock(&hook_lock);
    return rc;
}

static void tap_widen(struct endpoint *self, int streams, uint64_t bytes)
{
    struct endpoint *real = ((struct tap *)self)->real;
    if (real->methods->widen)
        real->methods->widen(real, streams, bytes);
}

static int connect_tap(void *tap, const struct endpoint_root *root, struct endpoint **far,
                       struct error *err)
{
    *far = tap;
    return tap_open(tap, root, err);
}

/* ---- Syncs ---- */

static void tally(struct rig *rig, const struct sync_outcome *outcome)
{
    for (size_t i = 0; i < outcome->table.count; i++) {
        const struct row *row = &outcome->table.rows[i];
        if (row->in_scope && row->action != ACTION_HASH) {
            rig->actions[row->action]++;
            rig->reasons[row->reason]++;
        }
    }
    for (const struct failure *failure = outcome->failures; failure; failure = failure->next) {
        size_t len = strlen(rig->failures);
        snprintf(rig->failures + len, sizeof rig->failures - len, "%s\n", failure->message);
    }
}

static void new_endpoints(struct tap taps[2], struct transport *transport, struct meter *meter)
{
    struct error err;
    assert_ok(local_endpoint_new(2, NULL, &taps[SIDE_NEAR].real, &err));
    if (route == ROUTE_LOCAL)
        assert_ok(local_endpoint_new(2, meter, &taps[SIDE_FAR].real, &err));
    else if (route == ROUTE_AGENT)
        assert_ok(agent_endpoint_new(transport, 2, meter, &taps[SIDE_FAR].real, &err));
    else
        assert_ok(sftp_endpoint_new(transport, meter, &taps[SIDE_FAR].real, &err));
}

int rig_sync(struct rig *rig, enum side to)
{
    static const struct endpoint_methods methods = {tap_open, tap_scan, tap_execute, tap_widen};
    memset(&rig->err, 0, sizeof *rig - offsetof(struct rig, err));
    struct transport transport = {rig->agent_command};
    struct meter meter = {0};
    struct tap taps[2] = {{{&methods}, NULL, rig, SIDE_NEAR}, {{&methods}, NULL, rig, SIDE_FAR}};
    new_endpoints(taps, &transport, &meter);

    char *near = realpath("near", NULL), *far = realpath("far", NULL);
    struct sync_job job = {
        .near = &taps[SIDE_NEAR].base,
        .near_dir = near,
        .connect = connect_tap,
        .context = &taps[SIDE_FAR],
        .far_dir = far,
        .far_account = "",
        .far_name = "sunbird",
        .named = {&rig->named, rig->named != NULL},
        .to = to,
        .is_project = true,
        .force = rig->force,
        .delete_all = rig->delete_all,
        .max_delete = INT64_MAX,
        .streams = 3,
    };
    struct error err;
    assert_ok(selection_new(near, SELECTION_PROJECT, NULL, &job.selection, &err));
    if (rig->named)
        assert_ok(selection_name(job.selection, rig->named, &err));

    struct sync_outcome outcome = {0};
    int rc = engine_run(&job, &outcome, &rig->err);
    tally(rig, &outcome);
    for (size_t side = 0; side < 2; side++)
        taps[side].real->methods->free(taps[side].real);
    rig->streams = transport.streams;
    rig->sent_bytes = meter.sent_bytes;
    rig->received_bytes = meter.received_bytes;
    sync_outcome_free(&outcome);
    selection_free(job.selection);
    free(near);
    free(far);
    return rc;
}

static void sync_cleanly(struct rig *rig, enum side to)
{
    if (rig_sync(rig, to))
        fail_msg("%s", rig->err.message);
    assert_string_equal(rig->failures, "");
    assert_int_equal(rig->actions[ACTION_CONFLICT], 0);
}

void rig_push(struct rig *rig)
{
    sync_cleanly(rig, SIDE_FAR);
}

void rig_pull(struct rig *rig)
{
    sync_cleanly(rig, SIDE_NEAR);
}

static void count_down_to_death(struct rig *rig, enum side side, struct batch *batch)
{
    (void)side;
    (void)batch;
    if (--rig->counter == 0)
        raise(SIGKILL);
}

bool rig_sync_killed(struct rig *rig, enum side to, int nth)
{
    int alive[2]; /* every descendant inherits the writing end */
    assert_int_equal(pipe(alive), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        rig->counter = nth;
        rig->before = rig->after = count_down_to_death;
        _exit(rig_sync(rig, to));
    }
    close(alive[1]);
    int status = process_wait(child);
    char none;
    assert_int_equal(io_read(alive[0], &none, 1), 0);
    close(alive[0]);
    assert_true(status == 0 || status == 128 + SIGKILL);
    return status != 0;
}

struct op *rig_find_op(struct batch *batch, enum op_kind kind)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->ops[i].kind == kind)
            return &batch->ops[i];
    return NULL;
}

void backdate(const char *path)
{
    static _Atomic long calls; /* no two versions of a file get one time */
    struct timespec then = {time(NULL) - 3600 + 3 * calls++ % 3000, 123456789};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

void write_noise(const char *path, uint64_t seed, size_t bytes)
{
    void *data = malloc(bytes + 1);
    assert_non_null(data);
    random_fill(&seed, data, bytes);
    write_bytes(path, data, bytes);
    free(data);
    backdate(path);
}

void assert_trees_equal(void)
{
    shell(NULL, "diff -r -x .hpctrash near far >&2");
}

void assert_no_litter(void)
{
    shell(NULL, "! find near far -name '" TREE_TEMP_PREFIX "*' | grep . >&2");
}
