#include "source/kinds/part_name.h"

#include "base/path.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool part_exists(const char *path)
{
    struct stat st;
    return !stat(path, &st) && S_ISREG(st.st_mode);
}

static const char *spell(struct part_name *name)
{
    snprintf(name->text, sizeof name->text, "%.*s%s%s", (int)name->start, name->path, name->counter,
             name->path + name->end);
    return name->text;
}

static char lowest_like(char c)
{
    return c >= '0' && c <= '9' ? '0' : c >= 'a' && c <= 'z' ? 'a' : c >= 'A' && c <= 'Z' ? 'A' : 0;
}

static bool follows_part(const char *path, size_t at)
{
    return at >= 4 && !strncasecmp(path + at - 4, "part", 4);
}

static bool follows_sign(const char *path, size_t at)
{
    return at && strchr(".-_", path[at - 1]);
}

static struct part_name counter_at(const char *path, size_t start, size_t end, char low, char high)
{
    struct part_name name = {
        .low = low,
        .high = high,
        .path = path,
        .start = start,
        .end = end,
        .is_marked = follows_sign(path, start) || follows_part(path, start),
    };
    memcpy(name.counter, path + start, end - start);
    spell(&name);
    return name;
}

/* split -x counts in hexadecimal, which shows in its parts 09 and 0a. */
static bool read_hexadecimal(const char *path, size_t base, size_t end, struct part_name *out)
{
    size_t start = end;
    while (start > base && strchr("0123456789abcdef", path[start - 1]))
        start--;
    size_t width = end - start;
    if (width < 2 || width > PART_COUNTER_LIMIT || isxdigit((unsigned char)path[end]))
        return false;
    *out = counter_at(path, start, end, '0', 'f');
    memset(out->counter, '0', width);
    for (const char *last = "a9"; *last; last++) {
        out->counter[width - 1] = *last;
        if (!part_exists(spell(out)))
            return false;
    }
    *out = counter_at(path, start, end, '0', 'f');
    return true;
}

/* Each run of digits is a counter. So is each run of letters, less a leading "part", and so are its
 * last two, which is what split adds to any prefix. A turn is two for each byte from the right. */
bool part_name_read(const char *path, size_t len, size_t *turn, struct part_name *out)
{
    size_t base = (size_t)(path_base(path) - path);
    while (strlen(path) < PART_PATH_BYTES && base + *turn / 2 < len) {
        size_t end = len - *turn / 2, start = end;
        bool last_two = (*turn)++ % 2;
        if (!last_two && read_hexadecimal(path, base, end, out))
            return true;
        char low = lowest_like(path[end - 1]);
        if (!low || lowest_like(path[end]) == low)
            continue;
        while (start > base && lowest_like(path[start - 1]) == low &&
               (low == '0' || start == end || !follows_part(path, start)))
            start--;
        if (last_two ? low == '0' || end - start <= 2 : end - start > PART_COUNTER_LIMIT)
            continue;
        start = last_two ? end - 2 : start;
        *out = counter_at(path, start, end, low, (char)(low + (low == '0' ? 9 : 25)));
        return true;
    }
    return false;
}

void part_name_increment(struct part_name *name)
{
    char *counter = name->counter;
    size_t len = strlen(counter), at = len;
    bool has_room = len + 2 < sizeof name->counter;
    while (at && counter[at - 1] == name->high)
        counter[--at] = name->low;
    if (at) {
        counter[at - 1] = (char)(counter[at - 1] == '9' ? 'a' : counter[at - 1] + 1);
    } else if (has_room) {
        counter[0] = (char)(name->low + 1);
        memcpy(counter + len, (char[]){name->low, '\0'}, 2);
    }

    /* GNU split goes from yz to zaaa, and from 89 to 9000, unless it was given a width. */
    if (at && at == strspn(counter, ((char[]){name->high, '\0'})) && has_room &&
        !part_exists(spell(name))) {
        memcpy(counter + len, (char[]){name->low, name->low, '\0'}, 3);
        if (!part_exists(spell(name)))
            counter[len] = '\0';
    }
    spell(name);
}

bool part_name_rewind(struct part_name *name)
{
    bool digits = name->low == '0';
    size_t width = strlen(name->counter);
    /* Only a counter that has grown is wider than the first. */
    size_t least = name->counter[0] == name->low || width == 1 ? width
                   : digits                                    ? 1
                   : name->counter[0] == name->high            ? 2
                                                               : width;
    for (size_t len = width; len >= least; len--) {
        memset(name->counter, name->low, len);
        name->counter[len] = '\0';
        if (part_exists(spell(name)))
            return true;
        name->counter[len - 1] = (char)(name->low + digits);
        if (digits && part_exists(spell(name)))
            return true;
    }
    return false;
}

void part_name_whole(const struct part_name *name, char out[PART_PATH_BYTES])
{
    const char *path = name->path;
    size_t base = (size_t)(path_base(path) - path), len = name->start;
    len -= len > base + 1 && follows_sign(path, len);
    if (len > base + 4 && follows_part(path, len))
        len -= 4 + (len > base + 5 && follows_sign(path, len - 4));
    snprintf(out, PART_PATH_BYTES, "%.*s%s%s", (int)len, path, len == base ? "data" : "",
             path + name->end);
}
