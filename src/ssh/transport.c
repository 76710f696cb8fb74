/* Chooses the way to a host, and opens streams by it. */
#include "ssh/transport.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/process.h"
#include "os/socket.h"
#include "ssh/libssh/failed_logins.h"
#include "ssh/libssh/session_thread.h"
#include "ssh/openssh/login.h"
#include "ssh/openssh/watchdog.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* A session that has just ended may hold the server's only slot for a moment longer. */
#define SLOT_WAIT_MS 1000

struct transport {
    struct settings settings;
    char *identity;
    enum transport_kind asked;
    struct progress *progress;
    struct stream_set streams;
    atomic_bool narrow; /* a further connection has failed, so no more are tried */

    /* Held while a first stream is opened, which is the only time that the rest changes. */
    pthread_mutex_t login_lock;
    enum transport_kind way; /* TRANSPORT_AUTO until it is chosen */
    bool expects_command;
    struct keyring keyring;
    struct socket_address address; /* of the first connection: a name may stand for many nodes */
    struct master master;
    struct watchdog watchdog;
};

int transport_new(const struct transport_options *options, struct transport **out,
                  struct error *err)
{
    struct transport *transport = malloc(sizeof *transport);
    if (!transport)
        return error_set(err, ERR_NOMEM, "cannot connect to %s", options->host);
    struct settings *settings = &transport->settings;
    *transport = (struct transport){
        .asked = options->kind,
        .progress = options->progress,
        .login_lock = PTHREAD_MUTEX_INITIALIZER,
        .master = {settings, options->progress, options->persist_s},
        .watchdog = {&transport->master, &transport->streams},
    };
    int rc = settings_load(options->host, options->ssh_config, settings, err);
    stream_set_init(&transport->streams, settings->host);
    if (!rc) {
        transport->identity =
            text_format("%s@%s:%s", settings_get(settings, "user"),
                        settings_get(settings, "hostname"), settings_get(settings, "port"));
        if (!transport->identity)
            rc = error_set(err, ERR_NOMEM, "cannot connect to %s", options->host);
    }
    if (rc)
        transport_free(transport);
    else
        *out = transport;
    return rc;
}

void transport_free(struct transport *transport)
{
    if (!transport)
        return;
    ticker_stop(&transport->watchdog.ticker);
    master_release(&transport->master);
    stream_set_destroy(&transport->streams);
    keyring_free(&transport->keyring);
    settings_free(&transport->settings);
    pthread_mutex_destroy(&transport->login_lock);
    free(transport->identity);
    free(transport);
}

const char *transport_identity(const struct transport *transport)
{
    return transport->identity;
}

const char *transport_host(const struct transport *transport)
{
    return transport->settings.host;
}

const char *transport_user(const struct transport *transport)
{
    return settings_get(&transport->settings, "user");
}

struct progress *transport_progress(const struct transport *transport)
{
    return transport->progress;
}

void transport_expect_command(struct transport *transport)
{
    transport->expects_command = true;
}

static uint64_t login_key(const struct transport *transport)
{
    return transport->settings.digest + transport->keyring.digest;
}

/* Why libssh is not to be tried, or NULL. */
static const char *find_obstacle(struct transport *transport)
{
    bool insisting = transport->asked == TRANSPORT_LIBSSH;
    const char *setting = settings_beyond_libssh(&transport->settings);
    if (transport->asked == TRANSPORT_OPENSSH)
        return "--transport openssh";
    if (setting)
        return setting;
    if (!insisting && settings_on(&transport->settings, "controlpath"))
        return "ControlPath";
    if (!insisting && transport->expects_command)
        return "a command is to run";
    keyring_free(&transport->keyring);
    keyring_load(&transport->settings, &transport->keyring);
    if (transport->keyring.obstacle)
        return transport->keyring.obstacle;
    return !insisting && failed_logins_has(login_key(transport)) ? "it needed that before" : NULL;
}

static int leave_libssh(struct transport *transport, const char *reason, struct error *err)
{
    const char *host = transport_host(transport);
    if (transport->asked == TRANSPORT_LIBSSH) {
        error_record(err, ERR_REFUSED, 0, "cannot log in to %s through libssh: %s", host, reason);
        return error_hint(err, "leave out --transport libssh, so that the system ssh can log in");
    }
    progress_notice(transport->progress, NOTICE_DETAIL, "reaching %s through the system ssh: %s",
                    host, reason);
    transport->way = TRANSPORT_OPENSSH;
    return 0;
}

static int choose_way(struct transport *transport, struct error *err)
{
    const char *obstacle = find_obstacle(transport);
    if (obstacle)
        return leave_libssh(transport, obstacle, err);
    transport->way = TRANSPORT_LIBSSH;
    return 0;
}

static int ensure_master(struct transport *transport, struct error *err)
{
    ticker_stop(&transport->watchdog.ticker);
    if (atomic_exchange(&transport->streams.silent, false))
        transport->master.shun_foreign = true;
    int rc = master_ensure(&transport->master, err);
    if (!rc && transport->master.foreign)
        rc = watchdog_start(&transport->watchdog, err);
    return rc;
}

/* After libssh failed with `err`, the system ssh gets its say, unless the host is simply away. */
static int fall_back(struct transport *transport, struct error *err)
{
    const char *host = transport_host(transport);
    struct error failure = *err;
    if (failure.code == ERR_CONFLICT && transport->asked == TRANSPORT_LIBSSH)
        return login_key_changed(host, err);
    if (failure.code != ERR_CONFLICT && failure.code != ERR_UNSUPPORTED &&
        failure.code != ERR_DAMAGED) {
        error_prefix(err, "cannot %s %s", failure.code == ERR_REMOTE ? "reach" : "use", host);
        return failure.code == ERR_REMOTE ? login_hint(host, err) : failure.code;
    }
    int rc = leave_libssh(transport, failure.message, err);
    if (!rc)
        rc = ensure_master(transport, err);
    if (!rc && failure.code == ERR_UNSUPPORTED)
        failed_logins_set(login_key(transport), true);
    return rc;
}

/* Logs in for a first stream: either `direct` is open afterwards, or the master is alive. */
static int log_in(struct transport *transport, const struct launch *launch, struct direct *direct,
                  struct error *err)
{
    int rc = transport->way == TRANSPORT_AUTO && !launch->attached ? choose_way(transport, err) : 0;
    if (rc)
        return rc;
    if (launch->attached || transport->way == TRANSPORT_OPENSSH)
        return ensure_master(transport, err);
    transport->address = (struct socket_address){0};
    transport->narrow = false;
    if (direct_open(&transport->settings, &transport->keyring, &transport->address, launch->command,
                    direct, err))
        return fall_back(transport, err);
    progress_notice(transport->progress, NOTICE_DETAIL, "reaching %s through libssh",
                    transport_host(transport));
    if (transport->asked == TRANSPORT_LIBSSH)
        failed_logins_set(login_key(transport), false);
    return 0;
}

/* Our stderr belongs to an attached command, so ssh's own messages take a file instead. */
static int open_log(const struct transport *transport, struct stream *stream, char **path,
                    struct error *err)
{
    *path = text_format("%s/log.XXXXXX", transport->master.dir);
    int fd = *path ? mkstemp(*path) : -1;
    if (fd < 0)
        return error_sys(err, errno, "cannot make a file in %s", transport->master.dir);
    io_close(&stream->state->error_fd);
    stream->state->error_fd = fd;
    return 0;
}

static int await_output(const struct transport *transport, const struct launch *launch,
                        struct stream *stream, struct error *err)
{
    /* If this fails, the stream has ended, which the wait finds out. */
    (void)io_write(stream->write_fd, launch->input, launch->input_bytes);
    if (!socket_wait_readable(stream->read_fd,
                              launch->attached ? -1 : TRANSPORT_START_TIMEOUT_MS)) {
        error_record(err, ERR_REMOTE, 0, "%s lets us in, but then stays silent",
                     transport_host(transport));
        return error_hint(err, "look for something in your shell's start-up files there that "
                               "waits for input");
    }
    char first;
    if (!stream->state->pid || recv(stream->read_fd, &first, 1, MSG_PEEK) > 0)
        return 0;
    return master_check_session(&transport->master, stream_errors(stream, true), err);
}

static int start_over_master(const struct transport *transport, const struct launch *launch,
                             struct stream *stream, int stdio[3], struct error *err)
{
    char *log = NULL;
    int rc = launch->attached ? open_log(transport, stream, &log, err) : 0;
    struct master_session session = {
        .command = launch->command ? launch->command : "sftp",
        .is_subsystem = !launch->command,
        .stdio = {log ? PROCESS_INHERIT : stdio[0], stdio[1], log ? PROCESS_INHERIT : stdio[2]},
        .log = log,
        .terminal = launch->terminal,
    };
    pid_t pid;
    if (!rc)
        rc = master_start_session(&transport->master, &session, &pid, err);
    for (int i = 0; i < 3; i++)
        io_close(&stdio[i]);
    if (!rc) {
        stream_adopt(stream, pid);
        rc = await_output(transport, launch, stream, err);
    }
    if (log)
        unlink(log);
    free(log);
    return rc;
}

/* Uses `direct` if it is open, and else the master. It takes over that and `stdio`. */
static int start(const struct transport *transport, const struct launch *launch,
                 struct direct *direct, struct stream *stream, int stdio[3], struct error *err)
{
    if (!direct->session)
        return start_over_master(transport, launch, stream, stdio, err);
    int rc = session_thread_start(direct, stream->state, stdio,
                                  settings_keepalive(&transport->settings), err);
    return rc ? rc : await_output(transport, launch, stream, err);
}

static void abandon(struct stream *stream)
{
    stream_abort(stream);
    stream_close(stream);
}

/* One that was left from before the laptop slept learns only now that its link is gone. */
static bool found_dead_master(const struct transport *transport)
{
    const struct master *master = &transport->master;
    return !master->fresh && !master_is_alive(master);
}

static int launch_first(struct transport *transport, const struct launch *launch,
                        struct stream *out, struct error *err)
{
    struct direct direct = {0};
    int rc = log_in(transport, launch, &direct, err);
    if (rc)
        return rc;
    for (long pause_ms = 20;; pause_ms *= 2) {
        int stdio[3];
        rc = stream_new(&transport->streams, out, stdio, err);
        if (rc) {
            direct_close(&direct);
            return rc;
        }
        bool over_master = !direct.session;
        rc = start(transport, launch, &direct, out, stdio, err);
        if (rc)
            abandon(out);
        bool stale = rc == ERR_REMOTE && over_master && found_dead_master(transport);
        if ((rc != ERR_REFUSED && !stale) || pause_ms > SLOT_WAIT_MS)
            return rc;
        if (stale && ensure_master(transport, err))
            return err->code;
        platform_sleep_ms(pause_ms);
    }
}

static int connect_again(struct transport *transport, const struct launch *launch,
                         struct direct *direct, struct error *err)
{
    struct socket_address address = transport->address;
    if (transport->narrow)
        error_record(err, ERR_REFUSED, 0, "the last one failed");
    else if (!direct_open(&transport->settings, &transport->keyring, &address, launch->command,
                          direct, err))
        return 0;
    transport->narrow = true;
    err->code = ERR_REFUSED;
    return error_prefix(err, "cannot open another connection to %s", transport_host(transport));
}

static int launch_another(struct transport *transport, const struct launch *launch,
                          struct stream *out, int stdio[3], struct error *err)
{
    struct direct direct = {0};
    int rc =
        transport->way == TRANSPORT_LIBSSH ? connect_again(transport, launch, &direct, err) : 0;
    for (int i = 0; rc && i < 3; i++)
        io_close(&stdio[i]);
    if (!rc)
        rc = start(transport, launch, &direct, out, stdio, err);
    if (rc)
        abandon(out);
    return rc;
}

int transport_launch(struct transport *transport, const struct launch *launch, struct stream *out,
                     struct error *err)
{
    *out = (struct stream){-1, -1, NULL};
    int stdio[3];
    pthread_mutex_lock(&transport->login_lock);
    bool first = stream_set_is_idle(&transport->streams);
    int rc = first ? launch_first(transport, launch, out, err)
                   : stream_new(&transport->streams, out, stdio, err);
    pthread_mutex_unlock(&transport->login_lock);
    return first || rc ? rc : launch_another(transport, launch, out, stdio, err);
}

bool transport_lost_link(struct transport *transport, const struct stream *stream)
{
    if (stream->state->has_thread)
        return stream->state->lost_link;
    return transport->streams.silent || !master_is_alive(&transport->master);
}

int transport_open_sftp(struct transport *transport, const void *greeting, size_t greeting_bytes,
                        struct stream *out, struct error *err)
{
    struct launch launch = {.input = greeting, .input_bytes = greeting_bytes};
    return transport_launch(transport, &launch, out, err);
}
