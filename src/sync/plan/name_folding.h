/* Names as the most forgiving file systems read them: those of macOS and Windows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Both return false when memory runs out. */

/* A hash that is the same whatever the letter case, the Unicode form and the invisible marks. */
bool name_folding_key(const char *text, size_t len, uint64_t *key);
/* Whether any part of the path may stand for .git or .hpcsync. Writing those would let the far end
 * run code here, or send our next push elsewhere. */
bool name_folding_is_guarded(const char *path, bool *guarded);
