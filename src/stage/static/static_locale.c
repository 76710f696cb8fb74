/* Only in hpcstage-static. libarchive turns a 7z's names into UTF-8 if the thread's locale says
 * that it is UTF-8, and asks that locale nothing else. A cluster's locale files belong to another
 * glibc, or are missing, so a thread's own locale is here the C locale under that name. */
#include <langinfo.h>
#include <locale.h>

locale_t __real_newlocale(int mask, const char *name, locale_t base);
locale_t __wrap_newlocale(int mask, const char *name, locale_t base);
char *__real_nl_langinfo(nl_item item);
char *__wrap_nl_langinfo(nl_item item);

locale_t __wrap_newlocale(int mask, const char *name, locale_t base)
{
    (void)name;
    return __real_newlocale(mask, "C", base);
}

char *__wrap_nl_langinfo(nl_item item)
{
    if (item == CODESET && uselocale((locale_t)0) != LC_GLOBAL_LOCALE)
        return "UTF-8";
    return __real_nl_langinfo(item);
}
