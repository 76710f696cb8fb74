#include "archive/read_settings.h"

#include <stdarg.h>
#include <stdio.h>

int read_settings_check_cancel(const struct read_settings *settings, struct error *err)
{
    const atomic_bool *cancel = settings->options->cancel;
    if (cancel && atomic_load(cancel))
        return error_set(err, ERR_CANCELLED, "reading %s was interrupted", settings->name);
    return 0;
}

void archive_record_damage(struct error *err, const char *name, const char *format, ...)
{
    char cause[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_record(err, ERR_DAMAGED, 0, "%s is damaged: %s", name, cause);
    error_hint(err, "copy or download it again");
}
