/* Byte streams to a program on the host. Behind each stands an ssh process or a session thread. */
#pragma once

#include "base/buf.h"

#include <pthread.h>
#include <sys/types.h>

/* A stream is a pair of blocking descriptors, so one thread may read while another writes. When
 * the link dies, reads end and writes fail within a minute. */
struct stream {
    int read_fd, write_fd;
    struct stream_state *state;
};

/* Wakes every thread that is blocked on the stream, and makes further transfers fail. */
void stream_abort(struct stream *stream);
/* Words why the stream ended early, with what the far end wrote to stderr. Returns ERR_REMOTE. */
int stream_failure(struct stream *stream, struct error *err);
void stream_close(struct stream *stream);

/* ---- For those who open streams ---- */

/* The streams of one transport. */
struct stream_set {
    const char *host;
    pthread_mutex_t lock; /* guards both lists, and each stream's `pid` */
    struct stream_state *open;
    struct stream_state *ending; /* closed, but their ssh may still be delivering the last input */
    atomic_bool silent;          /* stream_set_abort was called */
};

struct stream_state {
    struct stream_set *set;
    struct stream_state *next;
    int read_fd, write_fd, error_fd;
    bool has_thread;
    pthread_t thread;      /* it ends soon after the descriptors are closed */
    atomic_bool lost_link; /* and the thread has stopped for that */
    pid_t pid;             /* or 0 */
    struct buf errors;     /* the end of what error_fd gave */
};

void stream_set_init(struct stream_set *set, const char *host);
void stream_set_destroy(struct stream_set *set);
bool stream_set_is_idle(struct stream_set *set);
/* Aborts every open stream, because the link has gone silent. */
void stream_set_abort(struct stream_set *set);

/* Makes a stream, and gives the caller the other ends: input, output and error output. */
int stream_new(struct stream_set *set, struct stream *out, int stdio[3], struct error *err);
/* Hands over the ssh process behind the stream. */
void stream_adopt(struct stream *stream, pid_t pid);
/* Waits for that process, and returns its status. */
int stream_wait(struct stream *stream);

/* The error output so far. With `to_the_end`, it first waits a moment for the last of it. */
const char *stream_errors(struct stream *stream, bool to_the_end);
void stream_forget_errors(struct stream *stream);

/* The last few lines of `text` as one; or `otherwise` if it has none, or is NULL. */
struct last_lines {
    char text[3072];
};
struct last_lines stream_last_lines(const char *text, const char *otherwise);
