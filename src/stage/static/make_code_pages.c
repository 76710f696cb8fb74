/* Run by the build: asks this machine's iconv for each character of the code pages that Windows has
 * named files in, and prints them as C. */
#include "code_pages.h"

#include <iconv.h>
#include <stdio.h>

/* iconv's name, then the names that users may give. */
static const char *const pages[][2] = {
    {"GBK", "GBK CP936 MS936 WINDOWS936 GB2312 EUCCN GB18030"}, /* less its four-byte codes */
    {"BIG5", "BIG5 CP950"},
    {"CP932", "CP932 MS932 WINDOWS31J SHIFTJIS SJIS"},
    {"EUC-JP", "EUCJP"},
    {"CP949", "CP949 UHC EUCKR"},
    {"CP437", "CP437 IBM437"},
    {"CP737", "CP737"},
    {"CP775", "CP775 IBM775"},
    {"CP850", "CP850 IBM850"},
    {"CP852", "CP852 IBM852"},
    {"CP855", "CP855 IBM855"},
    {"CP857", "CP857 IBM857"},
    {"CP862", "CP862 IBM862"},
    {"CP866", "CP866 IBM866"},
    {"CP874", "CP874 WINDOWS874"},
    {"CP1250", "CP1250 WINDOWS1250"},
    {"CP1251", "CP1251 WINDOWS1251"},
    {"CP1252", "CP1252 WINDOWS1252"},
    {"CP1253", "CP1253 WINDOWS1253"},
    {"CP1254", "CP1254 WINDOWS1254"},
    {"CP1256", "CP1256 WINDOWS1256"},
    {"CP1257", "CP1257 WINDOWS1257"},
    {"ISO-8859-1", "ISO88591 LATIN1"},
    {"ISO-8859-2", "ISO88592 LATIN2"},
    {"ISO-8859-15", "ISO885915 LATIN9"},
    {"KOI8-R", "KOI8R"},
    {"KOI8-U", "KOI8U"},
};

/* 0 unless the bytes are one character. */
static unsigned convert(iconv_t converter, int first, int second)
{
    unsigned char in[] = {(unsigned char)first, (unsigned char)second}, out[2];
    char *from = (char *)in, *to = (char *)out;
    size_t left = second ? 2 : 1, room = sizeof out;
    iconv(converter, NULL, NULL, NULL, NULL);
    return iconv(converter, &from, &left, &to, &room) || room ? 0 : (unsigned)out[0] << 8 | out[1];
}

static void print_page(iconv_t converter, const char *names)
{
    static unsigned pairs[(256 - CODE_PAGE_FIRST_LEAD) * CODE_PAGE_TRAILS];
    unsigned any = 0, count = sizeof pairs / sizeof *pairs;
    for (unsigned i = 0; i < count; i++)
        any |= pairs[i] = convert(converter, (int)(CODE_PAGE_FIRST_LEAD + i / CODE_PAGE_TRAILS),
                                  (int)(CODE_PAGE_FIRST_TRAIL + i % CODE_PAGE_TRAILS));

    printf("{\" %s \", (const uint16_t[]){", names);
    for (int byte = 0; byte < 256; byte++)
        printf("%u,", convert(converter, byte, 0));
    fputs(any ? "}, (const uint16_t[]){" : "", stdout);
    for (unsigned i = 0; any && i < count; i++)
        printf("%u,%s", pairs[i], i % 16 ? "" : "\n");
    printf("}},\n");
}

int main(void)
{
    printf("#include \"stage/static/code_pages.h\"\nconst struct code_page code_pages[] = {\n");
    for (size_t i = 0; i < sizeof pages / sizeof *pages; i++) {
        iconv_t converter = iconv_open("UTF-16BE", pages[i][0]);
        if ((intptr_t)converter == -1) {
            fprintf(stderr, "this system's iconv lacks %s (dnf: glibc-gconv-extra)\n", pages[i][0]);
            return 1;
        }
        print_page(converter, pages[i][1]);
        iconv_close(converter);
    }
    printf("{0}};\n");
    return fclose(stdout) != 0;
}
