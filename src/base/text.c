#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* The length of the valid UTF-8 character at `text`, or 0. */
static size_t decode_utf8(const uint8_t *text, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *point = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t len = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    *point &= 0x7fU >> len;
    for (size_t i = 1; i < len; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point < 0xe000;
    return *point < least[len] || *point > 0x10ffff || surrogate ? 0 : len;
}

static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0);
}

bool text_is_utf8(const char *text)
{
    uint32_t point;
    for (size_t len; *text && (len = decode_utf8((const uint8_t *)text, &point));)
        text += len;
    return !*text;
}

void text_put_escaped(struct buf *out, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        uint32_t point;
        size_t len = decode_utf8(at, &point);
        if (len && !is_control(point)) {
            buf_put(out, at, len);
            at += len;
            continue;
        }
        if (*at == '\n' || *at == '\t')
            buf_puts(out, *at == '\n' ? "\\n" : "\\t");
        else
            buf_printf(out, "\\x%02x", *at);
        at++;
    }
}

void text_put_json(struct buf *out, const char *text)
{
    buf_put_u8(out, '"');
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        uint32_t point;
        size_t len = decode_utf8(at, &point);
        if (!len)
            buf_printf(out, "\\udc%02x", *at);
        else if (is_control(point))
            buf_printf(out, "\\u%04" PRIx32, point);
        else if (point == '"' || point == '\\')
            buf_printf(out, "\\%c", *at);
        else
            buf_put(out, at, len);
        at += len ? len : 1;
    }
    buf_put_u8(out, '"');
}

void text_put_shell_word(struct buf *out, const char *text)
{
    buf_put_u8(out, '\'');
    for (; *text; text++) {
        /* Inside single quotes, tcsh still expands '!' and fish still reads '\'. */
        if (strchr("'!\\", *text))
            buf_printf(out, "'\\%c'", *text);
        else
            buf_put_u8(out, (uint8_t)*text);
    }
    buf_put_u8(out, '\'');
}

struct text_short text_size(uint64_t bytes)
{
    struct text_short out;
    if (bytes < 1000) {
        snprintf(out.text, sizeof out.text, "%u B", (unsigned)bytes);
        return out;
    }
    const char *unit = "kMGTPE";
    double value = (double)bytes / 1000;
    for (; value >= 999.5; unit++)
        value /= 1000;
    snprintf(out.text, sizeof out.text, "%.*f %cB", value < 99.95, value, *unit);
    return out;
}

struct text_short text_count(uint64_t count)
{
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct text_short out = {{0}};
    for (int i = 0, at = 0; i < len; i++) {
        if (i && (len - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

struct text_phrase text_count_of(uint64_t count, const char *noun)
{
    struct text_phrase out;
    snprintf(out.text, sizeof out.text, "%s %s%s", text_count(count).text, noun,
             count == 1 ? "" : "s");
    return out;
}

struct text_short text_duration(uint64_t elapsed_ms)
{
    struct text_short out;
    uint64_t s = elapsed_ms / 1000;
    if (s < 60)
        snprintf(out.text, sizeof out.text, "%.*f s", s < 10 ? 2 : 0, (double)elapsed_ms / 1000);
    else if (s < 3600)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " min %02" PRIu64 " s", s / 60, s % 60);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 " h %02" PRIu64 " min", s / 3600,
                 s / 60 % 60);
    return out;
}

/* Takes digits off *text. Returns false if there are none, or too many. */
static bool take_digits(const char **text, uint64_t *out)
{
    const char *start = *text;
    for (*out = 0; **text >= '0' && **text <= '9'; ++*text) {
        unsigned digit = (unsigned)(**text - '0');
        if (*out > (UINT64_MAX - digit) / 10)
            return false;
        *out = *out * 10 + digit;
    }
    return *text != start;
}

bool text_parse_number(const char *text, uint64_t *out)
{
    return take_digits(&text, out) && !*text;
}

/* The factor of a unit such as "M", "MiB" or "MB"; 0 if it is none. */
static uint64_t unit_factor(const char *unit)
{
    static const char letters[] = "kmgt";
    if (!*unit || !strcasecmp(unit, "b"))
        return 1;
    const char *letter = strchr(letters, *unit | 0x20);
    bool decimal = !strcasecmp(unit + 1, "b");
    if (!letter || (unit[1] && !decimal && strcasecmp(unit + 1, "ib")))
        return 0;
    uint64_t factor = 1;
    for (const char *step = letters; step <= letter; step++)
        factor *= decimal ? 1000 : 1024;
    return factor;
}

bool text_parse_size(const char *text, uint64_t *out)
{
    uint64_t whole;
    if (!take_digits(&text, &whole))
        return false;
    double fraction = 0, place = 0.1;
    if (*text == '.') {
        for (text++; *text >= '0' && *text <= '9'; text++) {
            fraction += place * (*text - '0');
            place /= 10;
        }
    }
    uint64_t factor = unit_factor(text);
    if (!factor || whole >= UINT64_MAX / factor)
        return false;
    double part = fraction * (double)factor;
    *out = whole * factor + (uint64_t)part + (part - (double)(uint64_t)part >= 0.5);
    return true;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && !strcmp(text + len - suffix_len, suffix);
}

bool text_lists(const char *list, char separator, const char *item)
{
    size_t len = strlen(item);
    for (const char *at = list; len && (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == separator) && (!at[len] || at[len] == separator))
            return true;
    return false;
}

size_t text_name_len(const char *text)
{
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
}

char *text_format(const char *format, ...)
{
    struct buf out = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&out, format, args);
    va_end(args);
    char *text = buf_text(&out);
    if (!text)
        buf_free(&out);
    return text;
}
