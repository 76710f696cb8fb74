#include "sync/endpoint/slurm/job_logs.h"

#include "base/hash.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REPLY_BYTES ((size_t)4 << 20)
#define TAIL_BYTES 256
#define NO_INDEX 4294967294U
#define PADDING_MAX 10

static bool put_specifier(const struct job_record *job, const struct job_task *task, char letter,
                          int width, struct buf *out)
{
    uint64_t index = *task->index ? strtoull(task->index, NULL, 10) : NO_INDEX;
    const char *text = letter == '%'   ? "%"
                       : letter == 's' ? "batch"
                       : letter == 'u' ? job->user
                       : letter == 'x' ? job->name
                                       : NULL;
    if (text)
        buf_puts(out, text);
    else if (letter == 'N')
        buf_printf(out, "%.*s", (int)strcspn(task->host, "."), task->host);
    else if (letter && strchr("AabJjnt", letter))
        buf_printf(out, "%0*" PRIu64, width,
                   letter == 'A'                    ? job->id
                   : letter == 'a'                  ? index
                   : letter == 'b'                  ? index % 10
                   : letter == 'J' || letter == 'j' ? task->id
                                                    : 0);
    else
        return false;
    return true;
}

/* See "filename pattern" in sbatch(1). A backslash anywhere turns the specifiers off. */
void job_logs_expand(const struct job_record *job, const struct job_task *task, int stream,
                     struct buf *out)
{
    const char *at = job->logs[stream];
    if (text_starts_with(at, job->workdir)) {
        buf_puts(out, job->workdir);
        at += strlen(job->workdir);
    }
    bool is_plain = strchr(at, '\\');
    for (; *at; at++) {
        size_t digits = *at == '%' ? strspn(at + 1, "0123456789") : 0;
        int width = digits ? (int)MIN_OF(strtoul(at + 1, NULL, 10), PADDING_MAX) : 0;
        if (*at == '%' && !is_plain && put_specifier(job, task, at[1 + digits], width, out))
            at += 1 + digits;
        else if (*at != '\\' || *++at)
            buf_put_u8(out, *at);
        else
            break;
    }
}

static uint64_t tail_hash(int fd, uint64_t end)
{
    uint8_t tail[TAIL_BYTES];
    size_t len = MIN_OF(end, sizeof tail);
    return io_pread(fd, tail, len, end - len) == (ssize_t)len ? hash64(tail, len) : 0;
}

/* A job that is requeued writes its log anew, which may by now be longer than it was. */
static int read_log(struct job_file log, const struct job_file *known, bool whole_lines,
                    size_t *room, struct job_message *reply, struct error *err)
{
    int fd = io_open_at(AT_FDCWD, log.path, O_NONBLOCK);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) || !S_ISREG(st.st_mode)) {
        int rc = fd >= 0 || errno == ENOENT || errno == ENOTDIR || errno == ESTALE
                     ? 0
                     : error_sys(err, errno, "cannot open %s", log.path);
        io_close(&fd);
        return rc;
    }
    log.mark = known && tail_hash(fd, known->size) != known->hash;
    uint64_t start = known && !log.mark ? known->size : 0;
    size_t wanted = (uint64_t)st.st_size > start ? MIN_OF(st.st_size - start, *room) : 0;
    reply->flag |= start + wanted < (uint64_t)st.st_size;
    uint8_t *data = malloc(wanted + 1);
    ssize_t got = data ? io_pread(fd, data, wanted, start) : -1;
    int rc = got < 0 ? error_sys(err, errno, "cannot read %s", log.path) : 0;
    while (whole_lines && got > 0 && (size_t)got < REPLY_BYTES && data[got - 1] != '\n' &&
           data[got - 1] != '\r')
        got--;
    if (got > 0 || (!rc && (!known || log.mark))) {
        log.data = (struct bytes){data, got};
        log.size = start + got;
        log.hash = tail_hash(fd, log.size);
        job_files_add(&reply->files, &log);
        *room -= got;
    }
    free(data);
    io_close(&fd);
    return rc;
}

int job_logs_read(const struct job_record *job, struct job_message *request,
                  struct job_message *reply, struct error *err)
{
    const char *index = request->words.count ? request->words.items[0] : "";
    struct strmap seen = {0};
    struct buf path = {0};
    size_t room = REPLY_BYTES;
    int rc = 0;
    job_files_sort(&request->files);
    for (size_t i = 0; !rc && i < 2 * job->task_count; i++) {
        const struct job_task *task = &job->tasks[i / 2];
        /* Under a fixed name, what lies there before the start is an earlier job's. */
        if ((*index && strcmp(index, task->index)) || job_task_waits(task) ||
            (!*task->host && !strcmp(task->state, "CANCELLED")))
            continue;
        buf_clear(&path);
        job_logs_expand(job, task, i % 2, &path);
        struct strmap_item *item =
            buf_text(&path) ? strmap_add(&seen, buf_text(&path), path.len) : NULL;
        if (!item)
            rc = error_set(err, ERR_NOMEM, "cannot read the logs");
        else if (!item->number++)
            rc = read_log(
                (struct job_file){item->key, .mode = i % 2, .kind = JOB_LOG, .has_data = true},
                job_files_find(&request->files, item->key),
                !*index && job->task_count > 1 && !job_task_has_ended(task), &room, reply, err);
    }
    buf_free(&path);
    strmap_free(&seen);
    return rc;
}
