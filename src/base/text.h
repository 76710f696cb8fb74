/* Text to and from people: escaping, sizes, and files as editors save them. */
#pragma once

#include "base/buf.h"

/* Appends `text` safe for a terminal: control characters and invalid UTF-8 become \n or \xNN. */
void text_put_escaped(struct buf *out, const char *text);
/* Appends a quoted JSON string. An invalid byte NN becomes \udcNN, as Python's os.fsdecode has. */
void text_put_json(struct buf *out, const char *text);
/* Appends one word that sh, bash, zsh, fish and tcsh all read back as `text`. Under tcsh, `text`
 * must hold no newline. */
void text_put_shell_word(struct buf *out, const char *text);

/* Returned by value, so that text_size(n).text can stand in a printf call. */
struct text_short {
    char text[32];
};

struct text_short text_size(uint64_t bytes);          /* "1.2 GB", in powers of 1000 */
struct text_short text_count(uint64_t count);         /* "70,000" */
struct text_short text_duration(uint64_t elapsed_ms); /* "0.42 s", "3 min 05 s" */

struct text_phrase {
    char text[64];
};
struct text_phrase text_count_of(uint64_t count, const char *noun); /* "1 file", "2 files" */

/* Decimal digits and nothing else. */
bool text_parse_number(const char *text, uint64_t *out);
/* "4096", "20M", "1.5G", "20MiB": powers of 1024, as in Slurm and rsync. "20MB" is 20,000,000. */
bool text_parse_size(const char *text, uint64_t *out);

/* Turns a saved file into text with \n line ends and a NUL after it, in place. It takes LF, CRLF
 * and a byte order mark, UTF-16's too. Other bytes stay as they are, since file names need not be
 * UTF-8; a NUL is an error. `name` is for messages. */
int text_decode(struct buf *file, const char *name, struct error *err);
/* Cuts the next line off `*rest`, without its \n. Returns NULL at the end. */
char *text_next_line(char **rest);

bool text_is_utf8(const char *text);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether `item` is one of the parts of a list such as "a,b,c". */
bool text_lists(const char *list, char separator, const char *item);
/* The length of the shell variable's name that it starts with: letters, digits and underscores. */
size_t text_name_len(const char *text);
/* Like asprintf: text to free, or NULL without memory. */
char *text_format(const char *format, ...) PRINTF_LIKE(1);
