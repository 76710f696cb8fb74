#include "os/node/slurm.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/process.h"
#include "os/slurm_step.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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
    /* An salloc shell is on a login node, or on a node of the job that it was opened in. */
    const char *granted = getenv("SLURM_JOB_NODELIST"), *here = getenv("SLURMD_NODENAME");
    bool elsewhere = granted && (!here || strcmp(here, granted));
    return nodes > 1 || elsewhere || slurm_job_is_heterogeneous() ? nodes : 0;
}

/* Not squeue, where the SQUEUE_* defaults of a user could hide a running job. With SLURM_CLUSTERS,
 * another cluster would answer. Returns false if there is no answer to read. */
static bool ask_about_job(uint64_t job_id, struct buf *output, struct buf *errors, int *status)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, job_id);
    const char *argv[] = {"env",  "-u",  "SLURM_CLUSTERS", "scontrol", "--oneliner", "--details",
                          "show", "job", number,           NULL};
    struct error ignored;
    return !process_capture(argv, output, errors, status, &ignored) && buf_text(output) &&
           buf_text(errors);
}

/* The number of an array brings a line for each of its tasks. */
static const char *line_of_job(uint64_t job_id, char *output)
{
    char start[48];
    snprintf(start, sizeof start, "JobId=%" PRIu64 " ", job_id);
    for (char *line; (line = text_next_line(&output));)
        if (text_starts_with(line, start))
            return line;
    return "";
}

uint64_t slurm_answer_memory_mib(uint64_t job_id, char *output)
{
    /* Each group of nodes has "Nodes=n[1-2] CPU_IDs=0-3 Mem=800". */
    static const char cpus[] = " CPU_IDs=", memory[] = " Mem=";
    uint64_t least = UINT64_MAX;
    for (const char *at = line_of_job(job_id, output); (at = strstr(at, cpus));) {
        at += 1 + strcspn(at + 1, " ");
        if (text_starts_with(at, memory))
            least = MIN_OF(least, strtoull(at + strlen(memory), NULL, 10));
    }
    return least == UINT64_MAX ? 0 : least;
}

static uint64_t memory_by_controller_mib(void)
{
    static atomic_bool asked;
    static _Atomic uint64_t mib;
    if (asked || !slurm_job_id())
        return mib;
    struct buf output = {0}, errors = {0};
    int status;
    if (ask_about_job(slurm_job_id(), &output, &errors, &status) && !status)
        mib = slurm_answer_memory_mib(slurm_job_id(), buf_text(&output));
    asked = true;
    buf_free(&output);
    buf_free(&errors);
    return mib;
}

uint64_t slurm_memory_bytes(void)
{
    uint64_t told = number_in(SLURM_MEMORY_VARIABLE, 0);
    if (told)
        return told;

    const uint64_t claims_mib[] = {
        number_in("SLURM_MEM_PER_NODE", 0), /* 0 asks for all of it */
        number_in("SLURM_MEM_PER_CPU", 0) * number_in("SLURM_CPUS_ON_NODE", 0),
        number_in("SLURM_MEM_PER_GPU", 0) * number_in("SLURM_GPUS_ON_NODE", 0),
    };
    uint64_t least_mib = UINT64_MAX;
    size_t claims = 0;
    for (size_t i = 0; i < COUNT_OF(claims_mib); i++)
        if (claims_mib[i]) {
            least_mib = MIN_OF(least_mib, claims_mib[i]);
            claims++;
        }
    /* A job inherits these from the one that submitted it. But srun takes a lone one for its step's
     * request, which spares the controller a question from each task. */
    if ((claims != 1 || !slurm_step_is_ours()) && memory_by_controller_mib())
        least_mib = memory_by_controller_mib();
    return least_mib < UINT64_MAX >> 20 ? least_mib << 20 : UINT64_MAX;
}

void slurm_put_export_setting(struct buf *out, char *const *settings, size_t count)
{
    const char *before = getenv("SLURM_EXPORT_ENV");
    if (!before || !*before || !strcasecmp(before, "ALL") || !strncasecmp(before, "ALL,", 4))
        return;
    bool none = !strcasecmp(before, "NONE") || !strcasecmp(before, "NIL");
    buf_printf(out, "SLURM_EXPORT_ENV=%s", none ? "" : before);
    /* Names alone, because a value cannot hold a comma there. */
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s%.*s", i || !none ? "," : "", (int)strcspn(settings[i], "="),
                   settings[i]);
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

    /* A second state would come from the job's name. */
    const char *state = strstr(line_of_job(job_id, output), key);
    return !state || !state_is_over(state + strlen(key)) || strstr(state + 1, key);
}

bool slurm_job_lives(uint64_t job_id)
{
    struct buf output = {0}, errors = {0};
    int status;
    bool lives = !ask_about_job(job_id, &output, &errors, &status) ||
                 slurm_answer_shows_life(job_id, status, buf_text(&output), buf_text(&errors));
    buf_free(&output);
    buf_free(&errors);
    return lives;
}
