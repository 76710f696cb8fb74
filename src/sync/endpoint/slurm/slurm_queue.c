#include "sync/endpoint/slurm/slurm_queue.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Names and paths may hold bars and newlines, so a control character ends each field. */
#define END ":0\x1f"

enum {
    Q_JOB,
    Q_ID,
    Q_INDEX,
    Q_STATE,
    Q_REASON,
    Q_STATUS,
    Q_ELAPSED,
    Q_SUBMITTED,
    Q_ENDED,
    Q_HOST,
    Q_USER,
    Q_NAME,
    Q_WORKDIR,
    Q_STDOUT,
    Q_STDERR,
    Q_SCRIPT,
    Q_FIELDS
};

static const char QUEUE_FORMAT[] =
    "--Format=ArrayJobID" END ",JobID" END ",ArrayTaskID" END ",State" END ",Reason" END
    ",exit_code" END ",TimeUsed" END ",SubmitTime" END ",EndTime" END ",BatchHost" END
    ",UserName" END ",Name" END ",WorkDir" END ",StdOut" END ",StdErr" END ",Command" END;

enum {
    H_JOB,
    H_ID,
    H_STATE,
    H_STATUS,
    H_ELAPSED,
    H_ENDED,
    H_HOST,
    H_FIELDS
};

static const char HISTORY_FORMAT[] = "--format=JobID,JobIDRaw,State,ExitCode,Elapsed,End,NodeList";

static bool cut_fields(char **rest, char end, char **fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *stop = strchr(*rest, end);
        if (!stop && (end != '|' || i + 1 < count))
            return false;
        fields[i] = *rest;
        *rest = stop ? stop + 1 : strchr(*rest, '\0');
        if (stop)
            *stop = '\0';
    }
    return true;
}

static uint64_t number_or_zero(const char *text)
{
    uint64_t number;
    return text_parse_number(text, &number) ? number : 0;
}

/* [[days-]hours:]minutes:seconds */
static uint64_t parse_duration(const char *text)
{
    uint64_t days = 0, seconds = 0;
    for (char *end; *text >= '0' && *text <= '9'; text = end + (*end != '\0')) {
        uint64_t part = strtoull(text, &end, 10);
        if (*end == '-')
            days = part;
        else
            seconds = seconds * 60 + part;
    }
    return days * 86400 + seconds;
}

/* Slurm gives 0 for a job that never ran, and made-up signals for some endings. */
static void set_ending(struct job_task *task, uint64_t code, uint64_t signal, const char *ended)
{
    task->status = signal ? 128 + signal : code;
    if (!job_task_has_ended(task) || signal > 64 ||
        (!task->status && strcmp(task->state, "COMPLETED")))
        task->status = JOB_NO_STATUS;
    task->ended_s = job_task_has_ended(task) ? number_or_zero(ended) : 0;
}

static const char *digits_or_nothing(const char *text)
{
    return text[strspn(text, "0123456789")] ? "" : text;
}

static int add_row(struct queue_rows *rows, const struct queue_row *row, struct error *err)
{
    struct queue_row *items = array_grow(rows->items, &rows->cap, rows->count + 1, sizeof *items);
    if (!items)
        return error_set(err, ERR_NOMEM, "cannot read Slurm's answer");
    rows->items = items;
    items[rows->count++] = *row;
    return 0;
}

int slurm_queue_compare_indices(const char *a, const char *b)
{
    size_t a_len = strlen(a), b_len = strlen(b);
    return a_len == b_len ? strcmp(a, b) : a_len < b_len ? -1 : 1;
}

static int compare_rows(const void *first, const void *second)
{
    const struct queue_row *a = first, *b = second;
    if (a->job_id != b->job_id)
        return a->job_id < b->job_id ? -1 : 1;
    return slurm_queue_compare_indices(a->task.index, b->task.index);
}

static void sort_rows(struct queue_rows *rows)
{
    if (rows->count)
        qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
}

/* To skip a row would be to take its job for ended. */
int slurm_queue_parse(char *text, struct queue_rows *out, struct error *err)
{
    for (char *fields[Q_FIELDS]; strchr(text, '\x1f') || strpbrk(text, "/");) {
        bool whole = cut_fields(&text, '\x1f', fields, Q_FIELDS);
        const char *heading_end = whole ? strrchr(fields[Q_JOB], '\n') : NULL;
        uint64_t job_id = whole ? number_or_zero(heading_end ? heading_end + 1 : fields[Q_JOB]) : 0;
        if (!job_id || *fields[Q_STATE] < 'A') {
            error_record(err, ERR_UNSUPPORTED, 0, "cannot read what squeue prints");
            return error_hint(err, "the job commands need a Slurm whose --Format takes a suffix");
        }
        struct queue_row row = {
            job_id,
            {digits_or_nothing(fields[Q_INDEX]), fields[Q_STATE], "", fields[Q_HOST],
             number_or_zero(fields[Q_ID]), .elapsed_s = parse_duration(fields[Q_ELAPSED])},
            number_or_zero(fields[Q_SUBMITTED]),
            fields[Q_NAME],
            fields[Q_USER],
            fields[Q_WORKDIR],
            {fields[Q_STDOUT], fields[Q_STDERR]},
            fields[Q_SCRIPT],
        };
        if (job_task_waits(&row.task) && strcmp(fields[Q_REASON], "None"))
            row.task.reason = fields[Q_REASON];
        if (!strcmp(row.task.host, "n/a"))
            row.task.host = "";
        uint64_t wait_status = number_or_zero(fields[Q_STATUS]);
        set_ending(&row.task, wait_status >> 8 & 255, wait_status & 127, fields[Q_ENDED]);
        if (add_row(out, &row, err))
            return err->code;
    }
    sort_rows(out);
    return 0;
}

/* "n[07-09,12],m1" gives "n07". */
static const char *first_host(char *list)
{
    char *open = list + strcspn(list, "[, ");
    size_t len = *open == '[' ? strspn(open + 1, "0123456789") : 0;
    memmove(open, open + (len > 0), len);
    open[len] = '\0';
    return strcmp(list, "None") ? list : "";
}

int slurm_queue_parse_history(char *text, struct queue_rows *out, struct error *err)
{
    for (char *line, *fields[H_FIELDS]; (line = text_next_line(&text));) {
        if (!cut_fields(&line, '|', fields, H_FIELDS))
            continue;
        char *index, *signal;
        struct queue_row row = {strtoull(fields[H_JOB], &index, 10)};
        fields[H_STATE][strcspn(fields[H_STATE], " +")] = '\0'; /* "CANCELLED by 1000" */
        row.task = (struct job_task){*index == '_' ? digits_or_nothing(index + 1) : "",
                                     fields[H_STATE],
                                     "",
                                     first_host(fields[H_HOST]),
                                     number_or_zero(fields[H_ID]),
                                     .elapsed_s = parse_duration(fields[H_ELAPSED])};
        if (*index == '+') /* a part of a heterogeneous job */
            row.job_id = row.task.id;
        uint64_t code = strtoull(fields[H_STATUS], &signal, 10);
        set_ending(&row.task, code, *signal ? number_or_zero(signal + 1) : 0, fields[H_ENDED]);
        if (job_task_has_ended(&row.task) && add_row(out, &row, err))
            return err->code;
    }
    sort_rows(out);
    return 0;
}

const struct queue_row *slurm_queue_find(const struct queue_rows *rows, uint64_t job_id,
                                         size_t *count)
{
    size_t low = 0;
    for (size_t high = rows->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (rows->items[middle].job_id < job_id)
            low = middle + 1;
        else
            high = middle;
    }
    for (*count = 0; low + *count < rows->count && rows->items[low + *count].job_id == job_id;)
        ++*count;
    return *count ? rows->items + low : NULL;
}

static int ask(struct slurm_shell *shell, const char *program, const char *const *argv,
               struct arena *memory, char **answer, struct error *err)
{
    struct shell_result result = {0};
    int rc = slurm_shell_run(shell, program, "/", argv, &result, err);
    if (!rc && result.status)
        rc = shell_result_error(&result, program, err);
    if (!rc && !(*answer = arena_strdup(memory, buf_text(&result.out))))
        rc = error_set(err, ERR_NOMEM, "cannot read what %s prints", program);
    shell_result_free(&result);
    return rc;
}

int slurm_queue_ask(struct slurm_shell *shell, const char *cluster, struct arena *memory,
                    struct queue_rows *out, struct error *err)
{
    char user[32], *answer = NULL;
    snprintf(user, sizeof user, "--user=%lu", (unsigned long)getuid());
    /* The user's own filters would hide jobs. */
    const char *argv[] = {"env",
                          "-uSQUEUE_ACCOUNT",
                          "-uSQUEUE_FORMAT",
                          "-uSQUEUE_LICENSES",
                          "-uSQUEUE_NAMES",
                          "-uSQUEUE_PARTITION",
                          "-uSQUEUE_QOS",
                          "SLURM_TIME_FORMAT=%s",
                          "squeue",
                          "--noheader",
                          "--all",
                          "--array",
                          "--states=all",
                          user,
                          QUEUE_FORMAT,
                          *cluster ? "--clusters" : NULL,
                          cluster,
                          NULL};
    int rc = ask(shell, "squeue", argv, memory, &answer, err);
    return rc ? rc : slurm_queue_parse(answer, out, err);
}

static int ask_history(struct slurm_shell *shell, const char *cluster, const char *ids,
                       struct arena *memory, char **answer, struct error *err)
{
    const char *argv[] = {"env",
                          "SLURM_TIME_FORMAT=%s",
                          "sacct",
                          "--noheader",
                          "--allocations",
                          "--parsable2",
                          HISTORY_FORMAT,
                          "--jobs",
                          ids,
                          *cluster ? "--clusters" : NULL,
                          cluster,
                          NULL};
    return ask(shell, "sacct", argv, memory, answer, err);
}

void slurm_queue_ask_history(struct slurm_shell *shell, const char *cluster, const char *ids,
                             struct arena *memory, struct queue_rows *out)
{
    char *answer = NULL;
    struct error ignored;
    if (ask_history(shell, cluster, ids, memory, &answer, &ignored) ||
        slurm_queue_parse_history(answer, out, &ignored))
        out->count = 0;
}

bool slurm_queue_has_history(struct slurm_shell *shell)
{
    struct arena memory = {0};
    struct error ignored;
    char *answer;
    bool works = !ask_history(shell, "", "1", &memory, &answer, &ignored);
    arena_free(&memory);
    return works;
}
