#include "ssh/openssh/watchdog.h"

#include "os/process.h"

#include <signal.h>
#include <sys/wait.h>

#define TICKS_PER_S 4

/* A master passes on no keepalive for its clients, so we ask for a subsystem that does not exist:
 * the refusal is an answer, and starts nothing there. Ticks are counted rather than seconds, so
 * that being suspended does not use up the time. */
static bool server_answers(struct watchdog *watchdog, unsigned patience_s)
{
    struct master_session probe = {
        "hpcsync-keepalive", true, {PROCESS_NULL, PROCESS_NULL, PROCESS_NULL}};
    struct error ignored;
    pid_t pid;
    if (master_start_session(watchdog->master, &probe, &pid, &ignored))
        return true;
    unsigned ticks = 0;
    for (; ticks < patience_s * TICKS_PER_S && ticker_sleep(&watchdog->ticker, 1000 / TICKS_PER_S);
         ticks++) {
        if (waitpid(pid, NULL, WNOHANG))
            return true;
    }
    kill(pid, SIGKILL);
    process_wait(pid);
    return ticks < patience_s * TICKS_PER_S;
}

static void check_link(void *context)
{
    struct watchdog *watchdog = context;
    struct keepalive keepalive = settings_keepalive(watchdog->master->settings);
    if (!stream_set_is_idle(watchdog->streams) &&
        !server_answers(watchdog, keepalive.interval_s * keepalive.count))
        stream_set_abort(watchdog->streams);
}

int watchdog_start(struct watchdog *watchdog, struct error *err)
{
    long pause_ms = settings_keepalive(watchdog->master->settings).interval_s * 1500L;
    return ticker_start(&watchdog->ticker, check_link, watchdog, pause_ms, err);
}
