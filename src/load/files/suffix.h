/* What a file's name says about it. Suffixes match in any letter case, and a list of them is
 * written "jpg;png". */
#pragma once

#include <hpcload.h>

/* Whether `name` ends in a dot and one of the `list`. */
bool suffix_ends(const char *name, const char *list);
/* The length of the longest of those that it ends in, or 0. */
size_t suffix_longest(const char *name, const char *list);

/* WebDataset's split: the length of the path up to its base name's first dot, and what follows
 * that dot, or "". A hidden file has neither. */
size_t suffix_key_len(const char *name);
const char *suffix_of_group(const char *name);
bool suffix_in(const char *suffix, const char *list);
/* Whether what follows the key is a number, as in "t0.5.png", and no name as in "7.depth.png". */
bool suffix_is_counter(const char *name);

/* Whether the list has what follows the last dot of a name or a suffix. */
bool suffix_last_in(const char *name, size_t len, const char *list);
