#include "load/files/suffix.h"

#include "base/path.h"

#include <string.h>

/* Not strncasecmp, whose answer depends on the host's locale. */
static bool same_letters(const char *a, const char *b, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        char lower = (char)(a[i] | 0x20);
        if (a[i] != b[i] && (lower != (b[i] | 0x20) || lower < 'a' || lower > 'z'))
            return false;
    }
    return true;
}

/* With `whole`, an entry must be all of the text; else it must follow a dot at the text's end.
 * Every file's name comes here several times, and strspn would take half of a loader's opening. */
static size_t longest_match(const char *text, size_t text_len, const char *list, bool whole)
{
    size_t longest = 0;
    for (size_t len; *list; list += len) {
        while (*list == ';' || *list == '.' || *list == ' ')
            list++;
        for (len = 0; list[len] && list[len] != ';';)
            len++;
        bool fits = whole ? len == text_len : len < text_len && text[text_len - len - 1] == '.';
        if (fits && len > longest && same_letters(text + text_len - len, list, len))
            longest = len;
    }
    return longest;
}

size_t suffix_longest(const char *name, const char *list)
{
    return longest_match(name, strlen(name), list, false);
}

bool suffix_ends(const char *name, const char *list)
{
    return suffix_longest(name, list) > 0;
}

bool suffix_in(const char *suffix, const char *list)
{
    return longest_match(suffix, strlen(suffix), list, true) > 0;
}

size_t suffix_key_len(const char *name)
{
    const char *base = path_base(name);
    return (size_t)(base - name) + (*base == '.' ? strlen(base) : strcspn(base, "."));
}

const char *suffix_of_group(const char *name)
{
    const char *end = name + suffix_key_len(name);
    return *end ? end + 1 : end;
}

bool suffix_is_counter(const char *name)
{
    char first = suffix_of_group(name)[0];
    return first >= '0' && first <= '9';
}

bool suffix_last_in(const char *name, size_t len, const char *list)
{
    size_t start = len;
    while (start && name[start - 1] != '.')
        start--;
    return longest_match(name + start, len - start, list, true) > 0;
}
