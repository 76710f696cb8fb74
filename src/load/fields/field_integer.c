/* Fields of one number, written as text: WebDataset's labels. */
#include "load/fields/field.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DIGITS 18
#define SPACES " \t\r\n"

static int settle(struct field_setup *job, struct error *err)
{
    (void)err;
    job->column.type = HPCLOAD_INT64;
    return 0;
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    const char *text = buf_text(&space->reader.file);
    if (!text)
        return error_set(err, ERR_NOMEM, "reading the field '%s'", field->name);

    const char *number = text + strspn(text, SPACES);
    const char *digits = number + (*number == '-');
    size_t len = strspn(digits, "0123456789");
    if (!len || len > MAX_DIGITS ||
        digits + len + strspn(digits + len, SPACES) != text + space->reader.file.len)
        return error_set(err, ERR_DAMAGED, "it does not hold one whole number");
    *(int64_t *)target->out = strtoll(number, NULL, 10);
    return 0;
}

const struct field_kind field_integer = {"label", "cls", .settle = settle, .fill = fill};
