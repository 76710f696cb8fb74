#include "sync/jobs/execute.h"

#include "base/text.h"
#include "os/process.h"
#include "ssh/script.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SSH_FAILED 255
/* Linux takes 128 KiB in one argument, and sshd hangs up on twice that, user's master and all. */
#define COMMAND_MAX_BYTES 130000

static void put_cd(struct buf *out, const char *dir)
{
    if (*dir == '~' && (!dir[1] || dir[1] == '/'))
        dir += 1 + strspn(dir + 1, "/");
    buf_puts(out, *dir == '/' ? "cd " : "cd \"$HOME\"/");
    text_put_shell_word(out, dir);
}

/* `module` and `conda` are shell functions. Anything else replaces the shell, so that a builtin of
 * the same name cannot read the arguments in its own way. */
static void put_command(struct buf *out, const struct execution *execution)
{
    for (size_t i = 0; i < execution->make_dirs.count; i++) {
        buf_puts(out, "mkdir -p -- ");
        text_put_shell_word(out, execution->make_dirs.items[i]);
        buf_puts(out, "\n");
    }
    buf_puts(out, "set --");
    for (const char *const *word = execution->argv; *word; word++) {
        buf_puts(out, " ");
        text_put_shell_word(out, *word);
    }
    buf_puts(out, "\nif typeset -f -- \"$1\" >/dev/null 2>&1; then \"$@\"\n"
                  "else case $1 in -*) exec env -- \"$@\" ;; *) exec \"$@\" ;; esac; fi\n");
}

static char *build_command(struct script *script, const struct execution *execution)
{
    struct buf commands = {0};
    put_cd(&commands, execution->dir);
    buf_puts(&commands, " 2>/dev/null || {\n");
    script_put_report(script, &commands, "no folder");
    buf_puts(&commands, "exit 1; }\n");
    script_put_report(script, &commands, "started");
    put_command(&commands, execution);
    char *command = NULL;
    if (buf_text(&commands)) {
        script_put_login(script, buf_text(&commands));
        command = script_command(script);
    }
    buf_free(&commands);
    return command;
}

/* ssh makes our stderr non-blocking, and after 2>&1 that is our stdout too. */
static int write_output(const char *data, size_t bytes)
{
    while (bytes) {
        ssize_t put = write(STDOUT_FILENO, data, bytes);
        if (put < 0 && errno != EAGAIN && errno != EINTR)
            return -1;
        if (put < 0)
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1);
        data += MAX_OF(put, 0);
        bytes -= MAX_OF(put, 0);
    }
    return 0;
}

static int relay_output(struct stream *stream, struct error *err)
{
    char data[1 << 16];
    for (ssize_t got; (got = read(stream->read_fd, data, sizeof data));) {
        if (got < 0 && errno != EINTR)
            break;
        if (got > 0 && write_output(data, got)) {
            int rc =
                errno == EPIPE ? 0 : error_sys(err, errno, "cannot write the command's output");
            shutdown(stream->read_fd, SHUT_RDWR); /* the command meets a broken pipe in its turn */
            return rc;
        }
    }
    return 0;
}

/* What the login prints goes to stderr, so that stdout holds the command's output alone. */
static int attend(struct transport *transport, const struct script *script, struct stream *stream,
                  struct execution *execution, struct error *err)
{
    const char *host = transport_host(transport);
    struct script_report report = {0};
    bool reported = script_read_report(script, stream->read_fd, STDERR_FILENO, -1, &report);
    buf_free(&report.noise);
    execution->started = reported && !strcmp(report.text, "started");
    int rc = 0;
    if (execution->started)
        rc = relay_output(stream, err);
    else if (!reported)
        shutdown(stream->read_fd, SHUT_RDWR);
    execution->status = stream_wait(stream);
    if (rc)
        return rc;

    if ((execution->status == SSH_FAILED || stream->state->set->silent) &&
        transport_lost_link(transport, stream)) {
        execution->status = SSH_FAILED;
        execution->started |= !reported; /* the report may be what was lost */
        stream_failure(stream, err);
        return execution->started ? error_hint(err, "the command may still be running there")
                                  : err->code;
    }
    if (execution->started)
        return 0;
    if (reported) {
        error_record(err, ERR_IO, 0, "cannot enter %s:%s", host, execution->dir);
        return error_hint(err, "push first, so that the folder exists");
    }
    error_record(err, ERR_UNSUPPORTED, 0, "cannot run commands on %s: its shell ended first", host);
    return error_hint(err, "a transfer node runs none: name a login node instead");
}

static int check_command(const char *command, const char *program, struct error *err)
{
    if (!command)
        return error_set(err, ERR_NOMEM, "cannot run %s", program);
    if (strlen(command) <= COMMAND_MAX_BYTES)
        return 0;
    error_record(err, ERR_REFUSED, 0, "cannot run %s: quoted for SSH, its arguments exceed %s",
                 program, text_size(COMMAND_MAX_BYTES).text);
    return error_hint(err, "put them in a file of the project, or pipe them to xargs");
}

int execute_remotely(struct transport *transport, struct execution *execution, struct error *err)
{
    struct script script;
    script_begin(&script);
    char *command = build_command(&script, execution);
    struct launch launch = {command, .attached = true,
                            .terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    struct stream stream = {0};
    int rc = check_command(command, execution->argv[0], err);
    if (!rc)
        rc = transport_launch(transport, &launch, &stream, err);
    if (!rc)
        rc = attend(transport, &script, &stream, execution, err);
    stream_close(&stream);
    free(command);
    buf_free(&script.text);
    return rc;
}

int execute_locally(struct execution *execution, struct error *err)
{
    if (chdir(execution->dir))
        return error_sys(err, errno, "cannot enter %s", execution->dir);
    struct buf commands = {0};
    put_command(&commands, execution);
    const char *argv[] = {"/bin/sh", "-c", buf_text(&commands), NULL};
    struct process_spec spec = {argv, NULL, {PROCESS_INHERIT, PROCESS_INHERIT, PROCESS_INHERIT}};
    pid_t pid;
    int rc = argv[2] ? process_start(&spec, &pid, err)
                     : error_set(err, ERR_NOMEM, "cannot run %s", execution->argv[0]);
    execution->started = !rc;
    if (!rc)
        execution->status = process_wait(pid);
    buf_free(&commands);
    return rc;
}
