#include "sync/ssh/sbatch.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SCRIPT_MAX_BYTES (4 << 20) /* Slurm's own limit */

enum option {
    OPTION_OUTPUT,
    OPTION_ERROR,
    OPTION_CHDIR,
    OPTION_JOB_NAME,
    OPTION_COUNT,
};

/* sbatch takes any start of a name that no other of its options shares. */
static const struct {
    char letter;
    const char *name;
    size_t shortest;
} options[OPTION_COUNT] = {
    {'o', "output", 2}, {'e', "error", 2}, {'D', "chdir", 2}, {'J', "job-name", 1}};

struct parser {
    const char *values[OPTION_COUNT];
    const char **awaited; /* the value that the next word is */
};

static void take_word(struct parser *parser, const char *word)
{
    if (parser->awaited) {
        *parser->awaited = word;
        parser->awaited = NULL;
        return;
    }
    for (int i = 0; i < OPTION_COUNT && word[0] == '-' && word[1]; i++) {
        size_t len = strcspn(word + 2, "=");
        bool is_long = word[1] == '-' && len >= options[i].shortest &&
                       !strncmp(word + 2, options[i].name, len);
        if (!is_long && word[1] != options[i].letter)
            continue;
        const char *rest = is_long ? word + 2 + len : word + 2;
        if (*rest)
            parser->values[i] = rest + is_long;
        else
            parser->awaited = &parser->values[i];
    }
}

/* Cuts the next word off a directive, without its quotes. A '#' outside them starts a comment. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, " \t"), *from = word, *to = word, quote = '\0';
    if (!*word || *word == '#')
        return NULL;
    for (; *from && (quote || !strchr(" \t#", *from)); from++) {
        if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = quote ? '\0' : *from;
        else
            *to++ = *from;
    }
    *rest = *from && *from != '#' ? from + 1 : to;
    *to = '\0';
    return word;
}

/* Directives count up to the first command. */
static void read_directives(struct parser *parser, char *script)
{
    for (char *line; (line = text_next_line(&script));) {
        line[strcspn(line, "\r")] = '\0';
        char first = line[strspn(line, " \t")];
        if (first && first != '#')
            return;
        if (!text_starts_with(line, "#SBATCH"))
            continue;
        line += strlen("#SBATCH");
        for (char *word; (word = next_word(&line));)
            take_word(parser, word);
        parser->awaited = NULL;
    }
}

/* We do not know which of sbatch's options take a value, so the script is the first word that names
 * one. An absolute path is the cluster's, and we cannot read it. */
static bool read_script(const char *root, const char *word, struct buf *script)
{
    char *path = *word == '-' || *word == '/' ? NULL : path_join(root, word);
    struct stat st;
    struct error ignored;
    buf_clear(script);
    bool found = path && !stat(path, &st) && S_ISREG(st.st_mode) &&
                 !io_read_file(AT_FDCWD, path, SCRIPT_MAX_BYTES, script, &ignored) &&
                 buf_text(script) && text_starts_with(buf_text(script), "#!");
    free(path);
    return found;
}

/* Appends the folder of a log, as far down as it can be known before the job is. */
static void put_log_dir(struct buf *out, const char *pattern, const char *job_name,
                        const char *user)
{
    size_t known_len = out->len;
    for (const char *at = pattern; *at && *at != '\\'; at++) {
        if (*at == '/')
            known_len = out->len;
        if (*at != '%') {
            buf_put_u8(out, *at);
            continue;
        }
        at++;
        const char *value = *at == '%' ? "%" : *at == 'u' ? user : *at == 'x' ? job_name : NULL;
        if (!value)
            break;
        buf_puts(out, value);
    }
    out->len = known_len;
}

static bool add_dir(struct log_dirs *dirs, const char *const *values, enum option which,
                    const char *user, struct progress *progress)
{
    const char *pattern = values[which];
    if (!pattern)
        return true;
    struct buf below = {0};
    put_log_dir(&below, pattern, values[OPTION_JOB_NAME], user);
    const char *base = *pattern != '/' && values[OPTION_CHDIR] ? values[OPTION_CHDIR] : "";
    char *dir = buf_text(&below) ? path_join(base, buf_text(&below)) : NULL;
    buf_free(&below);
    if (!dir)
        return false;
    bool unexpanded = *dir == '~' || strchr(dir, '$');
    if (unexpanded)
        progress_notice(progress, NOTICE_WARNING,
                        "sbatch expands neither ~ nor variables in --%s, so %s will not be found",
                        options[which].name, dir);
    if (!unexpanded && *dir && (!dirs->count || strcmp(dir, dirs->items[0])))
        dirs->items[dirs->count++] = dir;
    else
        free(dir);
    return true;
}

int sbatch_log_dirs(const char *const *argv, const char *root, const char *user,
                    struct progress *progress, struct log_dirs *out, struct error *err)
{
    *out = (struct log_dirs){0};
    if (strcmp(path_base(argv[0]), "sbatch"))
        return 0;
    struct parser typed = {0}, written = {0};
    struct buf script = {0};
    for (argv++; *argv && (typed.awaited || !read_script(root, *argv, &script)); argv++)
        take_word(&typed, *argv);
    if (*argv) {
        written.values[OPTION_JOB_NAME] = path_base(*argv);
        read_directives(&written, buf_text(&script));
    }
    for (int i = 0; i < OPTION_COUNT; i++)
        typed.values[i] = typed.values[i] ? typed.values[i] : written.values[i];

    bool added = add_dir(out, typed.values, OPTION_OUTPUT, user, progress) &&
                 add_dir(out, typed.values, OPTION_ERROR, user, progress);
    buf_free(&script);
    return added ? 0 : error_set(err, ERR_NOMEM, "cannot read sbatch's options");
}

void log_dirs_free(struct log_dirs *dirs)
{
    while (dirs->count)
        free(dirs->items[--dirs->count]);
}
