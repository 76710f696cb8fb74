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

/* ssh ends with 255 whatever the cause, so only its wording tells. The first row to fit decides: a
 * jump host that refuses us also looks like a broken link to the host behind it. */
static int explain(struct buf *messages, const char *host, struct error *err)
{
    static const struct sign {
        const char *words;
        enum {
            CHANGED_KEY,
            UNKNOWN_KEY,
            REFUSAL,
            NETWORK
        } cause;
    } signs[] = {
        {"HOST IDENTIFICATION HAS CHANGED", CHANGED_KEY},
        {"Host key verification failed", UNKNOWN_KEY},
        {"Permission denied", REFUSAL},
        {"authentication failures", REFUSAL},
        {"Could not resolve hostname", NETWORK},
        {"connect to host", NETWORK},
        {"timed out", NETWORK},
        {"_exchange_identification", NETWORK},
        {"", REFUSAL},
    };
    struct buf lines = {0};
    for (char *rest = buf_text(messages), *line; (line = next_message(&rest));)
        buf_printf(&lines, "%s\n", line);
    const char *said = buf_text(&lines) ? buf_text(&lines) : "";
    const struct sign *sign = signs;
    while (!strstr(said, sign->words))
        sign++;
    error_record(err, sign->cause == NETWORK ? ERR_REMOTE : ERR_REFUSED, 0,
                 "cannot log in to %s: %s", host,
                 stream_last_lines(said, "ssh gave no reason").text);
    buf_free(&lines);
    if (sign->cause == UNKNOWN_KEY)
        return error_hint(err, "run `ssh %s` once, and compare its host key with the site's", host);
    return sign->cause == CHANGED_KEY ? login_key_changed(host, err) : login_hint(host, err);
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
            rc = explain(&messages, host, err);
        else
            announce(&messages, progress);
    }
    buf_free(&messages);
    io_close(&fds[0]);
    return rc;
}
