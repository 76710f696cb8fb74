/* Who is using a staged copy. A lease is a small file beside the copy that names a Slurm job or,
 * outside one, a login session. It is live unless that is proven to have ended. */
#pragma once

#include "base/buf.h"
#include "os/liveness.h"

#define LEASE_PREFIX "lease."
#define LEASE_ANCESTORS_MAX 64

enum lease_kind {
    LEASE_EXTRACT,     /* `processes` are the `extract` and its ancestors, nearest first */
    LEASE_RUN,         /* `processes` is the `run` that will release it */
    LEASE_DISTANT_RUN, /* that `run` is on another node */
};

struct lease {
    enum lease_kind kind;
    struct pid_space space;
    uint64_t cluster, job; /* `job` is 0 outside one */
    struct process_id session;
    struct process_id processes[LEASE_ANCESTORS_MAX];
    size_t process_count;
};

struct lease_name {
    char text[48];
};

/* The lease of this process. */
void lease_describe(enum lease_kind kind, struct lease *out);
/* The file that the command with this `token` uses on this host. */
struct lease_name lease_name(uint64_t token);

/* Whether `name` is `prefix` and then what lease_name puts after its own. */
bool lease_is_named(const char *name, const char *prefix);

void lease_encode(const struct lease *lease, struct buf *out);
/* Returns 0, ERR_DAMAGED or ERR_TOO_NEW. */
int lease_decode(const void *data, size_t bytes, struct lease *out);

struct lease_holder {
    char text[48]; /* "job 123"; empty for nobody */
};

/* Finds a live lease in `dir`, and removes the dead ones that it meets. Unless `reach` is 0, the
 * caller's own go too: those of its job or session, except where a process that still runs took
 * them and is not among the first `reach` of the caller and its ancestors. It needs the copy's
 * lock. */
int lease_find_live(const char *dir, size_t reach, struct lease_holder *holder, struct error *err);
/* Lowers `*reach` to the nearest of those processes that has taken a lease in `dir`. So a script
 * that cleans up after itself leaves alone the data of the script that started it. */
int lease_narrow_reach(const char *dir, size_t *reach, struct error *err);
