#include "stage/slurm.h"

#include "base/hash.h"
#include "base/process.h"
#include "base/slurm_step.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t number_in(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    uint64_t number;
    return text && text_parse_number(text, &number) ? number : otherwise;
}

uint64_t slurm_job_id(void)
{
    return number_in("SLURM_JOB_ID", number_in("SLURM_JOBID", 0));
}

uint64_t slurm_cluster(void)
{
    const char *name = getenv("SLURM_CLUSTER_NAME");
    return name ? hash64(name, strlen(name)) : 0;
}

uint64_t slurm_nodes_to_reach(void)
{
    uint64_t nodes = number_in("SLURM_JOB_NUM_NODES", 0);
    if (!slurm_job_id() || !nodes || slurm_step_is_ours())
        return 0;
    bool on_login_node = getenv("SLURM_JOB_NODELIST") && !getenv("SLURMD_NODENAME");
    return nodes > 1 || on_login_node ? nodes : 0;
}

uint64_t slurm_memory_bytes(void)
{
    uint64_t mib = number_in("SLURM_MEM_PER_NODE", 0); /* 0 asks for all of it */
    if (!mib)
        mib = number_in("SLURM_MEM_PER_CPU", 0) * number_in("SLURM_CPUS_ON_NODE", 0);
    if (!mib)
        mib = number_in("SLURM_MEM_PER_GPU", 0) * number_in("SLURM_GPUS_ON_NODE", 0);
    return mib && mib < UINT64_MAX >> 20 ? mib << 20 : UINT64_MAX;
}

static bool state_is_over(const char *state)
{
    /* A requeued job is PENDING, and stages again wherever it starts next. */
    static const char *const over[] = {"BOOT_FAIL ", "CANCELLED ", "COMPLETED ",     "DEADLINE ",
                                       "FAILED ",    "NODE_FAIL ", "OUT_OF_MEMORY ", "PENDING ",
                                       "PREEMPTED ", "TIMEOUT "};
    for (size_t i = 0; i < COUNT_OF(over); i++)
        if (text_starts_with(state, over[i]))
            return true;
    return false;
}

bool slurm_answer_shows_life(uint64_t job_id, int status, char *output, const char *errors)
{
    static const char key[] = " JobState=";
    if (status)
        return !strstr(errors, "Invalid job id");

    /* The number of an array brings a line for each of its tasks. */
    char start[48];
    snprintf(start, sizeof start, "JobId=%" PRIu64 " ", job_id);
    for (char *line; (line = text_next_line(&output));) {
        const char *state = text_starts_with(line, start) ? strstr(line, key) : NULL;
        if (state) /* a second one would come from the job's name */
            return !state_is_over(state + strlen(key)) || strstr(state + 1, key);
    }
    return true;
}

bool slurm_job_lives(uint64_t job_id)
{
    if (getenv("SLURM_CLUSTERS")) /* another cluster would answer */
        return true;

    /* Not squeue, where the SQUEUE_* defaults of a user could hide a running job. */
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, job_id);
    const char *argv[] = {"scontrol", "--oneliner", "show", "job", number, NULL};

    struct buf output = {0}, errors = {0};
    struct error ignored;
    int status;
    bool lives = process_capture(argv, &output, &errors, &status, &ignored) || !buf_text(&output) ||
                 !buf_text(&errors) ||
                 slurm_answer_shows_life(job_id, status, buf_text(&output), buf_text(&errors));
    buf_free(&output);
    buf_free(&errors);
    return lives;
}
