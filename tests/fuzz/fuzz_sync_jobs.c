/* Messages about jobs, their records, and what squeue and sacct print. The first byte says which.
 */
#include "fuzz.h"

#include "base/path.h"
#include "sync/endpoint/slurm/job_logs.h"
#include "sync/endpoint/slurm/slurm_queue.h"

#include <string.h>

#define RECORD                                                                                  \
    "hpcsync job 1\nid 7\nname a\\nb\nworkdir /v\nstdout /v/%x-%5A_%a.%N%%\nstderr "            \
    "/v/e\\\\%j\nruns-in .\ntask 1 8 FAILED 3 61 1700000000 n1\ntask 2 7 PENDING - 0 0 - Held " \
    "up\n"

void fuzz_start(void)
{
    fuzz_seed_text("r" RECORD);
    fuzz_seed_text(
        "qCLUSTER: a\n7\0378\0371\037FAILED\037None\037768\0371-02:03:04\0371\0372\037n1\037"
        "me\037a\037/v\037/v/o\037/v/e\037(null)\037\n");
    fuzz_seed_text(
        "h7_[2-9]|7|CANCELLED by 1|0:0|00:00|1|None assigned\n7+1|8|FAILED|0:9|1:02|2|n[07-9]\n");

    struct job_message message = {JOB_FREEZE, .words = {(const char *[]){"job.sh"}, 1}};
    struct buf seed = {0};
    struct error err;
    fuzz_assert(!job_list_parse(&message.jobs, "1", RECORD, &err));
    job_files_add(&message.files,
                  &(struct job_file){"a/b", {(const uint8_t *)"x", 1}, .has_data = true});
    job_files_add(&message.files, &(struct job_file){"/log", .kind = JOB_LOG});
    buf_put_u8(&seed, 'm');
    job_message_encode(&message, &seed);
    fuzz_seed(seed.data, seed.len);
    buf_free(&seed);
    job_message_free(&message);
}

/* What is written can be read again, and then stays the same. */
static void check_record(const struct job_record *job)
{
    struct buf first = {0}, second = {0};
    struct job_list again = {0};
    struct error err;
    fuzz_assert(!path_fault(job->folder) || strlen(job->folder) > PATH_NAME_MAX_BYTES);
    job_record_format(job, &first);
    fuzz_assert(!job_list_parse(&again, job->folder, buf_text(&first), &err));
    job_record_format(again.items, &second);
    fuzz_assert(!strcmp(buf_text(&first), buf_text(&second)));
    fuzz_assert(!job_record_foremost(job, "") == !job->task_count);
    for (size_t i = 0; i < MIN_OF(2 * job->task_count, 8); i++)
        job_logs_expand(job, &job->tasks[i / 2], i % 2, &first);
    buf_free(&first);
    buf_free(&second);
    job_list_free(&again);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct buf text = {0};
    struct job_message message = {0};
    struct queue_rows rows = {0};
    struct error err;
    if (!bytes)
        return;
    buf_put(&text, data + 1, bytes - 1);
    struct cursor in = cursor_over(data + 1, bytes - 1);
    int rc = *data == 'r'   ? job_list_parse(&message.jobs, "1", buf_text(&text), &err)
             : *data == 'q' ? slurm_queue_parse(buf_text(&text), &rows, &err)
             : *data == 'h' ? slurm_queue_parse_history(buf_text(&text), &rows, &err)
                            : job_message_decode(&in, &message, &err);
    for (size_t i = 0; !rc && i < message.jobs.count; i++)
        check_record(&message.jobs.items[i]);
    for (size_t i = 0; !rc && i < message.files.count; i++)
        fuzz_assert(message.files.items[i].kind == JOB_LOG ||
                    !path_fault(message.files.items[i].path));
    for (size_t i = 0, count; !rc && i < rows.count; i++) {
        struct job_record *job = job_list_add(&message.jobs, "1");
        fuzz_assert(job && slurm_queue_find(&rows, rows.items[i].job_id, &count));
        job->tasks = &rows.items[i].task;
        job->task_count = 1;
        check_record(job);
    }
    free(rows.items);
    job_message_free(&message);
    buf_free(&text);
}
