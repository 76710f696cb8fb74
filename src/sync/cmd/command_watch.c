/* hpcsync watch: a push for every save. */
#include "cli/report.h"
#include "os/platform.h"
#include "sync/project/session_sync.h"
#include "sync/watch/changes.h"

#include <signal.h>
#include <stdlib.h>

enum {
    WAKE_MS = 200,
    RETRY_FIRST_MS = 500,
    RETRY_MAX_MS = 15000,
    PATHS_MAX = 2000, /* with more changes than this, a whole push is as quick */
};

struct watch {
    struct session *session;
    struct report *report;
    struct changes *changes;
    struct change_set pending;
    bool behind;       /* the last push left something out, so the next looks at everything */
    bool disconnected; /* it failed as a whole */
    unsigned failures; /* attempts in a row that the link has spoiled */
    uint64_t next_try_ms;
};

static volatile sig_atomic_t stopping;

static void request_stop(int signal_number)
{
    (void)signal_number;
    stopping = 1;
}

/* Between pushes a signal ends the watch in good order. During one it kills us, as it would any
 * push. A signal that we were told to ignore stays ignored. */
static void on_stop_signals(void (*handler)(int))
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction now, wanted = {.sa_handler = handler, .sa_flags = SA_RESTART};
        if (!sigaction(signals[i], NULL, &now) && now.sa_handler != SIG_IGN)
            sigaction(signals[i], &wanted, NULL);
    }
}

static int select_files(void *session, struct selection **out, struct error *err)
{
    return session_selection(session, out, err);
}

static int push_pending(struct watch *watch, struct error *err)
{
    const struct strmap *paths = &watch->pending.paths;
    struct sync_request request = {.mode = SYNC_PUSH, .watching = true};
    if (!watch->behind && !watch->pending.everything && paths->count <= PATHS_MAX)
        request.changed.items = calloc(paths->count + 1, sizeof *request.changed.items);
    size_t position = 0;
    for (struct strmap_item *item; request.changed.items && (item = strmap_next(paths, &position));)
        request.changed.items[request.changed.count++] = item->key;

    struct sync_totals totals;
    int rc = session_sync(watch->session, &request, &totals, err);
    free(request.changed.items);
    watch->behind = rc || totals.failures || totals.jobs_wait;
    watch->disconnected = rc != 0;
    return rc;
}

/* A link that died while the laptop slept is made anew at once. After that, the pauses grow. */
static void wait_for_link(struct watch *watch, struct error *err)
{
    if (watch->failures <= 1)
        report_say(watch->report, NOTICE_WARNING, "%s; %s", err->message,
                   watch->failures ? "waiting for it to come back" : "connecting again");
    uint64_t pause_ms =
        watch->failures ? (uint64_t)RETRY_FIRST_MS << MIN_OF(watch->failures - 1, 8) : 0;
    watch->next_try_ms = platform_now_ms() + MIN_OF(pause_ms, RETRY_MAX_MS);
    watch->failures++;
}

/* Only a refused login is an error, because trying that again could lock the account. */
static int catch_up(struct watch *watch, struct error *err)
{
    int rc = watch->disconnected ? session_connect(watch->session, err) : 0;
    if (rc == ERR_REFUSED)
        return rc;
    if (!rc)
        rc = push_pending(watch, err);
    if (rc == ERR_REMOTE) {
        wait_for_link(watch, err);
        return 0;
    }
    if (rc)
        report_error(watch->report, err);
    change_set_free(&watch->pending);
    watch->failures = 0;
    return 0;
}

static int keep_watching(struct watch *watch, struct error *err)
{
    int rc = 0;
    while (!rc && !stopping) {
        rc = changes_wait(watch->changes, WAKE_MS, &watch->pending, err);
        if (rc || stopping || change_set_is_empty(&watch->pending) ||
            platform_now_ms() < watch->next_try_ms)
            continue;
        on_stop_signals(SIG_DFL);
        rc = catch_up(watch, err);
        on_stop_signals(request_stop);
    }
    return rc;
}

int command_watch(struct cli_args *cli)
{
    const struct sync_args *args = (const struct sync_args *)cli;
    struct watch watch = {.report = cli->report};
    struct error err;
    int rc = session_open_only(args, &watch.session, &err);
    if (rc)
        return report_error(cli->report, &err);

    /* Before the first push, so that no save falls between the two. */
    struct changes_options options = {
        .root = session_root(watch.session),
        .select = select_files,
        .context = watch.session,
        .progress = report_progress(cli->report),
    };
    struct sync_totals totals;
    rc = changes_new(&options, &watch.changes, &err);
    if (!rc)
        rc = session_sync(watch.session, &(struct sync_request){.mode = SYNC_PUSH}, &totals, &err);
    if (!rc) {
        watch.behind = totals.failures || totals.jobs_wait;
        on_stop_signals(request_stop);
        report_say(cli->report, NOTICE_INFO, "watching %s; Ctrl-C stops", options.root);
        rc = keep_watching(&watch, &err);
    }
    change_set_free(&watch.pending);
    changes_free(watch.changes);
    session_close(watch.session);
    return rc ? report_error(cli->report, &err) : EXIT_DONE;
}
