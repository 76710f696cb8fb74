#include "sync/endpoint/slurm/job_record.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define HEADING "hpcsync job "
#define AT(member) offsetof(struct job_record, member)

static const struct record_key {
    const char *name;
    size_t offset;
    bool is_number;
} KEYS[] = {
    {"id", AT(id), true},     {"cluster", AT(cluster)},       {"name", AT(name)},
    {"user", AT(user)},       {"command", AT(command)},       {"submitted", AT(submitted_s), true},
    {"commit", AT(commit)},   {"dirty", AT(dirty), true},     {"runs-in", AT(runs_in)},
    {"live", AT(live), true}, {"cleared", AT(cleared), true}, {"workdir", AT(workdir)},
    {"stdout", AT(logs[0])},  {"stderr", AT(logs[1])},
};

static void *member(const struct job_record *job, const struct record_key *key)
{
    return (char *)job + key->offset;
}

struct job_record *job_list_add(struct job_list *list, const char *folder)
{
    struct job_record *items = array_grow(list->items, &list->cap, list->count + 1, sizeof *items);
    if (items)
        list->items = items;
    folder = items ? arena_strdup(&list->memory, folder) : NULL;
    if (!folder)
        return NULL;
    struct job_record *job = &items[list->count++];
    *job = (struct job_record){folder};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (!KEYS[i].is_number)
            *(const char **)member(job, &KEYS[i]) = "";
    return job;
}

void job_list_free(struct job_list *list)
{
    free(list->items);
    arena_free(&list->memory);
    *list = (struct job_list){0};
}

/* ---- Writing ---- */

static void put_value(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\\' || *text == '\n')
            buf_put_u8(out, '\\');
        buf_put_u8(out, *text == '\n' ? 'n' : *text);
    }
    buf_put_u8(out, '\n');
}

static void put_word(struct buf *out, const char *text)
{
    int len = (int)strcspn(text, " \n");
    buf_printf(out, " %.*s", len ? len : 1, len ? text : "-");
}

void job_record_format(const struct job_record *job, struct buf *out)
{
    buf_printf(out, HEADING "%d\n", JOB_RECORD_VERSION);
    for (const struct record_key *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++) {
        if (key->is_number) {
            buf_printf(out, "%s %" PRIu64 "\n", key->name, *(uint64_t *)member(job, key));
        } else if (**(const char **)member(job, key)) {
            buf_printf(out, "%s ", key->name);
            put_value(out, *(const char **)member(job, key));
        }
    }
    for (size_t i = 0; i < job->task_count; i++) {
        const struct job_task *task = &job->tasks[i];
        buf_puts(out, "task");
        put_word(out, task->index);
        buf_printf(out, " %" PRIu64, task->id);
        put_word(out, task->state);
        if (task->status == JOB_NO_STATUS)
            buf_puts(out, " -");
        else
            buf_printf(out, " %" PRIu64, task->status);
        buf_printf(out, " %" PRIu64 " %" PRIu64, task->elapsed_s, task->ended_s);
        put_word(out, task->host);
        buf_puts(out, *task->reason ? " " : "");
        put_value(out, task->reason);
    }
}

/* ---- Reading ---- */

static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool escaped = *from == '\\' && from[1];
        from += escaped;
        *to++ = (char)(escaped && *from == 'n' ? '\n' : *from);
    }
    *to = '\0';
    return text;
}

/* A dash stands for an empty word. */
static const char *cut_word(char **rest)
{
    char *word = *rest, *end = word + strcspn(word, " ");
    *rest = end + (*end == ' ');
    *end = '\0';
    return strcmp(word, "-") ? word : "";
}

bool job_task_parse(char *line, struct job_task *out)
{
    *out = (struct job_task){cut_word(&line), .status = JOB_NO_STATUS};
    bool ok = text_parse_number(cut_word(&line), &out->id);
    out->state = cut_word(&line);
    const char *status = cut_word(&line);
    ok = ok && *out->state && (!*status || text_parse_number(status, &out->status)) &&
         text_parse_number(cut_word(&line), &out->elapsed_s) &&
         text_parse_number(cut_word(&line), &out->ended_s);
    out->host = cut_word(&line);
    out->reason = unescape(line);
    return ok && !out->index[strspn(out->index, "0123456789")];
}

/* A key that we do not know is a later release's, which keeps the version if we may ignore it. */
static bool take_line(struct job_record *job, char *line)
{
    const char *name = cut_word(&line);
    if (!strcmp(name, "task"))
        return job_task_parse(line, &job->tasks[job->task_count++]);
    for (const struct record_key *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++) {
        if (strcmp(name, key->name))
            continue;
        if (key->is_number)
            return text_parse_number(line, member(job, key));
        *(const char **)member(job, key) = unescape(line);
    }
    return true;
}

static bool is_folder_name(const char *name)
{
    return *name && *name != '.' && !strchr(name, '/');
}

int job_list_parse(struct job_list *list, const char *folder, const char *text, struct error *err)
{
    size_t most_tasks = 1;
    for (const char *at = text; (at = strstr(at, "\ntask")); at++)
        most_tasks++;
    char *rest = arena_strdup(&list->memory, text);
    struct job_task *tasks = rest ? arena_alloc(&list->memory, most_tasks * sizeof *tasks) : NULL;
    struct job_record *job = tasks ? job_list_add(list, folder) : NULL;
    if (!job)
        return error_set(err, ERR_NOMEM, "cannot read the record of %s", folder);
    job->tasks = tasks;

    uint64_t version = 0;
    char *line = text_next_line(&rest);
    bool ok = line && text_starts_with(line, HEADING) &&
              text_parse_number(line + strlen(HEADING), &version) &&
              version == JOB_RECORD_VERSION && text_ends_with(text, "\n");
    while (ok && (line = text_next_line(&rest)))
        ok = take_line(job, line);
    if (ok && is_folder_name(folder) &&
        (!*job->runs_in || !strcmp(job->runs_in, JOB_RUNS_LIVE) || is_folder_name(job->runs_in)))
        return 0;
    list->count--;
    if (version > JOB_RECORD_VERSION)
        return error_set(err, ERR_TOO_NEW,
                         "a later release wrote the record of %s: upgrade hpcsync", folder);
    return error_set(err, ERR_DAMAGED, "the record of %s is damaged", folder);
}

/* ---- States ---- */

bool job_task_has_ended(const struct job_task *task)
{
    return text_lists("COMPLETED FAILED CANCELLED TIMEOUT OUT_OF_MEMORY NODE_FAIL BOOT_FAIL "
                      "DEADLINE PREEMPTED REVOKED UNKNOWN",
                      ' ', task->state);
}

bool job_task_waits(const struct job_task *task)
{
    return text_lists("PENDING CONFIGURING REQUEUED REQUEUE_HOLD REQUEUE_FED SPECIAL_EXIT "
                      "RESV_DEL_HOLD",
                      ' ', task->state);
}

uint64_t job_record_ended_s(const struct job_record *job)
{
    uint64_t last_s = 0;
    for (size_t i = 0; i < job->task_count; i++) {
        if (!job_task_has_ended(&job->tasks[i]))
            return 0;
        last_s = MAX_OF(last_s, MAX_OF(job->tasks[i].ended_s, 1));
    }
    return last_s;
}

static int urgency(const struct job_task *task)
{
    if (!job_task_has_ended(task))
        return job_task_waits(task) ? 3 : 4;
    return !strcmp(task->state, "COMPLETED") ? 0 : !strcmp(task->state, "CANCELLED") ? 1 : 2;
}

const struct job_task *job_record_foremost(const struct job_record *job, const char *index)
{
    const struct job_task *best = NULL;
    for (size_t i = 0; i < job->task_count; i++) {
        const struct job_task *task = &job->tasks[i];
        if ((!*index || !strcmp(index, task->index)) && (!best || urgency(task) > urgency(best)))
            best = task;
    }
    return best;
}
