/* The part of base/text.h that reads files as editors save them. */
#include "base/text.h"

#include <string.h>

enum encoding {
    UTF8,
    UTF16_LITTLE,
    UTF16_BIG
};

/* Without a BOM, UTF-16 shows by the zero half of its first character, which is nearly always
 * ASCII in the files that we read. */
static enum encoding guess_encoding(const struct buf *file)
{
    if (file->len < 2)
        return UTF8;
    uint8_t first = file->data[0], second = file->data[1];
    if ((first == 0xff && second == 0xfe) || (first && !second))
        return UTF16_LITTLE;
    if ((first == 0xfe && second == 0xff) || (!first && second))
        return UTF16_BIG;
    return UTF8;
}

static void put_utf8(struct buf *out, uint32_t point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_put_u8(out, (uint8_t)(leads[more] | point >> (6 * more)));
    while (more--)
        buf_put_u8(out, (uint8_t)(0x80 | (point >> (6 * more) & 0x3f)));
}

static bool convert_utf16(const struct buf *file, bool big_endian, struct buf *out)
{
    uint32_t high = 0;
    for (size_t i = 0; i + 1 < file->len; i += 2) {
        uint32_t unit = (uint32_t)file->data[i + !big_endian] << 8 | file->data[i + big_endian];
        bool is_high = (unit & 0xfc00) == 0xd800, is_low = (unit & 0xfc00) == 0xdc00;
        if (is_low != (high != 0))
            return false;
        if (!is_high)
            put_utf8(out, is_low ? 0x10000 + ((high & 0x3ff) << 10) + (unit & 0x3ff) : unit);
        high = is_high ? unit : 0;
    }
    return !high && file->len % 2 == 0;
}

/* A lone CR ends a line only in a file without any LF. Elsewhere it is part of a name, as in
 * the "Icon\r" that macOS leaves and that stock .gitignore files list. */
static void unify_line_ends(struct buf *file, size_t start)
{
    bool has_lf = memchr(file->data, '\n', file->len);
    size_t len = 0;
    for (size_t i = start; i < file->len; i++) {
        uint8_t c = file->data[i];
        if (c == '\r' && (i + 1 == file->len || file->data[i + 1] == '\n'))
            continue;
        file->data[len++] = c == '\r' && !has_lf ? '\n' : c;
    }
    file->len = len;
    file->data[len] = '\0';
}

int text_decode(struct buf *file, const char *name, struct error *err)
{
    enum encoding encoding = guess_encoding(file);
    if (encoding != UTF8) {
        struct buf converted = {0};
        if (!convert_utf16(file, encoding == UTF16_BIG, &converted)) {
            buf_free(&converted);
            error_record(err, ERR_DAMAGED, 0, "cannot read %s: it is neither UTF-8 nor UTF-16",
                         name);
            error_hint(err, "save it as UTF-8 text");
            return ERR_DAMAGED;
        }
        buf_free(file);
        *file = converted;
    }
    const char *text = buf_text(file);
    if (!text)
        return error_set(err, ERR_NOMEM, "cannot read %s", name);
    if (strlen(text) != file->len) {
        size_t line = 1;
        for (const char *at = text; *at; at++)
            line += *at == '\n';
        error_record(err, ERR_DAMAGED, 0, "cannot read %s: line %zu has a NUL byte", name, line);
        error_hint(err, "save it as UTF-8 text; PowerShell's >> appends UTF-16");
        return ERR_DAMAGED;
    }
    unify_line_ends(file, text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0);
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
