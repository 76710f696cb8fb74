#include "cli/report.h"

#include "base/text.h"
#include "cli/private.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/ticker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_INTERVAL_MS 200
#define LOG_INTERVAL_MS 30000
#define ERASE_LINE "\r\033[K"

struct report {
    const char *program;
    bool quiet, verbose;
    bool draws, colours; /* on stderr */
    bool escapes_results;
    struct progress progress;
    struct ticker ticker;
    struct buf label; /* this and the start change only while the ticker is stopped */
    uint64_t started_ms;

    pthread_mutex_t lock; /* guards stderr and all below */
    bool bar_showing;
    int lost_output; /* the errno of the first failure on stdout */
    bool told_of_loss;
};

/* Call these with the lock held. Nothing can be done about a failure to write to stderr. */
static void put_stderr(const char *text)
{
    io_write(STDERR_FILENO, text, strlen(text));
}

static void erase_bar(struct report *report)
{
    if (report->bar_showing)
        put_stderr(ERASE_LINE);
    report->bar_showing = false;
}

static void put_line(const struct report *report, struct buf *out, const char *tag,
                     const char *colour, const char *text)
{
    buf_printf(out, "%s: ", report->program);
    if (tag && report->colours)
        buf_printf(out, "\033[%sm%s:\033[0m ", colour, tag);
    else if (tag)
        buf_printf(out, "%s: ", tag);
    text_put_escaped(out, text);
    buf_put_u8(out, '\n');
}

static void notify(void *context, enum notice_level level, const char *message, const char *hint)
{
    struct report *report = context;
    if ((level == NOTICE_DETAIL && !report->verbose) || (level >= NOTICE_INFO && report->quiet))
        return;
    /* One write, so that the lines of parallel tasks do not mix in a job's log. */
    struct buf out = {0};
    const char *tag = level == NOTICE_ERROR ? "error" : level == NOTICE_WARNING ? "warning" : NULL;
    put_line(report, &out, tag, level == NOTICE_ERROR ? "1;31" : "1;33", message);
    if (hint && *hint)
        put_line(report, &out, "hint", "36", hint);
    const char *text = buf_text(&out);

    pthread_mutex_lock(&report->lock);
    erase_bar(report);
    put_stderr(text ? text : "error: out of memory\n");
    pthread_mutex_unlock(&report->lock);
    buf_free(&out);
}

struct report *report_new(const char *program, bool quiet, bool verbose)
{
    struct report *report = calloc(1, sizeof *report);
    if (!report)
        return NULL;
    const char *terminal = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    report->program = program;
    report->quiet = quiet;
    report->verbose = verbose;
    report->draws = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb");
    report->colours = report->draws && !(no_colour && *no_colour);
    report->escapes_results = isatty(STDOUT_FILENO);
    report->progress.notify = notify;
    report->progress.context = report;
    pthread_mutex_init(&report->lock, NULL);
    return report;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    report_stop(report);
    pthread_mutex_destroy(&report->lock);
    buf_free(&report->label);
    free(report);
}

struct progress *report_progress(struct report *report)
{
    return &report->progress;
}

/* ---- Progress ---- */

static void show_progress(void *context)
{
    struct report *report = context;
    pthread_mutex_lock(&report->lock);
    struct winsize window = {0};
    if (report->draws && (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) || window.ws_col < 2))
        window.ws_col = 80;
    char meter[256], line[sizeof meter + 64];
    const char *label = buf_text(&report->label);
    /* The last column stays free, because some terminals wrap when it is written. */
    progress_line(meter, sizeof meter, label ? label : "", &report->progress,
                  platform_now_ms() - report->started_ms, window.ws_col ? window.ws_col - 1U : 0);
    if (report->draws)
        snprintf(line, sizeof line, "\r%s\033[K", meter);
    else
        snprintf(line, sizeof line, "%.32s: %s\n", report->program, meter);
    put_stderr(line);
    report->bar_showing = report->draws;
    pthread_mutex_unlock(&report->lock);
}

void report_start(struct report *report, const char *label)
{
    report_stop(report);
    struct progress *progress = &report->progress;
    progress->files_done = progress->files_total = 0;
    progress->bytes_done = progress->bytes_total = 0;
    if (report->quiet)
        return;
    buf_clear(&report->label);
    text_put_escaped(&report->label, label);
    report->started_ms = platform_now_ms();
    struct error ignored; /* the work can do without its display */
    (void)ticker_start(&report->ticker, show_progress, report,
                       report->draws ? BAR_INTERVAL_MS : LOG_INTERVAL_MS, &ignored);
}

void report_stop(struct report *report)
{
    ticker_stop(&report->ticker);
    pthread_mutex_lock(&report->lock);
    erase_bar(report);
    pthread_mutex_unlock(&report->lock);
}

/* ---- Messages and results ---- */

void report_say(struct report *report, enum notice_level level, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    progress_vnotice(&report->progress, level, format, args);
    va_end(args);
}

int report_error(struct report *report, const struct error *err)
{
    progress_error(&report->progress, err);
    return err->code == ERR_USAGE ? EXIT_USAGE : EXIT_FAILED;
}

static void put_stdout(struct report *report, const void *data, size_t bytes, const char *end)
{
    pthread_mutex_lock(&report->lock);
    erase_bar(report);
    bool written =
        (!bytes || fwrite(data, bytes, 1, stdout)) && (!end || fputc(*end, stdout) != EOF);
    if (!written && !report->lost_output)
        report->lost_output = errno;
    pthread_mutex_unlock(&report->lock);
}

void report_output(struct report *report, const struct buf *output)
{
    if (!output->failed) {
        put_stdout(report, output->data, output->len, NULL);
        return;
    }
    pthread_mutex_lock(&report->lock);
    report->lost_output = ENOMEM;
    pthread_mutex_unlock(&report->lock);
}

void report_result(struct report *report, const char *text, char end)
{
    if (!report->escapes_results) {
        put_stdout(report, text, strlen(text), &end);
        return;
    }
    struct buf escaped = {0};
    text_put_escaped(&escaped, text);
    buf_put_u8(&escaped, (uint8_t)end);
    report_output(report, &escaped);
    buf_free(&escaped);
}

bool report_flush(struct report *report)
{
    pthread_mutex_lock(&report->lock);
    errno = EIO;
    if ((fflush(stdout) || ferror(stdout)) && !report->lost_output)
        report->lost_output = errno;
    int sys = report->lost_output;
    /* A reader that has seen enough, such as head, needs no message. */
    bool tell = sys && sys != EPIPE && !report->told_of_loss;
    report->told_of_loss = sys;
    pthread_mutex_unlock(&report->lock);
    if (tell)
        report_say(report, NOTICE_ERROR, "cannot write the output: %s", strerror(sys));
    return !sys;
}
