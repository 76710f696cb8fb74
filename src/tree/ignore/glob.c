#include "tree/ignore/glob.h"

#include "base/path.h"

#include <stdint.h>
#include <string.h>

/* The positions in the text that the pattern so far can end at. Only those from `first` to `last`
 * are meaningful, and the set is empty once first > last. */
struct reach {
    const uint8_t *text;
    size_t len, first, last;
    bool at[PATH_MAX_BYTES + 2];
};

struct byte_set {
    uint64_t words[4];
};

static void add_range(struct byte_set *set, unsigned low, unsigned high)
{
    for (unsigned c = low; c <= high; c++)
        set->words[c / 64] |= (uint64_t)1 << (c % 64);
}

/* Adds a class such as "alpha". They are ASCII in every locale, as in git. */
static bool add_named_class(struct byte_set *set, const char *name, size_t len)
{
    static const char *const classes[][2] = {
        {"alnum", "09AZaz"},   {"alpha", "AZaz"},   {"blank", "\t\t  "}, {"cntrl", "\1\37\177\177"},
        {"digit", "09"},       {"graph", "!~"},     {"lower", "az"},     {"print", " ~"},
        {"punct", "!/:@[`{~"}, {"space", "\t\r  "}, {"upper", "AZ"},     {"xdigit", "09AFaf"},
    };
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
        if (strlen(classes[i][0]) != len || strncmp(classes[i][0], name, len))
            continue;
        for (const char *range = classes[i][1]; *range; range += 2)
            add_range(set, (uint8_t)range[0], (uint8_t)range[1]);
        return true;
    }
    return false;
}

/* Takes one byte, which may be escaped. Returns 0 at the end of the pattern. */
static uint8_t take_byte(const char **pattern)
{
    if (**pattern == '\\')
        ++*pattern;
    return **pattern ? (uint8_t) * (*pattern)++ : 0;
}

/* Reads a bracket expression from after its '['. Returns what follows it, or NULL if malformed. */
static const char *parse_brackets(const char *at, struct byte_set *set)
{
    bool negated = *at == '!' || *at == '^';
    at += negated;
    uint8_t previous = 0;
    do {
        const char *close = at[0] == '[' && at[1] == ':' ? strchr(at + 2, ']') : NULL;
        if (close && close > at + 2 && close[-1] == ':') {
            if (!add_named_class(set, at + 2, (size_t)(close - at) - 3))
                return NULL;
            at = close + 1;
            previous = 0;
            continue;
        }
        bool is_range = *at == '-' && previous && at[1] && at[1] != ']';
        at += is_range;
        uint8_t c = take_byte(&at);
        if (!c)
            return NULL;
        add_range(set, is_range ? previous : c, c);
        previous = is_range ? 0 : c;
    } while (*at != ']');
    for (int i = 0; negated && i < 4; i++)
        set->words[i] = ~set->words[i];
    return at + 1;
}

/* Reads what matches one byte. Returns what follows it, or NULL if malformed. */
static const char *parse_single(const char *at, struct byte_set *set)
{
    if (*at != '?' && *at != '[') {
        uint8_t c = take_byte(&at);
        add_range(set, c, c);
        return c ? at : NULL;
    }
    if (*at == '?')
        memset(set, 0xff, sizeof *set);
    at = *at == '?' ? at + 1 : parse_brackets(at + 1, set);
    set->words[0] &= ~((uint64_t)1 << '/');
    return at;
}

static void pass_byte(struct reach *reach, const struct byte_set *set)
{
    size_t first = SIZE_MAX, last = 0;
    for (size_t i = reach->last + 1; i > reach->first; i--) {
        uint8_t c = i <= reach->len ? reach->text[i - 1] : 0;
        reach->at[i] = c && reach->at[i - 1] && (set->words[c / 64] >> (c % 64) & 1);
        if (reach->at[i]) {
            first = i;
            last = last ? last : i;
        }
    }
    reach->first = first;
    reach->last = last;
}

enum span {
    SPAN_NAME,    /* any bytes but a slash */
    SPAN_ALL,     /* any bytes */
    SPAN_FOLDERS, /* nothing, or any bytes that end in a slash */
};

static void pass_span(struct reach *reach, enum span span)
{
    for (size_t i = reach->first + 1; i <= reach->len; i++) {
        bool slash = reach->text[i - 1] == '/';
        bool extends = span == SPAN_ALL || (span == SPAN_NAME ? reach->at[i - 1] && !slash : slash);
        reach->at[i] = extends || (i <= reach->last && reach->at[i]);
    }
    reach->last = reach->len;
}

/* Reads a run of stars, and returns what follows it. */
static const char *parse_stars(const char *pattern, const char *at, enum glob_dialect dialect,
                               enum span *span)
{
    const char *end = at + strspn(at, "*");
    bool starts_component = at == pattern || at[-1] == '/';
    if (end - at == 1) {
        *span = SPAN_NAME;
    } else if (dialect == GLOB_RSYNC) {
        *span = SPAN_ALL;
    } else if (starts_component && *end == '/') {
        *span = SPAN_FOLDERS;
        end++;
    } else {
        bool ends_component = !*end || (end[0] == '\\' && end[1] == '/');
        *span = starts_component && ends_component ? SPAN_ALL : SPAN_NAME;
    }
    return end;
}

bool glob_match(const char *pattern, enum glob_dialect dialect, const char *text, size_t len,
                bool any_depth)
{
    if (len > PATH_MAX_BYTES)
        return false;
    struct reach reach; /* too large to zero for every match */
    reach.text = (const uint8_t *)text;
    reach.len = len;
    reach.first = reach.last = 0;
    reach.at[0] = true;
    if (any_depth)
        pass_span(&reach, SPAN_FOLDERS);

    for (const char *at = pattern; *at;) {
        if (*at == '*') {
            enum span span;
            at = parse_stars(pattern, at, dialect, &span);
            pass_span(&reach, span);
            continue;
        }
        struct byte_set set = {{0}};
        at = parse_single(at, &set);
        if (!at)
            return false;
        pass_byte(&reach, &set);
        if (reach.first > reach.last)
            return false;
    }
    return reach.last == len && reach.at[len];
}
