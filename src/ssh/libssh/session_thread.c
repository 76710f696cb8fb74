#include "ssh/libssh/session_thread.h"

#include "os/io.h"
#include "os/platform.h"
#include "os/socket.h"
#include "os/thread.h"

#include <errno.h>
#include <libssh/server.h> /* ssh_send_keepalive, which serves clients too */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* libssh opens its receive window as far as a read asks, so this much may be in flight. */
    WINDOW_BYTES = 8 << 20,
    SEND_BYTES = 128 << 10,
    RECEIVE_BATCH_BYTES = 128 << 10,
    LINGER_MS = 1000, /* for the last input, once nobody is listening */
};

struct session_thread {
    struct direct direct;
    ssh_event event;
    struct stream_state *stream;
    int in_fd, out_fd, error_fd;
    bool input_ended, output_ended;
    uint64_t quit_at_ms; /* 0 while somebody is listening */

    struct keepalive keepalive;
    struct ssh_counter_struct traffic;
    uint64_t heard_bytes, silent_since_ms;
    unsigned unanswered;

    size_t received_at, received_end; /* what is still to be passed on */
    size_t sending_at, sending_end;   /* what libssh has yet to take */
    uint8_t received[WINDOW_BYTES];
    uint8_t sending[SEND_BYTES];
};

/* Error output is for messages only, so what does not fit in the pipe is dropped. */
static void pass_error(struct session_thread *self, const void *text, size_t bytes)
{
    (void)io_write(self->error_fd, text, bytes);
}

static bool give_up(struct session_thread *self, const char *cause)
{
    self->stream->lost_link = true;
    pass_error(self, "\n", 1);
    pass_error(self, cause, strlen(cause));
    return false;
}

static bool link_is_busy(const struct session_thread *self)
{
    return direct_is_sending(self->direct.session);
}

static size_t sendable_bytes(const struct session_thread *self)
{
    if (self->input_ended || !ssh_channel_is_open(self->direct.channel) || link_is_busy(self))
        return 0;
    return MIN_OF(ssh_channel_window_size(self->direct.channel), SEND_BYTES);
}

static bool send_input(struct session_thread *self)
{
    size_t space = sendable_bytes(self);
    if (!space)
        return true;
    if (self->sending_at == self->sending_end) {
        ssize_t got = read(self->in_fd, self->sending, space);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return true;
        if (got <= 0) {
            self->input_ended = true;
            return ssh_channel_send_eof(self->direct.channel) != SSH_ERROR;
        }
        self->sending_at = 0;
        self->sending_end = got;
    }
    /* During a key exchange libssh takes less than it is given. */
    int sent = ssh_channel_write(self->direct.channel, self->sending + self->sending_at,
                                 MIN_OF(self->sending_end - self->sending_at, space));
    self->sending_at += MAX_OF(sent, 0);
    return sent >= 0;
}

static int waiting_bytes(const struct session_thread *self, bool is_error)
{
    return ssh_channel_poll(self->direct.channel, is_error);
}

static void pass_errors(struct session_thread *self)
{
    char text[4096];
    int got;
    while (waiting_bytes(self, true) > 0 &&
           (got = ssh_channel_read_timeout(self->direct.channel, text, sizeof text, 1, 0)) > 0)
        pass_error(self, text, got);
}

/* libssh reads its socket 4 kB at a time, so several rounds go into each batch. */
static void gather(struct session_thread *self)
{
    for (uint64_t before = UINT64_MAX; before != self->traffic.in_bytes;) {
        before = self->traffic.in_bytes;
        if (ssh_event_dopoll(self->event, 0) != SSH_OK ||
            self->traffic.in_bytes - self->heard_bytes >= RECEIVE_BATCH_BYTES)
            return;
    }
}

static void pass_output(struct session_thread *self)
{
    while (!self->output_ended) {
        if (self->received_at == self->received_end) {
            int got = waiting_bytes(self, false);
            if (got > 0)
                got = ssh_channel_read_timeout(self->direct.channel, self->received, WINDOW_BYTES,
                                               0, 0);
            if (got < 0) {
                shutdown(self->out_fd, SHUT_WR);
                self->output_ended = true;
            }
            if (got <= 0)
                return;
            self->received_at = 0;
            self->received_end = got;
        }
        ssize_t put = write(self->out_fd, self->received + self->received_at,
                            self->received_end - self->received_at);
        if (put < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (put < 0)
            self->output_ended = true;
        self->received_at = put < 0 ? self->received_end : self->received_at + put;
    }
}

/* Requests are counted rather than seconds, so that a process that was suspended is not misled. */
static bool check_pulse(struct session_thread *self)
{
    uint64_t now_ms = platform_now_ms();
    if (self->traffic.in_bytes != self->heard_bytes) {
        self->heard_bytes = self->traffic.in_bytes;
        self->silent_since_ms = now_ms;
        self->unanswered = 0;
    }
    if (now_ms - self->silent_since_ms < self->keepalive.interval_s * 1000ull)
        return true;
    if (self->unanswered++ == self->keepalive.count)
        return give_up(self, "the server has stopped answering");
    self->silent_since_ms = now_ms;
    /* Without blocking, a call may only collect the answer to the one before. */
    ssh_send_keepalive(self->direct.session);
    ssh_send_keepalive(self->direct.session);
    return true;
}

static bool wait_for_work(struct session_thread *self)
{
    bool connected = ssh_is_connected(self->direct.session);
    bool holding = self->received_at < self->received_end;
    struct pollfd fds[] = {
        {connected ? ssh_get_fd(self->direct.session) : -1,
         POLLIN | (link_is_busy(self) ? POLLOUT : 0), 0},
        {sendable_bytes(self) ? self->in_fd : -1, POLLIN, 0},
        {self->quit_at_ms ? -1 : self->out_fd, POLLIN | (holding ? POLLOUT : 0), 0},
    };
    bool can_send = self->sending_at < self->sending_end && sendable_bytes(self);
    if (poll(fds, COUNT_OF(fds), can_send ? 0 : self->quit_at_ms ? 20 : 250) < 0 && errno != EINTR)
        return give_up(self, strerror(errno));
    if (fds[2].revents & ~POLLOUT) /* nothing is ever sent this way, so the reader has gone */
        self->quit_at_ms = platform_now_ms() + LINGER_MS;
    return true;
}

/* Returns false once there is nothing more to do. */
static bool step(struct session_thread *self)
{
    gather(self);
    bool sent = send_input(self);
    pass_errors(self);
    pass_output(self);

    if (self->quit_at_ms &&
        ((self->input_ended && !link_is_busy(self)) || platform_now_ms() >= self->quit_at_ms))
        return false;
    if (waiting_bytes(self, false) > 4 * WINDOW_BYTES)
        return give_up(self, "the server sends more than it was allowed to");
    if (self->received_at == self->received_end) {
        /* Any call into libssh may have taken in more. */
        if (!self->output_ended && waiting_bytes(self, false) != 0)
            return true;
        if (!ssh_is_connected(self->direct.session))
            return give_up(self, "the connection was closed");
        if (ssh_channel_is_closed(self->direct.channel)) {
            pass_errors(self);
            return false;
        }
        if (!sent)
            return give_up(self, ssh_get_error(self->direct.session));
    }
    return check_pulse(self) && wait_for_work(self);
}

static void release(struct session_thread *self)
{
    if (self->event) {
        ssh_event_remove_session(self->event, self->direct.session);
        ssh_event_free(self->event);
    }
    direct_close(&self->direct);
    io_close(&self->error_fd);
    io_close(&self->in_fd);
    io_close(&self->out_fd);
    free(self);
}

static void *run(void *context)
{
    struct session_thread *self = context;
    while (step(self))
        continue;
    release(self);
    return NULL;
}

static int prepare(struct session_thread *self, struct error *err)
{
    if (socket_set_nonblocking(self->in_fd) || socket_set_nonblocking(self->out_fd) ||
        socket_set_nonblocking(self->error_fd))
        return error_sys(err, errno, "cannot set up a connection");
    ssh_set_counters(self->direct.session, &self->traffic, NULL);
    self->silent_since_ms = platform_now_ms();
    self->event = ssh_event_new();
    if (!self->event || ssh_event_add_session(self->event, self->direct.session) != SSH_OK)
        return error_set(err, ERR_NOMEM, "cannot set up a connection");
    return 0;
}

int session_thread_start(struct direct *direct, struct stream_state *stream, const int stdio[3],
                         struct keepalive keepalive, struct error *err)
{
    struct session_thread *self = calloc(1, sizeof *self);
    if (!self) {
        direct_close(direct);
        for (int i = 0; i < 3; i++)
            close(stdio[i]);
        return error_set(err, ERR_NOMEM, "cannot set up a connection");
    }
    self->direct = *direct;
    self->stream = stream;
    self->in_fd = stdio[0];
    self->out_fd = stdio[1];
    self->error_fd = stdio[2];
    self->keepalive = keepalive;
    int rc = prepare(self, err);
    if (!rc)
        rc = thread_start(&stream->thread, run, self, err);
    stream->has_thread = !rc;
    if (rc)
        release(self);
    return rc;
}
