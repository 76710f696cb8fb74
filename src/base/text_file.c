/* The part of base/text.h that reads files as editors save them. */
#include "base/text.h"

#include <string.h>

/* The C library's own. Where GNU libiconv is installed, as under conda, <iconv.h> would rename them
 * to a library that the static programs cannot link. */
void *iconv_open(const char *to, const char *from);
size_t iconv(void *converter, char **in, size_t *in_left, char **out, size_t *out_left);
int iconv_close(void *converter);

/* glibc has UCS-2 built in, but loads UTF-16 from a module, which a static program on a cluster
 * lacks. So that all programs agree, none reads characters above U+FFFF in this encoding. */
static bool convert_utf16(struct buf *file)
{
    struct buf utf8 = {0};
    size_t in_left = file->len, out_left = 2 * file->len;
    char *in = (char *)file->data, *out = (char *)buf_reserve(&utf8, out_left);
    void *converter = iconv_open("UTF-8", file->data[0] == 0xff ? "UCS-2LE" : "UCS-2BE");
    bool opened = (intptr_t)converter != -1;
    bool converted = opened && (!out || !iconv(converter, &in, &in_left, &out, &out_left));
    if (opened)
        iconv_close(converter);
    utf8.len = 2 * file->len - out_left;
    buf_free(file);
    *file = utf8;
    return converted;
}

static int refuse(const char *name, const char *text, const char *fault, struct error *err)
{
    size_t line = 1;
    for (; *text; text++)
        line += *text == '\n';
    error_record(err, ERR_DAMAGED, 0, "cannot read %s: line %zu %s", name, line, fault);
    return error_hint(err, "save it as UTF-8, with LF or CRLF line ends");
}

int text_decode(struct buf *file, const char *name, struct error *err)
{
    bool is_utf16 = file->len >= 2 &&
                    (!memcmp(file->data, "\xff\xfe", 2) || !memcmp(file->data, "\xfe\xff", 2));
    bool converted = !is_utf16 || convert_utf16(file);
    char *text = buf_text(file);
    if (!text)
        return error_set(err, ERR_NOMEM, "cannot read %s", name);
    if (strlen(text) != file->len)
        return refuse(name, text, "has a NUL byte, as UTF-16 without a byte order mark has", err);
    if (!converted)
        return refuse(name, text, "has broken UTF-16, or a character above U+FFFF", err);
    /* Beside LF, a CR is part of a name: stock .gitignore files list macOS's "Icon\r". */
    const char *first_cr = text + strcspn(text, "\r");
    if (!strchr(text, '\n') && first_cr[strspn(first_cr, "\r")])
        return refuse(name, "", "ends with CR alone", err);

    file->len = 0;
    for (const char *at = text + (text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0); *at; at++)
        if (*at != '\r' || (at[1] && at[1] != '\n'))
            text[file->len++] = *at;
    text[file->len] = '\0';
    return 0;
}

char *text_next_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    *rest += strcspn(line, "\n");
    if (**rest)
        *(*rest)++ = '\0';
    return line;
}
