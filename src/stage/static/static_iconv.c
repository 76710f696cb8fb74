/* Only in hpcstage-static. glibc's iconv loads modules that must belong to the very glibc that we
 * were linked with, which a cluster lacks. This one has its tables built in, and converts to UTF-8
 * only. UCS-2 needs no module, and stays glibc's. libarchive has its own way for the UTF-16 of a
 * 7z. */

#include "stage/static/code_pages.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <string.h>

__typeof__(iconv_open) __real_iconv_open, __wrap_iconv_open;
__typeof__(iconv) __real_iconv, __wrap_iconv;
__typeof__(iconv_close) __real_iconv_close, __wrap_iconv_close;

static bool is_ours(iconv_t converter)
{
    const struct code_page *page = code_pages;
    while (page->names && page != converter)
        page++;
    return page->names;
}

iconv_t __wrap_iconv_open(const char *to, const char *from)
{
    if (!strcmp(from, "UCS-2LE") || !strcmp(from, "UCS-2BE"))
        return __real_iconv_open(to, from);
    char name[32] = " ";
    size_t len = 1;
    for (; *from && len < sizeof name - 2; from++)
        if (*from != '-' && *from != '_')
            name[len++] = *from == ' ' ? '?' : (char)toupper((unsigned char)*from);
    name[len] = ' ';
    for (const struct code_page *page = code_pages; page->names; page++)
        if (strstr(page->names, name) && !strcmp(to, "UTF-8"))
            return (iconv_t)page;
    errno = EINVAL;
    return (iconv_t)-1; // NOLINT(performance-no-int-to-ptr)
}

size_t __wrap_iconv(iconv_t converter, char **in, size_t *in_bytes, char **out, size_t *room)
{
    if (!is_ours(converter))
        return __real_iconv(converter, in, in_bytes, out, room);
    const struct code_page *page = converter;
    while (in && *in && *in_bytes) {
        const uint8_t *at = (const uint8_t *)*in;
        unsigned point = page->singles[at[0]];
        bool is_pair = !point && page->pairs && *in_bytes > 1 && at[0] >= CODE_PAGE_FIRST_LEAD &&
                       at[1] >= CODE_PAGE_FIRST_TRAIL;
        if (is_pair)
            point = page->pairs[(at[0] - CODE_PAGE_FIRST_LEAD) * CODE_PAGE_TRAILS + at[1] -
                                CODE_PAGE_FIRST_TRAIL];
        unsigned more = (point >= 0x80) + (point >= 0x800);
        if (!point || more >= *room) {
            errno = point ? E2BIG : EILSEQ;
            return (size_t)-1;
        }
        *in += 1 + is_pair;
        *in_bytes -= 1 + is_pair;
        *room -= 1 + more;
        *(*out)++ = (char)((more ? 0xFF80 >> more : 0) | point >> 6 * more);
        while (more--)
            *(*out)++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    }
    return 0;
}

int __wrap_iconv_close(iconv_t converter)
{
    return is_ours(converter) ? 0 : __real_iconv_close(converter);
}
