#include "os/process.h"

#include "os/io.h"
#include "os/platform.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

extern char **environ; /* macOS does not declare it */

/* These helpers return an errno, as posix_spawn does. */
static int plan_stdio(const struct process_spec *spec, posix_spawn_file_actions_t *actions)
{
    int sys = 0;
    for (int fd = 0; fd < 3 && !sys; fd++) {
        if (spec->stdio[fd] == PROCESS_NULL)
            sys = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
        else if (spec->stdio[fd] != PROCESS_INHERIT)
            sys = posix_spawn_file_actions_adddup2(actions, spec->stdio[fd], fd);
    }
    return sys;
}

static int spawn(const struct process_spec *spec, const posix_spawn_file_actions_t *actions,
                 pid_t *pid)
{
    posix_spawnattr_t attributes;
    int sys = posix_spawnattr_init(&attributes);
    if (sys)
        return sys;
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sys = posix_spawnp(pid, spec->argv[0], actions, &attributes, (char *const *)spec->argv,
                       spec->envp ? (char *const *)spec->envp : environ);
    posix_spawnattr_destroy(&attributes);
    return sys;
}

int process_start(const struct process_spec *spec, pid_t *pid, struct error *err)
{
    posix_spawn_file_actions_t actions;
    int sys = posix_spawn_file_actions_init(&actions);
    if (!sys) {
        sys = plan_stdio(spec, &actions);
        if (!sys)
            sys = spawn(spec, &actions, pid);
        posix_spawn_file_actions_destroy(&actions);
    }
    return sys ? error_sys(err, sys, "cannot start %s", spec->argv[0]) : 0;
}

int process_wait(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) < 0) {
        if (errno != EINTR)
            return 127;
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void process_adopt_orphans(void)
{
#ifdef __linux__
    enum {
        SET_CHILD_SUBREAPER = 36 /* since Linux 3.4, but not in the headers of every old system */
    };
    (void)prctl(SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
#endif
}

static bool has_child(idtype_t kind, pid_t pid)
{
    siginfo_t info;
    return !waitid(kind, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT);
}

void process_list_children(struct buf *pids)
{
    DIR *proc = has_child(P_ALL, 0) ? opendir("/proc") : NULL;
    if (!proc)
        return;
    for (const struct dirent *item; (item = readdir(proc));) {
        pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
        if (pid > 0 && has_child(P_PID, pid))
            buf_put(pids, &pid, sizeof pid);
    }
    closedir(proc);
}

/* Reads both pipes to their ends, closing each. Neither may wait for the other. */
static int drain(struct pollfd pipes[2], struct buf *sinks[2])
{
    enum {
        STEP_BYTES = 65536
    };
    while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
        if (poll(pipes, 2, -1) < 0) {
            if (errno == EINTR)
                continue;
            return errno;
        }
        for (int i = 0; i < 2; i++) {
            if (!pipes[i].revents || !sinks[i])
                continue;
            uint8_t *space = buf_reserve(sinks[i], STEP_BYTES);
            if (!space)
                return ENOMEM;
            ssize_t got = read(pipes[i].fd, space, STEP_BYTES);
            if (got > 0)
                sinks[i]->len += (size_t)got;
            else if (got == 0)
                io_close(&pipes[i].fd);
            else if (errno != EINTR)
                return errno;
        }
    }
    return 0;
}

int process_capture(const char *const *argv, struct buf *out, struct buf *errors, int *status,
                    struct error *err)
{
    int out_pipe[2] = {-1, -1}, error_pipe[2] = {-1, -1};
    pid_t pid = -1;
    int rc;
    if (platform_pipe(out_pipe) || (errors && platform_pipe(error_pipe))) {
        rc = error_sys(err, errno, "cannot start %s", argv[0]);
    } else {
        struct process_spec spec = {
            .argv = argv,
            .stdio = {PROCESS_NULL, out_pipe[1], errors ? error_pipe[1] : PROCESS_NULL},
        };
        rc = process_start(&spec, &pid, err);
    }
    io_close(&out_pipe[1]);
    io_close(&error_pipe[1]);

    struct pollfd pipes[2] = {{out_pipe[0], POLLIN, 0}, {error_pipe[0], POLLIN, 0}};
    int sys = rc ? 0 : drain(pipes, (struct buf *[]){out, errors});
    io_close(&pipes[0].fd);
    io_close(&pipes[1].fd);
    if (rc)
        return rc;
    *status = process_wait(pid);
    return sys ? error_sys(err, sys, "cannot read the output of %s", argv[0]) : 0;
}
