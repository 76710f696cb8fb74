#include "ssh/link/stream.h"

#include "os/io.h"
#include "os/platform.h"
#include "os/process.h"
#include "os/socket.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ERRORS_KEPT_BYTES = 4096,
    ERRORS_WAIT_MS = 1000,
    LINES_SHOWN = 3,
};

void stream_set_init(struct stream_set *set, const char *host)
{
    *set = (struct stream_set){.host = host, .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Call it with the lock held. With `all`, an ssh that has not ended yet is left to do so alone. */
static void reap(struct stream_set *set, bool all)
{
    for (struct stream_state **link = &set->ending, *state; (state = *link);) {
        if (!state->pid || waitpid(state->pid, NULL, WNOHANG) || all) {
            *link = state->next;
            free(state);
        } else {
            link = &state->next;
        }
    }
}

void stream_set_destroy(struct stream_set *set)
{
    reap(set, true);
    pthread_mutex_destroy(&set->lock);
}

bool stream_set_is_idle(struct stream_set *set)
{
    pthread_mutex_lock(&set->lock);
    bool idle = !set->open;
    pthread_mutex_unlock(&set->lock);
    return idle;
}

/* Call it with the lock held. */
static void cut_off(const struct stream_state *state)
{
    shutdown(state->read_fd, SHUT_RDWR);
    shutdown(state->write_fd, SHUT_RDWR);
    if (state->pid)
        kill(state->pid, SIGTERM);
}

void stream_set_abort(struct stream_set *set)
{
    pthread_mutex_lock(&set->lock);
    set->silent = true;
    for (const struct stream_state *state = set->open; state; state = state->next)
        cut_off(state);
    pthread_mutex_unlock(&set->lock);
}

void stream_abort(struct stream *stream)
{
    if (!stream->state)
        return;
    pthread_mutex_lock(&stream->state->set->lock);
    cut_off(stream->state);
    pthread_mutex_unlock(&stream->state->set->lock);
}

int stream_new(struct stream_set *set, struct stream *out, int stdio[3], struct error *err)
{
    int pairs[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    struct stream_state *state = malloc(sizeof *state);
    if (!state || socket_pair(pairs[0]) || socket_pair(pairs[1]) || socket_pair(pairs[2])) {
        int rc = error_sys(err, errno, "cannot open a stream to %s", set->host);
        for (int i = 0; i < 6; i++)
            io_close(&pairs[i / 2][i % 2]);
        free(state);
        return rc;
    }
    for (int i = 0; i < 3; i++)
        stdio[i] = pairs[i][1];
    *state = (struct stream_state){
        .set = set, .write_fd = pairs[0][0], .read_fd = pairs[1][0], .error_fd = pairs[2][0]};
    *out = (struct stream){state->read_fd, state->write_fd, state};

    pthread_mutex_lock(&set->lock);
    state->next = set->open;
    set->open = state;
    pthread_mutex_unlock(&set->lock);
    return 0;
}

void stream_adopt(struct stream *stream, pid_t pid)
{
    pthread_mutex_lock(&stream->state->set->lock);
    stream->state->pid = pid;
    pthread_mutex_unlock(&stream->state->set->lock);
}

int stream_wait(struct stream *stream)
{
    /* It is reaped only once nobody can signal its id any more. */
    pid_t pid = stream->state->pid;
    siginfo_t info;
    while (waitid(P_PID, pid, &info, WEXITED | WNOWAIT) && errno == EINTR)
        continue;
    stream_adopt(stream, 0);
    return process_wait(pid);
}

/* Waiting for ssh to end would add a round trip to every run, and killing it could lose input. */
void stream_close(struct stream *stream)
{
    struct stream_state *state = stream->state;
    if (!state)
        return;
    *stream = (struct stream){-1, -1, NULL};
    struct stream_set *set = state->set;
    pthread_mutex_lock(&set->lock);
    struct stream_state **link = &set->open;
    while (*link != state)
        link = &(*link)->next;
    *link = state->next;
    pthread_mutex_unlock(&set->lock);

    io_close(&state->write_fd);
    io_close(&state->read_fd);
    if (state->has_thread)
        pthread_join(state->thread, NULL);
    io_close(&state->error_fd);
    buf_free(&state->errors);

    pthread_mutex_lock(&set->lock);
    state->next = set->ending;
    set->ending = state;
    reap(set, false);
    pthread_mutex_unlock(&set->lock);
}

const char *stream_errors(struct stream *stream, bool to_the_end)
{
    struct buf *errors = &stream->state->errors;
    int fd = stream->state->error_fd;
    uint64_t start_ms = platform_now_ms(), waited_ms = 0;
    char text[ERRORS_KEPT_BYTES];
    ssize_t got;
    while (waited_ms < ERRORS_WAIT_MS &&
           socket_wait_readable(fd, to_the_end ? ERRORS_WAIT_MS - (int)waited_ms : 0) &&
           (got = read(fd, text, sizeof text)) > 0) {
        for (ssize_t i = 0; i < got; i++)
            buf_put_u8(errors, text[i] ? text[i] : ' ');
        if (errors->len > ERRORS_KEPT_BYTES) {
            memmove(errors->data, errors->data + errors->len - ERRORS_KEPT_BYTES,
                    ERRORS_KEPT_BYTES);
            errors->len = ERRORS_KEPT_BYTES;
        }
        waited_ms = platform_now_ms() - start_ms;
    }
    return buf_text(errors) ? buf_text(errors) : "";
}

void stream_forget_errors(struct stream *stream)
{
    stream_errors(stream, false);
    buf_clear(&stream->state->errors);
}

struct last_lines stream_last_lines(const char *text, const char *otherwise)
{
    const char *lines[LINES_SHOWN] = {otherwise};
    size_t count = 0;
    for (; text && *(text += strspn(text, " \r\n")); text += strcspn(text, "\r\n"))
        lines[count++ % LINES_SHOWN] = text;
    count = MAX_OF(count, 1);
    struct last_lines out;
    for (size_t i = count - MIN_OF(count, LINES_SHOWN), len = 0; i < count; i++) {
        const char *line = lines[i % LINES_SHOWN];
        size_t bytes = strcspn(line, "\r\n"),
               shown = MIN_OF(bytes, sizeof out.text / LINES_SHOWN - 3);
        len += (size_t)snprintf(out.text + len, sizeof out.text - len, "%s%.*s", len ? "; " : "",
                                (int)shown, line + bytes - shown);
    }
    return out;
}

int stream_failure(struct stream *stream, struct error *err)
{
    const struct stream_set *set = stream->state->set;
    if (set->silent) {
        error_record(err, ERR_REMOTE, 0,
                     "lost the connection to %s: your ssh master gets no answer from the server",
                     set->host);
        return error_hint(err, "end that master with `ssh -O exit %s`, and try again", set->host);
    }
    const char *guess = "the link broke, or the program there was stopped";
    error_record(err, ERR_REMOTE, 0, "lost the connection to %s: %s", set->host,
                 stream_last_lines(stream_errors(stream, true), guess).text);
    return error_hint(err, "try again: a transfer goes on where it stopped");
}
