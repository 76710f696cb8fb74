#include "cli/json.h"

#include "base/text.h"

#include <assert.h>
#include <inttypes.h>

#define PART_BYTES (64 << 10)

/* Writes all that stands before a value, and returns where the value goes. */
static struct buf *begin_value(struct json *json, const char *key)
{
    struct buf *out = &json->text;
    if (json->depth && json->open[json->depth - 1] == JSON_LINES)
        buf_puts(out, json->after_value ? ",\n" : "\n");
    else if (json->after_value)
        buf_puts(out, json->spaced ? ", " : ",");
    if (key) {
        text_put_json(out, key);
        buf_puts(out, json->spaced ? ": " : ":");
    }
    json->after_value = true;
    return out;
}

void json_open(struct json *json, const char *key, enum json_container container)
{
    assert(json->depth < COUNT_OF(json->open));
    buf_puts(begin_value(json, key), container == JSON_OBJECT ? "{" : "[");
    json->open[json->depth++] = container;
    json->after_value = false;
}

void json_close(struct json *json)
{
    static const char *const ends[] = {
        [JSON_OBJECT] = "}", [JSON_ARRAY] = "]", [JSON_LINES] = "\n]"};
    buf_puts(&json->text, ends[json->open[--json->depth]]);
    json->after_value = true;
}

void json_text(struct json *json, const char *key, const char *text)
{
    if (text)
        text_put_json(begin_value(json, key), text);
    else
        buf_puts(begin_value(json, key), "null");
}

void json_number(struct json *json, const char *key, uint64_t number)
{
    buf_printf(begin_value(json, key), "%" PRIu64, number);
}

void json_signed(struct json *json, const char *key, int64_t number)
{
    buf_printf(begin_value(json, key), "%" PRId64, number);
}

void json_bool(struct json *json, const char *key, bool truth)
{
    buf_puts(begin_value(json, key), truth ? "true" : "false");
}

void json_array_of(struct json *json, const char *key, const struct json *values)
{
    json_open(json, key, JSON_ARRAY);
    buf_put(&json->text, values->text.data, values->text.len);
    json->text.failed |= values->text.failed;
    json_close(json);
}

void json_print_part(struct json *json, struct report *report)
{
    if (json->text.len < PART_BYTES || json->text.failed)
        return;
    report_output(report, &json->text);
    buf_clear(&json->text);
}

void json_print(struct json *json, struct report *report)
{
    while (json->depth)
        json_close(json);
    buf_puts(&json->text, "\n");
    report_output(report, &json->text);
    buf_free(&json->text);
}
