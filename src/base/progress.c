#include "base/progress.h"

#include "base/buf.h"

void progress_expect(struct progress *progress, uint64_t files, uint64_t bytes)
{
    if (!progress)
        return;
    atomic_fetch_add_explicit(&progress->files_total, files, memory_order_relaxed);
    atomic_fetch_add_explicit(&progress->bytes_total, bytes, memory_order_relaxed);
}

void progress_advance(struct progress *progress, uint64_t files, uint64_t bytes)
{
    if (!progress)
        return;
    atomic_fetch_add_explicit(&progress->files_done, files, memory_order_relaxed);
    atomic_fetch_add_explicit(&progress->bytes_done, bytes, memory_order_relaxed);
}

void progress_vnotice(struct progress *progress, enum notice_level level, const char *format,
                      va_list args)
{
    if (!progress || !progress->notify)
        return;
    struct buf message = {0};
    buf_vprintf(&message, format, args);
    const char *text = buf_text(&message);
    progress->notify(progress->context, level, text ? text : "out of memory", "");
    buf_free(&message);
}

void progress_notice(struct progress *progress, enum notice_level level, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    progress_vnotice(progress, level, format, args);
    va_end(args);
}

void progress_error(struct progress *progress, const struct error *err)
{
    if (progress && progress->notify)
        progress->notify(progress->context, NOTICE_ERROR, err->message, err->hint);
}
