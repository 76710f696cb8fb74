#include "load/suffix.h"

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

/* With `whole`, an entry must be all of the text; else it must follow a dot at the text's end. */
static bool matches(const char *text, size_t text_len, const char *list, bool whole)
{
    while (*(list += strspn(list, ";. "))) {
        size_t len = strcspn(list, ";");
        bool fits = whole ? len == text_len : len < text_len && text[text_len - len - 1] == '.';
        if (fits && same_letters(text + text_len - len, list, len))
            return true;
        list += len;
    }
    return false;
}

bool suffix_ends(const char *name, const char *list)
{
    return matches(name, strlen(name), list, false);
}

bool suffix_in(const char *suffix, const char *list)
{
    return matches(suffix, strlen(suffix), list, true);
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

const char *suffix_list_of(enum hpcload_kind kind)
{
    switch (kind) {
    case HPCLOAD_IMAGE:
        return "jpg;jpeg;png";
    case HPCLOAD_TENSOR:
        return "npy;pt;pth";
    case HPCLOAD_INTEGER:
        return "cls";
    default:
        return NULL;
    }
}

enum hpcload_kind suffix_kind(const char *name, size_t len)
{
    size_t start = len;
    while (start && name[start - 1] != '.')
        start--;
    for (enum hpcload_kind kind = HPCLOAD_IMAGE; kind <= HPCLOAD_INTEGER; kind++)
        if (matches(name + start, len - start, suffix_list_of(kind), true))
            return kind;
    return HPCLOAD_BYTES;
}

bool suffix_is_foreign_image(const char *name)
{
    return suffix_ends(name, "bmp;ppm;pgm;tif;tiff;webp;gif;avif;heic;heif;jxl;jp2");
}
