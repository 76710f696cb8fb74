#include "sync/endpoint/slurm/slurm_shell.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/process.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_FOUND_STATUS 127
#define STEP_BYTES 65536

/* Each line of its input is a command, as a format for printf. After each it reports the status. */
static const char *compose(struct script *script, bool login)
{
    struct buf loop = {0};
    script_begin(script);
    buf_puts(&loop, "set +e\nwhile ");
    script_put_report(script, &loop, "$?");
    buf_puts(&loop, "IFS= read -r hpcsync_line\n"
                    "do (eval \"$(printf \"$hpcsync_line\")\") </dev/null; done\n");
    if (login && buf_text(&loop))
        script_put_login(script, buf_text(&loop));
    else
        buf_put(&script->text, loop.data, loop.len);
    script->text.failed |= loop.failed;
    buf_free(&loop);
    return buf_text(&script->text);
}

int slurm_shell_start(struct slurm_shell *shell, bool login, struct error *err)
{
    if (shell->pid)
        return 0;
    int in[2] = {-1, -1}, out[2] = {-1, -1}, errors[2] = {-1, -1};
    const char *argv[] = {"/bin/sh", "-c", compose(&shell->script, login), NULL};
    int rc = argv[2] ? 0 : error_set(err, ERR_NOMEM, "cannot start a shell");
    if (!rc && (platform_pipe(in) || platform_pipe(out) || platform_pipe(errors)))
        rc = error_sys(err, errno, "cannot start a shell");
    pid_t pid = 0;
    if (!rc)
        rc = process_start(&(struct process_spec){argv, NULL, {in[0], out[1], errors[1]}}, &pid,
                           err);
    buf_free(&shell->script.text);
    io_close(&in[0]);
    io_close(&out[1]);
    io_close(&errors[1]);
    if (rc) {
        io_close(&in[1]);
        io_close(&out[0]);
        io_close(&errors[0]);
        return rc;
    }
    *shell = (struct slurm_shell){shell->script, pid, in[1], {out[0], errors[0]}};
    return 0;
}

void slurm_shell_stop(struct slurm_shell *shell)
{
    if (!shell->pid)
        return;
    io_close(&shell->input_fd);
    io_close(&shell->output_fds[0]);
    io_close(&shell->output_fds[1]);
    kill(shell->pid, SIGKILL); /* it may be waiting for a start-up file */
    process_wait(shell->pid);
    *shell = (struct slurm_shell){0};
}

/* Takes the report off the end of the output, once it is there. */
static bool cut_report(const struct slurm_shell *shell, struct shell_result *result)
{
    struct buf *out = &result->out;
    size_t tail = MIN_OF(out->len, sizeof shell->script.mark + 8);
    for (size_t at = out->len - tail; buf_text(out) && at < out->len; at++) {
        const char *text = (const char *)out->data + at;
        if (text_starts_with(text, shell->script.mark) && strchr(text, '\n')) {
            result->status = (int)strtol(text + strlen(shell->script.mark), NULL, 10);
            out->len = at;
            return buf_text(out);
        }
    }
    return false;
}

static int await_report(struct slurm_shell *shell, int timeout_ms, struct shell_result *result,
                        struct error *err)
{
    struct buf *sinks[] = {&result->out, &result->errors};
    struct pollfd pipes[] = {{shell->output_fds[0], POLLIN, 0}, {shell->output_fds[1], POLLIN, 0}};
    buf_clear(sinks[0]);
    buf_clear(sinks[1]);
    for (bool reported = false;; reported = reported || cut_report(shell, result)) {
        int ready = poll(pipes, 2, reported ? 0 : timeout_ms);
        if (!ready && reported && buf_text(sinks[1]))
            return 0;
        if (!ready || (ready < 0 && errno != EINTR))
            break;
        for (int i = 0; ready > 0 && i < 2; i++) {
            uint8_t *space = pipes[i].revents ? buf_reserve(sinks[i], STEP_BYTES) : NULL;
            ssize_t got = space ? read(pipes[i].fd, space, STEP_BYTES) : 0;
            sinks[i]->len += MAX_OF(got, 0);
            if (pipes[i].revents && got <= 0)
                pipes[i].fd = -1;
        }
        if (pipes[0].fd < 0)
            break;
    }
    slurm_shell_stop(shell);
    error_record(err, ERR_IO, 0, "the login shell ended, or stays silent");
    return error_hint(err,
                      "look for something in its start-up files that exits, or waits for input");
}

static int send_command(struct slurm_shell *shell, const char *dir, const char *const *argv,
                        struct error *err)
{
    struct buf command = {0}, line = {0};
    buf_puts(&command, "cd ");
    text_put_shell_word(&command, dir);
    buf_puts(&command, " && set --");
    for (; *argv; argv++) {
        buf_puts(&command, " ");
        text_put_shell_word(&command, *argv);
    }
    buf_puts(&command, " && \"$@\"");
    for (size_t i = 0; i < command.len; i++)
        buf_printf(&line, command.data[i] < 128 && isalnum(command.data[i]) ? "%c" : "\\%03o",
                   command.data[i]);
    buf_puts(&line, "\n");
    int rc = command.failed || line.failed ? error_set(err, ERR_NOMEM, "cannot ask Slurm")
             : io_write(shell->input_fd, line.data, line.len)
                 ? error_sys(err, errno, "cannot write to the login shell")
                 : 0;
    buf_free(&command);
    buf_free(&line);
    return rc;
}

int slurm_shell_run(struct slurm_shell *shell, const char *program, const char *dir,
                    const char *const *argv, struct shell_result *result, struct error *err)
{
    if (!shell->pid)
        return error_set(err, ERR_IO, "the login shell has ended");
    if (!shell->ready && await_report(shell, TRANSPORT_START_TIMEOUT_MS, result, err))
        return err->code;
    shell->ready = true;
    if (send_command(shell, dir, argv, err) || await_report(shell, -1, result, err))
        return err->code;
    if (result->status != NOT_FOUND_STATUS || result->out.len)
        return 0;
    error_record(err, ERR_UNSUPPORTED, 0, "there is no Slurm here: %s is not found", program);
    return error_hint(err, "name a cluster's login node; if Slurm is a module, load it in your "
                           "login files there");
}

int shell_result_error(struct shell_result *result, const char *program, struct error *err)
{
    const char *said = buf_text(&result->errors) ? buf_text(&result->errors) : "";
    return error_set(err, ERR_IO, "%s failed with status %d: %.*s", program, result->status,
                     (int)strcspn(said, "\n"), said);
}

void shell_result_free(struct shell_result *result)
{
    buf_free(&result->out);
    buf_free(&result->errors);
}
