/* One login through the system ssh, shared by way of a ControlMaster socket: the user's if their
 * settings name one, else ours. */
#pragma once

#include "base/progress.h"
#include "ssh/link/settings.h"

#include <sys/types.h>

/* Fill in the first three and zero the rest. */
struct master {
    const struct settings *settings;
    struct progress *progress;
    unsigned persist_s;

    char *dir;         /* private, for sockets, locks and logs */
    bool dir_is_spare; /* made for this run, because the usual one is not safe */
    char *path;        /* of the socket in use, as ssh's -S takes it */
    bool ends_with_us;
    bool foreign; /* the user started it, so it may never notice a dead link */
    bool shun_foreign;
    bool fresh; /* the last master_ensure logged in */
};

/* Finds a live master, or logs in to start one, which may prompt. ERR_REFUSED: the login or the
 * host key was refused. ERR_REMOTE: the host cannot be reached. */
int master_ensure(struct master *master, struct error *err);
bool master_is_alive(const struct master *master);
void master_release(struct master *master);

struct master_session {
    const char *command;
    bool is_subsystem;
    int stdio[3]; /* as for process_start */
    /* Unless NULL, the session is the user's own: it keeps their forwarding of keys and displays,
     * and what ssh itself has to say goes to this file. */
    const char *log;
    bool terminal;
};

/* Starts an ssh that runs one session over the master, and can never log in by itself. */
int master_start_session(const struct master *master, const struct master_session *session,
                         pid_t *pid, struct error *err);
/* Reads the error output of such an ssh, which has ended. Returns 0 if its session may have begun.
 * ERR_REFUSED: the server refused it. ERR_REMOTE: the master was gone first. */
int master_check_session(const struct master *master, const char *errors, struct error *err);
