#include "ssh/openssh/login.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/process.h"
#include "os/socket.h"
#include "ssh/link/stream.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAUSE_MS = 100,
    MESSAGES_MAX_BYTES = 256 << 10,
};

/* What `ssh -v` adds. */
static bool is_chatter(const char *line)
{
    static const char *const starts[] = {"debug", "OpenSSH_", "Authenticated ",
                                         "Transferred: ", "Bytes per second: "};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (text_starts_with(line, starts[i]))
            return true;
    }
    return false;
}

/* Cuts the next line that is meant for the user off `*rest`. Returns NULL at the end. */
static char *next_message(char **rest)
{
    for (char *line; *rest && (line = text_next_line(rest));) {
        line[strcspn(line, "\r")] = '\0';
        if (*line && !is_chatter(line))
            return line;
    }
    return NULL;
}

static void announce(struct buf *messages, struct progress *progress)
{
    for (char *rest = buf_text(messages), *line; (line = next_message(&rest));)
        progress_notice(progress, NOTICE_INFO, "%s", line);
    buf_clear(messages);
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

/* Messages are shown whenever ssh pauses, as it does at a prompt. Its last words stay in
 * `messages`, because they may be the reason for a failure. A proxy may hold the pipe open. */
static void listen_to(pid_t pid, int fd, struct buf *messages, struct progress *progress)
{
    for (bool ended = false;;) {
        if (socket_wait_readable(fd, ended ? 0 : PAUSE_MS)) {
            char text[4096];
            ssize_t got = read(fd, text, sizeof text);
            if (got <= 0)
                return;
            if (messages->len < MESSAGES_MAX_BYTES)
                buf_put(messages, text, got);
        } else if (ended) {
            return;
        } else if (!(ended = has_ended(pid))) {
            announce(messages, progress);
        }
    }
}

/* A jump host that refuses us looks like a broken link to the host behind it. */
static bool blames_network(const char *said)
{
    static const struct {
        const char *words;
        bool network;
    } signs[] = {
        {"Permission denied", false},
        {"authentication failures", false},
        {"Host key verification failed", false},
        {"Could not resolve hostname", true},
        {"connect to host", true},
        {"timed out", true},
        {"_exchange_identification", true},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strstr(said, signs[i].words))
            return signs[i].network;
    }
    return false;
}

int login_hint(const char *host, struct error *err)
{
    return error_hint(err, "%s; hpcsync can log in once `ssh %s` can",
                      err->code == ERR_REMOTE ? "check the host's name and your network or VPN"
                                              : "check your user name, key or code",
                      host);
}

int login_key_changed(const char *host, struct error *err)
{
    error_record(err, ERR_REFUSED, 0, "will not log in to %s: its host key has changed", host);
    return error_hint(err,
                      "somebody may be posing as that host; if the site has announced a new key, "
                      "`ssh %s` shows how to forget the old one",
                      host);
}

static int explain(const char *said, const char *host, struct error *err)
{
    if (strstr(said, "HOST IDENTIFICATION HAS CHANGED"))
        return login_key_changed(host, err);
    struct buf cause = {0};
    stream_put_last_lines(&cause, said, "ssh gave no reason");
    error_record(err, blames_network(said) ? ERR_REMOTE : ERR_REFUSED, 0, "cannot log in to %s: %s",
                 host, buf_text(&cause) ? buf_text(&cause) : "ssh failed");
    buf_free(&cause);
    if (strstr(said, "Host key verification failed"))
        return error_hint(err, "run `ssh %s` once, and compare its host key with the site's", host);
    return login_hint(host, err);
}

static int explain_messages(struct buf *messages, const char *host, struct error *err)
{
    struct buf said = {0};
    for (char *rest = buf_text(messages), *line; (line = next_message(&rest));)
        buf_printf(&said, "%s\n", line);
    int rc = explain(buf_text(&said) ? buf_text(&said) : "", host, err);
    buf_free(&said);
    return rc;
}

int login_run(const char *const *argv, const char *host, struct progress *progress,
              struct error *err)
{
    int fds[2];
    if (platform_pipe(fds))
        return error_sys(err, errno, "cannot start ssh");
    pid_t pid;
    struct process_spec spec = {argv, NULL, {PROCESS_NULL, PROCESS_NULL, fds[1]}};
    int rc = process_start(&spec, &pid, err);
    io_close(&fds[1]);

    struct buf messages = {0};
    if (!rc) {
        listen_to(pid, fds[0], &messages, progress);
        if (process_wait(pid))
            rc = explain_messages(&messages, host, err);
        else
            announce(&messages, progress);
    }
    buf_free(&messages);
    io_close(&fds[0]);
    return rc;
}
