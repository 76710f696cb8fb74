#include "source/indexed/name_encoding.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

#define CHOICES "GBK (Chinese), BIG5 (traditional), CP932 (Japanese), CP949 (Korean), CP866, CP437"

/* No code page has a character that is longer in UTF-8 than this many times its own length. */
enum {
    GROWTH = 4
};

static int open_converter(const char *encoding, iconv_t *out, struct error *err)
{
    /* To iconv, an empty name is the locale's encoding, and "//IGNORE" drops what it cannot read.
     */
    bool is_name = *encoding && !strchr(encoding, '/');
    iconv_t converter = is_name ? iconv_open("UTF-8", encoding) : NULL;
    if (is_name && (intptr_t)converter != -1) {
        *out = converter;
        return 0;
    }
    if (is_name && errno != EINVAL)
        return error_sys(err, errno, "cannot read names in %s", encoding);
    error_record(err, ERR_USAGE, 0, "--name-encoding '%s' is no encoding that we know", encoding);
    error_hint(err, "the usual ones are " CHOICES);
    return ERR_USAGE;
}

int name_encoding_check(const char *encoding, struct error *err)
{
    iconv_t converter;
    int rc = encoding ? open_converter(encoding, &converter, err) : 0;
    if (encoding && !rc)
        iconv_close(converter);
    return rc;
}

static int put_converted(struct name_decoder *self, const char *name, struct error *err)
{
    const char *encoding = self->settings->options->name_encoding;
    int rc = self->converter ? 0 : open_converter(encoding, &self->converter, err);
    size_t left = strlen(name), room = left * GROWTH;
    char *from = (char *)name, *to = (char *)buf_reserve(&self->text, room + 1);
    if (rc || !to)
        return rc;
    if (!iconv(self->converter, &from, &left, &to, &room) &&
        !iconv(self->converter, NULL, NULL, &to, &room)) {
        self->text.len = (size_t)(to - (char *)self->text.data);
        if (self->text.len && !memchr(self->text.data, '\0', self->text.len))
            return 0;
    }
    error_record(err, ERR_REFUSED, 0, "%s: the name %.400s is not in the encoding %s",
                 self->settings->name, name, encoding);
    return error_hint(err, "give --name-encoding another: " CHOICES);
}

/* From a table, since this default must work where iconv has no modules. */
static void put_cp437(struct buf *out, const char *name)
{
    static const char upper_half[] = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒ"
                                     "áíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"
                                     "└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀"
                                     "αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00A0";
    for (const uint8_t *byte = (const uint8_t *)name; *byte; byte++) {
        const uint8_t *at = *byte < 0x80 ? byte : (const uint8_t *)upper_half;
        for (int skip = *byte - 0x80; skip > 0; skip--)
            at += *at >= 0xE0 ? 3 : 2;
        buf_put(out, at, *at >= 0xE0 ? 3 : *at >= 0x80 ? 2 : 1);
    }
}

/* In Asian code pages a backslash can be the second half of a character. */
static bool could_split(const char *name)
{
    for (const char *at = name; (at = strchr(at + 1, '\\'));)
        if (at[-1] & 0x80)
            return true;
    return false;
}

static int put_assumed(struct name_decoder *self, const char *name, bool splits, struct error *err)
{
    if (splits && could_split(name)) {
        error_record(err, ERR_REFUSED, 0,
                     "%s does not tell the encoding of its names, and in %.400s a backslash may "
                     "end a folder or be half of a character",
                     self->settings->name, name);
        return error_hint(err, "choose with --name-encoding: " CHOICES);
    }
    put_cp437(&self->text, name);
    if (!self->has_warned && buf_text(&self->text))
        progress_notice(self->settings->progress, NOTICE_WARNING,
                        "%s does not tell the encoding of its names, so code page 437 was assumed, "
                        "as in %s; --name-encoding chooses: " CHOICES,
                        self->settings->name, buf_text(&self->text));
    self->has_warned = true;
    return 0;
}

int name_decode(struct name_decoder *self, const char *name, bool is_utf8, bool from_windows,
                const char **out, struct error *err)
{
    int rc = 0;
    bool backslashes = from_windows;
    buf_clear(&self->text);
    if (!is_utf8 && self->settings->options->name_encoding)
        rc = put_converted(self, name, err);
    else if (!is_utf8 && from_windows && !text_is_utf8(name))
        rc = put_assumed(self, name, backslashes = !strchr(name, '/'), err);
    else
        buf_puts(&self->text, name);
    if (rc)
        return rc;

    char *text = buf_text(&self->text);
    if (!(*out = text))
        return error_set(err, ERR_NOMEM, "listing %s", self->settings->name);
    while (backslashes && (text = strchr(text, '\\')))
        *text = '/';
    return 0;
}

void name_decoder_free(struct name_decoder *self)
{
    if (self->converter)
        iconv_close(self->converter);
    buf_free(&self->text);
}
