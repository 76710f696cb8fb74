#include "socket_transport.h"

#include "os/io.h"
#include "os/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static int open_stream(struct transport *transport, const char *command, const void *greeting,
                       size_t greeting_bytes, struct stream *out, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_sys(err, errno, "cannot connect");
    const char *argv[] = {"sh", "-c", command, NULL};
    struct process_spec spec = {strchr(command, ' ') ? argv : argv + 2,
                                .stdio = {ends[1], ends[1], PROCESS_INHERIT}};
    struct stream_state *state = malloc(sizeof *state);
    int rc = state ? process_start(&spec, &state->pid, err)
                   : error_set(err, ERR_NOMEM, "cannot connect");
    io_close(&ends[1]);
    if (rc) {
        io_close(&ends[0]);
        free(state);
        return rc;
    }
    *out = (struct stream){ends[0], ends[0], state};
    transport->streams++;
    (void)io_write(ends[0], greeting, greeting_bytes); /* a failure shows in the first read */
    return 0;
}

int transport_open_agent(struct transport *transport, const void *greeting, size_t greeting_bytes,
                         struct stream *out, struct error *err)
{
    const char *command = transport->agent_command;
    return open_stream(transport, command ? command : "hpcsync-agent", greeting, greeting_bytes,
                       out, err);
}

int transport_open_sftp(struct transport *transport, const void *greeting, size_t greeting_bytes,
                        struct stream *out, struct error *err)
{
    return open_stream(transport,
                       "PATH=/usr/lib/openssh:/usr/libexec/openssh:/usr/libexec:/usr/lib/ssh:$PATH "
                       "exec sftp-server 2>/dev/null",
                       greeting, greeting_bytes, out, err);
}

void stream_abort(struct stream *stream)
{
    shutdown(stream->read_fd, SHUT_RDWR);
}

int stream_failure(struct stream *stream, struct error *err)
{
    (void)stream;
    return error_set(err, ERR_REMOTE, "the connection was lost");
}

void stream_close(struct stream *stream)
{
    io_close(&stream->read_fd);
    process_wait(stream->state->pid);
    free(stream->state);
}
