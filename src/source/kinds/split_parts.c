#include "source/kinds/split_parts.h"

#include "archive/tar/tar_scan.h"
#include "base/buf.h"
#include "base/path.h"
#include "base/text.h"
#include "source/indexed/file_version.h"
#include "source/kinds/source_format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    COUNTER_LIMIT = 12,
    /* How far past the last part we look for more. A wider gap shows as an archive cut short. */
    GAP_LIMIT = 26,
};

/* A path that ends with a counter. */
struct part_name {
    char text[4096 + 2 * COUNTER_LIMIT];
    char *counter;
    char low, high; /* of its digits */
};

static bool in_range(char c, char low, char high)
{
    return c >= low && c <= high;
}

/* Returns false unless a counter follows a dot, a dash, an underscore or "part". */
static bool parse(const char *path, struct part_name *out)
{
    size_t len = strlen(path), at = len;
    if (!len || len >= sizeof out->text - 2 * COUNTER_LIMIT)
        return false;
    bool digits = in_range(path[len - 1], '0', '9');
    out->low = digits ? '0' : 'a';
    out->high = digits ? '9' : 'z';
    while (at && in_range(path[at - 1], out->low, out->high))
        at--;
    if (!digits && len - at >= 6 && !strncmp(path + at, "part", 4))
        at += 4;

    memcpy(out->text, path, len + 1);
    out->counter = out->text + at;
    bool marked =
        (at && strchr(".-_", path[at - 1])) || (at >= 4 && !strncmp(path + at - 4, "part", 4));
    return marked && len - at >= (digits ? 1 : 2) && len - at <= COUNTER_LIMIT;
}

static bool exists(const char *path)
{
    struct stat st;
    return !stat(path, &st) && S_ISREG(st.st_mode);
}

static void increment(struct part_name *path)
{
    size_t len = strlen(path->counter), at = len;
    while (at && path->counter[at - 1] == path->high)
        path->counter[--at] = path->low;
    if (at) {
        path->counter[at - 1]++;
    } else if (len < 2 * COUNTER_LIMIT - 2) {
        path->counter[0] = (char)(path->low + 1);
        path->counter[len] = path->low;
        path->counter[len + 1] = '\0';
        return;
    }

    /* GNU split goes from yz to zaaa, and from 89 to 9000, unless it was given a width. */
    const char highest[] = {path->high, '\0'};
    if (at && at == strspn(path->counter, highest) && len < 2 * COUNTER_LIMIT - 3 &&
        !exists(path->text)) {
        memcpy(path->counter + len, (char[]){path->low, path->low, '\0'}, 3);
        if (!exists(path->text))
            path->counter[len] = '\0';
    }
}

/* Moves to the first part. If there is none, it is left at the name that one would have. */
static bool rewind_to_first(struct part_name *path)
{
    bool digits = path->low == '0';
    size_t width = strlen(path->counter);
    size_t least = !digits ? 2 : path->counter[0] == '0' ? width : 1;
    for (size_t len = width; len >= least; len--) {
        memset(path->counter, path->low, len);
        path->counter[len] = '\0';
        if (exists(path->text))
            return true;
        path->counter[len - 1] = (char)(path->low + digits);
        if (digits && exists(path->text))
            return true;
    }
    return false;
}

static int add(struct split_parts *parts, const char *path, struct error *err)
{
    struct stat st;
    if (stat(path, &st))
        return error_sys(err, errno, "cannot read %s", path);
    struct input_part *grown =
        array_grow(parts->parts, &parts->cap, parts->count + 1, sizeof *grown);
    if (grown)
        parts->parts = grown;
    const char *copy = arena_strdup(&parts->strings, path);
    if (!grown || !copy)
        return error_set(err, ERR_NOMEM, "opening %s", path);
    grown[parts->count++] = (struct input_part){copy, parts->bytes, (uint64_t)st.st_size};
    parts->bytes += (uint64_t)st.st_size;
    parts->versions += file_version_of_stat(&st);
    return 0;
}

/* One file as an input, through `part`. A file that cannot be read counts as empty. */
static struct input input_of(const char *path, struct input_part *part)
{
    struct stat st;
    *part = (struct input_part){path, 0, stat(path, &st) ? 0 : (uint64_t)st.st_size};
    return (struct input){path, part->bytes, -1, part, 1};
}

static const struct source_format *format_of(const char *path)
{
    struct input_part part;
    struct input input = input_of(path, &part);
    uint8_t start[SOURCE_FORMAT_HEAD_BYTES];
    size_t bytes = MIN_OF(sizeof start, input.bytes);
    struct error ignored;
    return input_read(&input, 0, start, bytes, &ignored) ? NULL : source_format_of(start, bytes);
}

static int pass(void *settings, const struct member *member, struct error *err)
{
    (void)settings, (void)member, (void)err;
    return 0;
}

/* Whether numbered files are whole archives, such as backup.tar.1 and backup.tar.2. */
static bool stand_alone(const char *first, const char *second, const struct source_format *format)
{
    if (format_of(second) != format)
        return false;
    /* A part of a tar may well begin with a header, so the first must be seen to end. */
    struct input_part part;
    struct input input = input_of(first, &part);
    struct error ignored;
    return format != &format_tar || !tar_scan(&input, pass, NULL, &ignored);
}

static int missing(const char *path, const char *part, struct error *err)
{
    error_record(err, ERR_DAMAGED, 0, "%s belongs to a split archive whose part %s is missing",
                 path, part);
    return error_hint(err, "put that part beside the others");
}

static int collect(const char *given, struct part_name *path, struct split_parts *out,
                   struct error *err)
{
    bool met = false;
    for (; exists(path->text) && !source_format_suffix(path->text); increment(path)) {
        met |= !strcmp(path->text, given);
        int rc = add(out, path->text, err);
        if (rc)
            return rc;
    }
    if (!(out->next = arena_strdup(&out->strings, path->text)))
        return error_set(err, ERR_NOMEM, "opening %s", given);

    for (int i = 0; i < GAP_LIMIT; i++) {
        increment(path);
        if (exists(path->text) && !source_format_suffix(path->text))
            return missing(given, out->next, err);
    }
    /* Far from any part, letters are more likely a suffix: data.aa and data.py. */
    if (!met && path->low == '0')
        return missing(given, out->next, err);
    if (!met)
        out->count = 0;
    return 0;
}

static char *without_counter(const struct part_name *path, struct arena *strings)
{
    size_t len = (size_t)(path->counter - path->text);
    for (bool had_part = false;; had_part = true) {
        len -= len && strchr(".-_", path->text[len - 1]);
        if (had_part || len < 5 || strncmp(path->text + len - 4, "part", 4))
            return arena_strndup(strings, path->text, len);
        len -= 4;
    }
}

int split_parts_find(const char *given, struct split_parts *out, struct error *err)
{
    struct part_name path;
    if (source_format_suffix(given) || source_format_is_data(given) || !parse(given, &path))
        return 0;
    if (!(out->whole = without_counter(&path, &out->strings)))
        return error_set(err, ERR_NOMEM, "opening %s", given);
    /* Letters this early in the alphabet are a counter, unlike those of data.tar.sig. */
    bool is_counter =
        path.low == '0' || !strncmp(path.counter, "aaaaaaaaaaaa", strlen(path.counter) - 1);
    bool claims_archive = is_counter && source_format_suffix(out->whole);

    if (!rewind_to_first(&path))
        return claims_archive && !format_of(given) ? missing(given, path.text, err) : 0;
    const struct source_format *format = format_of(path.text);
    if (!format && !claims_archive)
        return 0;
    char *last = path.text + strlen(path.text) - 1;
    if (!format && *last == '1') {
        *last = '0';
        return missing(given, path.text, err);
    }

    struct part_name second = path;
    second.counter = second.text + (path.counter - path.text);
    increment(&second);
    if (format && exists(second.text) && stand_alone(path.text, second.text, format))
        return 0;
    int rc = collect(given, &path, out, err);
    /* Alone, a compressed shard-00000 or log.1 is a file like any other. */
    if (out->count == 1 && !claims_archive && format && !format->open_catalog && format->decode)
        out->count = 0;
    return rc;
}

int split_parts_check_unchanged(const struct split_parts *parts, const char *name,
                                struct error *err)
{
    uint64_t versions = 0;
    for (size_t i = 0; i < parts->count; i++) {
        struct stat st;
        if (stat(parts->parts[i].path, &st))
            return error_sys(err, errno, "cannot read %s", parts->parts[i].path);
        versions += file_version_of_stat(&st);
    }
    return versions == parts->versions ? 0 : file_version_conflict(NULL, name, err);
}

void split_parts_free(struct split_parts *parts)
{
    free(parts->parts);
    arena_free(&parts->strings);
}
