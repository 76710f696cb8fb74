/* Child processes. Arguments go to them as they are, never through a shell. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <sys/types.h>

#define PROCESS_INHERIT (-1)
#define PROCESS_NULL (-2) /* /dev/null */

struct process_spec {
    const char *const *argv; /* NULL-terminated; argv[0] is looked up in PATH */
    const char *const *envp; /* NULL for our own environment */
    int stdio[3];            /* a descriptor, PROCESS_INHERIT or PROCESS_NULL */
};

/* The child starts with no signal blocked and SIGPIPE at its default. */
int process_start(const struct process_spec *spec, pid_t *pid, struct error *err);

/* Waits, and returns the status as a shell would: 128 + N after signal N. */
int process_wait(pid_t pid);

/* Makes this process the parent of its descendants when their own parents end. Only Linux can. */
void process_adopt_orphans(void);
/* Appends a pid_t for each child that has not been waited for. Without /proc it finds none. */
void process_list_children(struct buf *pids);

/* Runs argv to its end with no input, and appends its output to `out` and its error output to
 * `errors` (NULL discards that). A command that ran and failed is no error: see *status. */
int process_capture(const char *const *argv, struct buf *out, struct buf *errors, int *status,
                    struct error *err);
