#include "sync/plan/name_folding.h"

#include "base/buf.h"
#include "base/hash.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>

#ifdef HAVE_SYNC_LIBRARIES
#include <utf8proc.h>
#endif

bool name_folding_key(const char *text, size_t len, uint64_t *key)
{
    char lower[PATH_MAX_BYTES];
    lower[0] = 0;
    len = MIN_OF(len, sizeof lower);
    bool ascii = true;
    for (size_t i = 0; i < len; i++) {
        ascii &= (unsigned char)text[i] < 0x80;
        lower[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] + 32 : text[i]);
    }
    *key = hash64(lower, len);
    if (ascii)
        return true;

#ifdef HAVE_SYNC_LIBRARIES
    utf8proc_uint8_t *mapped = NULL;
    utf8proc_ssize_t bytes =
        utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)len, &mapped,
                     UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
    if (bytes >= 0)
        *key = hash64(mapped, bytes);
    free(mapped);
    return bytes != UTF8PROC_ERROR_NOMEM;
#else
    return true; /* hpcstage alone, whose guarded writes never replace a name that it did not expect
                  */
#endif
}

static bool check_name(const char *name, bool *guarded)
{
    /* Windows also knows them by short names, and drops a ":stream" and final dots and spaces. */
    static const char *const spellings[] = {".git", ".hpcsync", "git~1", "hpcsyn~1"};
    if ((unsigned char)*name < 0x80 && !strchr(".gGhH", *name))
        return true;
    size_t len = strcspn(name, "/:");
    while (len && (name[len - 1] == '.' || name[len - 1] == ' '))
        len--;
    uint64_t key;
    if (!name_folding_key(name, len, &key))
        return false;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        *guarded |= key == hash64(spellings[i], strlen(spellings[i]));
    return true;
}

bool name_folding_is_guarded(const char *path, bool *guarded)
{
    *guarded = false;
    for (const char *name = path; *name && !*guarded; name += *name == '/') {
        if (!check_name(name, guarded))
            return false;
        name += strcspn(name, "/");
    }
    return true;
}
