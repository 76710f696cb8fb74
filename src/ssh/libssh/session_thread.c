#include "ssh/libssh/session_thread.h"

#include "os/io.h"
#include "os/platform.h"
#include "os/socket.h"
#include "os/thread.h"

#include <errno.h>
#include <libssh/server.h> /* ssh_send_keepalive, which serves clients too */
#include <poll.h>
#include <stdio.h>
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

struct pump {
    struct direct direct;
    ssh_event event;
    pthread_t thread;
    int in_fd, out_fd, error_fd;
    bool input_ended, output_ended;
    atomic_bool lost_link;
    uint64_t quit_at_ms; /* 0 while somebody is listening */

    struct keepalive keepalive;
    struct ssh_counter_struct traffic;
    uint64_t heard_bytes, silent_since_ms;
    unsigned unanswered;

    size_t received_at, received_end; /* what is still to be passed on */
    uint8_t received[WINDOW_BYTES];
    uint8_t sending[SEND_BYTES];
};

/* Error output is for messages only, so what does not fit in the pipe is dropped. */
static void pass_error(struct pump *pump, const void *text, size_t bytes)
{
    (void)io_write(pump->error_fd, text, bytes);
}

static bool give_up(struct pump *pump, const char *cause)
{
    pump->lost_link = true;
    pass_error(pump, "\n", 1);
    pass_error(pump, cause, strlen(cause));
    return false;
}

static bool link_is_busy(const struct pump *pump)
{
    return direct_is_sending(pump->direct.session);
}

static size_t room_to_send(const struct pump *pump)
{
    if (pump->input_ended || !ssh_channel_is_open(pump->direct.channel) || link_is_busy(pump))
        return 0;
    return MIN_OF(ssh_channel_window_size(pump->direct.channel), SEND_BYTES);
}

static bool send_input(struct pump *pump)
{
    size_t room = room_to_send(pump);
    ssize_t got = room ? recv(pump->in_fd, pump->sending, room, MSG_PEEK) : 0;
    if (!room || (got < 0 && (errno == EAGAIN || errno == EINTR)))
        return true;
    if (got <= 0) {
        pump->input_ended = true;
        return ssh_channel_send_eof(pump->direct.channel) != SSH_ERROR;
    }
    /* During a key exchange libssh takes less than it is given, so only that much is consumed. */
    int sent = ssh_channel_write(pump->direct.channel, pump->sending, got);
    return sent == 0 || (sent > 0 && read(pump->in_fd, pump->sending, sent) == sent);
}

static int waiting_bytes(const struct pump *pump, bool is_error)
{
    return ssh_channel_poll(pump->direct.channel, is_error);
}

static void pass_errors(struct pump *pump)
{
    char text[4096];
    int got;
    while (waiting_bytes(pump, true) > 0 &&
           (got = ssh_channel_read_timeout(pump->direct.channel, text, sizeof text, 1, 0)) > 0)
        pass_error(pump, text, got);
}

/* libssh reads its socket 4 kB at a time, so several rounds go into each batch. */
static void gather(struct pump *pump)
{
    for (uint64_t before = UINT64_MAX; before != pump->traffic.in_bytes;) {
        before = pump->traffic.in_bytes;
        if (ssh_event_dopoll(pump->event, 0) != SSH_OK ||
            pump->traffic.in_bytes - pump->heard_bytes >= RECEIVE_BATCH_BYTES)
            return;
    }
}

static void pass_output(struct pump *pump)
{
    while (!pump->output_ended) {
        if (pump->received_at == pump->received_end) {
            int got = waiting_bytes(pump, false);
            if (got > 0)
                got = ssh_channel_read_timeout(pump->direct.channel, pump->received, WINDOW_BYTES,
                                               0, 0);
            if (got < 0) {
                shutdown(pump->out_fd, SHUT_WR);
                pump->output_ended = true;
            }
            if (got <= 0)
                return;
            pump->received_at = 0;
            pump->received_end = got;
        }
        ssize_t put = write(pump->out_fd, pump->received + pump->received_at,
                            pump->received_end - pump->received_at);
        if (put < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (put < 0)
            pump->output_ended = true;
        pump->received_at = put < 0 ? pump->received_end : pump->received_at + put;
    }
}

/* Requests are counted rather than seconds, so that a process that was suspended is not misled. */
static bool check_pulse(struct pump *pump)
{
    uint64_t now_ms = platform_now_ms();
    if (pump->traffic.in_bytes != pump->heard_bytes) {
        pump->heard_bytes = pump->traffic.in_bytes;
        pump->silent_since_ms = now_ms;
        pump->unanswered = 0;
    }
    if (now_ms - pump->silent_since_ms < pump->keepalive.interval_s * 1000ull)
        return true;
    if (pump->unanswered++ == pump->keepalive.count)
        return give_up(pump, "the server has stopped answering");
    pump->silent_since_ms = now_ms;
    /* Without blocking, a call may only collect the answer to the one before. */
    ssh_send_keepalive(pump->direct.session);
    ssh_send_keepalive(pump->direct.session);
    return true;
}

static bool wait_for_work(struct pump *pump)
{
    bool connected = ssh_is_connected(pump->direct.session);
    bool holding = pump->received_at < pump->received_end;
    struct pollfd fds[] = {
        {connected ? ssh_get_fd(pump->direct.session) : -1,
         POLLIN | (link_is_busy(pump) ? POLLOUT : 0), 0},
        {room_to_send(pump) ? pump->in_fd : -1, POLLIN, 0},
        {pump->quit_at_ms ? -1 : pump->out_fd, POLLIN | (holding ? POLLOUT : 0), 0},
    };
    if (poll(fds, COUNT_OF(fds), pump->quit_at_ms ? 20 : 250) < 0 && errno != EINTR)
        return give_up(pump, strerror(errno));
    if (fds[2].revents & ~POLLOUT) /* nothing is ever sent this way, so the reader has gone */
        pump->quit_at_ms = platform_now_ms() + LINGER_MS;
    return true;
}

/* Returns false once there is nothing more to do. */
static bool step(struct pump *pump)
{
    gather(pump);
    bool sent = send_input(pump);
    pass_errors(pump);
    pass_output(pump);

    if (pump->quit_at_ms &&
        ((pump->input_ended && !link_is_busy(pump)) || platform_now_ms() >= pump->quit_at_ms))
        return false;
    if (waiting_bytes(pump, false) > 4 * WINDOW_BYTES)
        return give_up(pump, "the server sends more than it was allowed to");
    if (pump->received_at == pump->received_end) {
        /* Any call into libssh may have taken in more. */
        if (!pump->output_ended && waiting_bytes(pump, false) != 0)
            return true;
        if (!ssh_is_connected(pump->direct.session))
            return give_up(pump, "the connection was closed");
        if (ssh_channel_is_closed(pump->direct.channel)) {
            pass_errors(pump);
            return false;
        }
        if (!sent)
            return give_up(pump, ssh_get_error(pump->direct.session));
    }
    return check_pulse(pump) && wait_for_work(pump);
}

static void release(struct pump *pump)
{
    if (pump->event) {
        ssh_event_remove_session(pump->event, pump->direct.session);
        ssh_event_free(pump->event);
    }
    direct_close(&pump->direct);
    io_close(&pump->error_fd);
    io_close(&pump->in_fd);
    io_close(&pump->out_fd);
}

static void *run(void *context)
{
    struct pump *pump = context;
    while (step(pump))
        continue;
    release(pump);
    return NULL;
}

static int prepare(struct pump *pump, struct error *err)
{
    if (socket_set_nonblocking(pump->in_fd) || socket_set_nonblocking(pump->out_fd) ||
        socket_set_nonblocking(pump->error_fd))
        return error_sys(err, errno, "cannot set up a connection");
    ssh_set_counters(pump->direct.session, &pump->traffic, NULL);
    pump->silent_since_ms = platform_now_ms();
    pump->event = ssh_event_new();
    if (!pump->event || ssh_event_add_session(pump->event, pump->direct.session) != SSH_OK)
        return error_set(err, ERR_NOMEM, "cannot set up a connection");
    return 0;
}

int pump_start(struct direct *direct, const int stdio[3], struct keepalive keepalive,
               struct pump **out, struct error *err)
{
    struct pump *pump = calloc(1, sizeof *pump);
    if (!pump) {
        direct_close(direct);
        for (int i = 0; i < 3; i++)
            close(stdio[i]);
        return error_set(err, ERR_NOMEM, "cannot set up a connection");
    }
    pump->direct = *direct;
    pump->in_fd = stdio[0];
    pump->out_fd = stdio[1];
    pump->error_fd = stdio[2];
    pump->keepalive = keepalive;
    int rc = prepare(pump, err);
    if (!rc)
        rc = thread_start(&pump->thread, run, pump, err);
    if (rc) {
        release(pump);
        free(pump);
        return rc;
    }
    *out = pump;
    return 0;
}

bool pump_lost_link(const struct pump *pump)
{
    return pump->lost_link;
}

void pump_free(struct pump *pump)
{
    if (pump)
        pthread_join(pump->thread, NULL);
    free(pump);
}
