/* No variable tells a task from a batch script that inherited a task's variables, but Slurm runs a
 * daemon for each step on each of its nodes. The daemon is the parent of SLURM_TASK_PID, calls
 * itself "slurmstepd: [JOB.STEP]", and listens on the socket SPOOL/NODE_JOB.STEP. Under hidepid=2
 * only the socket can be seen. */
#include "os/slurm_step.h"

#include "base/text.h"
#include "os/liveness.h"
#include "os/platform.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* Higher numbers stand for the batch script, salloc's shell and their like. */
#define STEP_ID_MAX 0xfffffff0
#define DAEMON_TITLE "slurmstepd: ["
/* Start times and file times each go in ticks of up to 10 ms. */
#define CLOCK_SLACK_MS 25

struct claimed_step {
    uint64_t job, step, task_pid;
};

static uint64_t claimed_job(void)
{
    return platform_env_number("SLURM_JOB_ID", platform_env_number("SLURM_JOBID", 0));
}

bool slurm_job_is_heterogeneous(void)
{
    /* The second name is that of Slurm before 20.02. */
    uint64_t first = platform_env_number("SLURM_JOB_ID_HET_GROUP_0",
                                         platform_env_number("SLURM_JOB_ID_PACK_GROUP_0", 0));
    return first && first == claimed_job();
}

/* `name` starts with JOB.STEP. The tasks of a heterogeneous job all claim its first component. */
static bool names_step(const char *name, const struct claimed_step *claimed)
{
    char *end;
    bool same_job = strtoull(name, &end, 10) == claimed->job || slurm_job_is_heterogeneous();
    return same_job && *end == '.' && isdigit((unsigned char)end[1]) &&
           strtoull(end + 1, NULL, 10) == claimed->step;
}

/* A batch script may have started a step of the number that it inherited. It is older than that
 * step's socket, and the step's tasks are not. */
static bool task_predates(const char *socket_path, const struct claimed_step *claimed)
{
    struct stat st;
    struct timespec now;
    if (platform_env_number("SLURM_PROCID", 0) || stat(socket_path, &st) ||
        clock_gettime(CLOCK_REALTIME, &now))
        return false;
    struct timespec made = platform_mtime(&st);
    int64_t socket_age_ms =
        (now.tv_sec - made.tv_sec) * 1000 + (now.tv_nsec - made.tv_nsec) / 1000000;
    return socket_age_ms >= 0 &&
           liveness_age_ms(claimed->task_pid) > (uint64_t)socket_age_ms + CLOCK_SLACK_MS;
}

static bool sockets_allow(const struct claimed_step *claimed)
{
    const char *node = getenv("SLURMD_NODENAME");
    FILE *sockets = node ? fopen("/proc/net/unix", "re") : NULL;
    if (!sockets)
        return true;

    bool allowed = true;
    for (char line[512]; fgets(line, sizeof line, sockets);) {
        line[strcspn(line, "\n")] = '\0';
        const char *slash = strrchr(line, '/');
        const char *rest =
            slash && text_starts_with(slash + 1, node) ? slash + 1 + strlen(node) : "";
        if (rest[0] != '_' || !isdigit((unsigned char)rest[1]))
            continue;
        allowed = names_step(rest + 1, claimed) && !task_predates(strchr(line, '/'), claimed);
        if (allowed)
            break;
    }
    fclose(sockets);
    return allowed;
}

bool slurm_step_is_ours(void)
{
    struct claimed_step claimed = {
        .job = claimed_job(),
        .step =
            platform_env_number("SLURM_STEP_ID", platform_env_number("SLURM_STEPID", UINT64_MAX)),
        .task_pid = platform_env_number("SLURM_TASK_PID", 0),
    };
    if (claimed.step > STEP_ID_MAX)
        return false;

    char title[128];
    uint64_t daemon = liveness_parent(claimed.task_pid);
    if (daemon && liveness_title(daemon, title, sizeof title) &&
        text_starts_with(title, DAEMON_TITLE))
        return names_step(title + strlen(DAEMON_TITLE), &claimed);
    return sockets_allow(&claimed);
}
