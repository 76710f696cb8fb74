/* What stands behind a stream: a pump or an ssh process, and what it wrote to stderr. */
#ifndef HPC_STREAM_H
#define HPC_STREAM_H

#include "base/buf.h"
#include "ssh/transport.h"

#include <pthread.h>
#include <sys/types.h>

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
    struct pump *pump; /* or NULL */
    pid_t pid;         /* or 0 */
    struct buf errors; /* the end of what error_fd gave */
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

/* Appends the last few lines of `text` as one, or `otherwise` if it has none. */
void stream_put_last_lines(struct buf *out, const char *text, const char *otherwise);

#endif
