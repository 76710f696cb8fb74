/* relay SSH_CONFIG HOST auto|libssh|openssh STREAMS
 *
 * Drives a transport without the sync engine. It opens up to STREAMS agents at once, prints how
 * many it got on stderr, and joins the first to its own input and output. With cat in the agent's
 * place ($HPCSYNC_AGENT), that is an echo. It exits with the error's code. */
#include "os/io.h"
#include "os/thread.h"
#include "ssh/transport.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_STREAMS 16

struct attempt {
    struct transport *transport;
    struct stream stream;
    struct error err;
    pthread_t thread;
};

static atomic_bool input_ended;

static void notify(void *context, enum notice_level level, const char *message, const char *hint)
{
    (void)context, (void)level, (void)hint;
    fprintf(stderr, "%s\n", message);
}

static int complain(const struct error *err)
{
    fprintf(stderr, "%s\n%s\n", err->message, err->hint);
    return err->code;
}

static void copy(int from, int to)
{
    char data[1 << 16];
    for (ssize_t got; (got = read(from, data, sizeof data)) > 0 && !io_write(to, data, got);)
        continue;
}

static void *feed(void *context)
{
    struct stream *stream = context;
    copy(0, stream->write_fd);
    input_ended = true;
    shutdown(stream->write_fd, SHUT_WR);
    return NULL;
}

static void *open_agent(void *context)
{
    struct attempt *attempt = context;
    transport_open_agent(attempt->transport, "", 0, &attempt->stream, &attempt->err);
    return NULL;
}

static int count_more_streams(struct transport *transport, int wanted)
{
    static struct attempt attempts[MAX_STREAMS];
    int opened = 0;
    for (int i = 0; i < wanted; i++) {
        attempts[i].transport = transport;
        if (thread_start(&attempts[i].thread, open_agent, &attempts[i], &attempts[i].err))
            exit(complain(&attempts[i].err));
    }
    for (int i = 0; i < wanted; i++) {
        pthread_join(attempts[i].thread, NULL);
        opened += attempts[i].stream.state != NULL;
        if (!attempts[i].stream.state && attempts[i].err.code != ERR_REFUSED)
            exit(complain(&attempts[i].err));
    }
    for (int i = 0; i < wanted; i++)
        stream_close(&attempts[i].stream);
    return opened;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 64;
    signal(SIGPIPE, SIG_IGN);
    struct progress progress = {.notify = notify};
    struct transport_options options = {argv[2], argv[1], .progress = &progress};
    if (strcmp(argv[3], "auto"))
        options.kind = strcmp(argv[3], "libssh") ? TRANSPORT_OPENSSH : TRANSPORT_LIBSSH;
    int more = MIN_OF((int)strtol(argv[4], NULL, 10), MAX_STREAMS) - 1;

    struct transport *transport = NULL;
    struct stream stream;
    struct error err;
    pthread_t feeder;
    int rc = transport_new(&options, &transport, &err);
    if (!rc)
        rc = transport_open_agent(transport, "", 0, &stream, &err);
    if (!rc) {
        fprintf(stderr, "streams: %d\n", 1 + count_more_streams(transport, more));
        if (thread_start(&feeder, feed, &stream, &err))
            exit(complain(&err));
        copy(stream.read_fd, 1);
        if (!input_ended && stream_failure(&stream, &err))
            _Exit(complain(&err));
        pthread_join(feeder, NULL);
        stream_close(&stream);
    }
    transport_free(transport);
    return rc ? complain(&err) : 0;
}
