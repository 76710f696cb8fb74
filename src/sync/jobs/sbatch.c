#include "sync/jobs/sbatch.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SCRIPT_MAX_BYTES (4 << 20) /* Slurm's own limit */
/* These bound the search for sbatch in scripts that name one another. */
#define NESTING_MAX 3
#define SEARCH_MAX_BYTES (4 * SCRIPT_MAX_BYTES)
#define COMMAND_MAX_WORDS 128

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
    const char *assignment; /* to the variable that stands for it */
} options[OPTION_COUNT] = {
    {'o', "output", 2, "SBATCH_OUTPUT="},
    {'e', "error", 2, "SBATCH_ERROR="},
    {'D', "chdir", 2},
    {'J', "job-name", 1, "SBATCH_JOB_NAME="},
};

struct search {
    const char *root, *start, *user;
    struct progress *progress;
    struct log_dirs *dirs;
    const char *cwd; /* where the shell code has gone with `cd` */
    const char *environment[OPTION_COUNT];
    size_t bytes_kept;
    char nothing[1];
    bool failed; /* for want of memory */
};

/* A copy that lasts as long as the folders do. For NULL, or without memory, the search has failed
 * and goes on with an empty text. */
static char *keep(struct search *search, const char *text)
{
    char *copy = text ? arena_strdup(&search->dirs->texts, text) : NULL;
    search->failed |= !copy;
    search->bytes_kept += copy ? strlen(copy) : 0;
    return copy ? copy : search->nothing;
}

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

/* A path that only the cluster can resolve, such as /scratch/me/vit/jobs/a.sh or $DIR/jobs/a.sh, is
 * taken for the file here that has most of its end. */
static char *read_named_file(struct search *search, const char *word)
{
    bool foreign = *word && strchr("/~$", *word);
    char *text = NULL;
    for (const char *end = word; end && !text; end = foreign ? strchr(end + 1, '/') : NULL) {
        char *path =
            foreign ? text_format("%s/%s", search->root, end)
                    : text_format("%s/%s/%s/%s", search->root, search->start, search->cwd, end);
        struct buf file = {0};
        struct stat st;
        struct error ignored;
        if (path && !stat(path, &st) && S_ISREG(st.st_mode) &&
            !io_read_file(AT_FDCWD, path, SCRIPT_MAX_BYTES, &file, &ignored) && buf_text(&file))
            text = keep(search, buf_text(&file));
        buf_free(&file);
        free(path);
    }
    return text;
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
        if (strchr(value, '/'))
            known_len = out->len + (size_t)(strrchr(value, '/') - value);
        buf_puts(out, value);
    }
    out->len = known_len;
}

/* `path` as seen from `base`. */
static const char *resolve(struct search *search, const char *base, const char *path)
{
    char *joined = path_join(*path == '/' ? "" : base, path);
    const char *kept = keep(search, joined);
    free(joined);
    return kept;
}

static void add_wildcard(struct search *search, const char *chdir, const char *pattern)
{
    struct log_dirs *dirs = search->dirs;
    if (*chdir == '/' || *pattern == '/' || dirs->wildcard_count == COUNT_OF(dirs->wildcards))
        return;
    struct buf text = {0};
    buf_printf(&text, "%s/%s/", search->start, chdir);
    for (const char *at = pattern; *at; at++) {
        bool varies = *at == '%' && at[1];
        if (varies)
            at += strspn(at + 1, "0123456789");
        at += varies && at[1];
        buf_put_u8(&text, varies || strchr("[\\", *at) ? '*' : *at);
    }
    char *wildcard = keep(search, buf_text(&text));
    buf_free(&text);
    if (path_flatten(wildcard))
        dirs->wildcards[dirs->wildcard_count++] = wildcard;
}

static void add_dir(struct search *search, const char *const *values, enum option which,
                    bool shell_expands)
{
    if (!values[which])
        return;
    struct buf below = {0};
    put_log_dir(&below, values[which], values[OPTION_JOB_NAME], search->user);
    const char *folder = keep(search, buf_text(&below));
    buf_free(&below);
    const char *chdir = *values[which] != '/' && values[OPTION_CHDIR] ? values[OPTION_CHDIR] : "";
    add_wildcard(search, chdir, values[which]);
    const char *dir = resolve(search, chdir, folder);
    if (*dir == '~' || strchr(dir, '$')) {
        if (!shell_expands)
            progress_notice(
                search->progress, NOTICE_WARNING,
                "sbatch expands neither ~ nor variables in --%s, so %s will not be found",
                options[which].name, dir);
        return;
    }
    struct log_dirs *dirs = search->dirs;
    dir = *dir ? resolve(search, search->cwd, dir) : "";
    for (size_t i = 0; i < dirs->count; i++)
        if (!strcmp(dir, dirs->items[i]))
            return;
    if (*dir && dirs->count < COUNT_OF(dirs->items))
        dirs->items[dirs->count++] = dir;
}

/* We do not know which of sbatch's options take a value, so the script is the first word that names
 * one. */
static void take_submission(struct search *search, const char *const *argv, bool in_shell)
{
    struct parser typed = {0}, written = {0};
    search->dirs->runs_sbatch = true;
    for (; *argv; argv++) {
        char *script = typed.awaited || **argv == '-' ? NULL : read_named_file(search, *argv);
        if (script && text_starts_with(script, "#!")) {
            written.values[OPTION_JOB_NAME] = path_base(*argv);
            read_directives(&written, script);
            break;
        }
        take_word(&typed, *argv);
    }
    const char *values[OPTION_COUNT];
    for (int i = 0; i < OPTION_COUNT; i++) {
        const char *given = typed.values[i] ? typed.values[i] : search->environment[i];
        values[i] = given ? given : written.values[i];
    }
    for (enum option i = OPTION_OUTPUT; i <= OPTION_ERROR; i++)
        add_dir(search, values, i, in_shell && values[i] != written.values[i]);
}

static void search_command(struct search *search, const char *const *argv, int depth);

/* Puts each command of shell code on a line of its own. */
static void split_commands(char *code)
{
    for (char quote = '\0'; *code; code++) {
        if (code[0] == '\\' && code[1] == '\n')
            code[0] = code[1] = ' ';
        else if (*code == '\n' || *code == quote)
            quote = '\0';
        else if (!quote && strchr("\"'#", *code))
            quote = *code == '#' ? '\n' : *code;
        else if (!quote && strchr(";&|()`<", *code))
            *code = *code == '<' ? ' ' : '\n';
    }
}

static void search_code(struct search *search, char *code, int depth)
{
    const char *cwd = search->cwd;
    split_commands(code);
    for (char *line; (line = text_next_line(&code));) {
        const char *words[COMMAND_MAX_WORDS + 1] = {0};
        for (size_t i = 0; i < COMMAND_MAX_WORDS && (words[i] = next_word(&line));)
            i++;
        if (words[0] && words[1] && !strcmp(words[0], "cd") && !strpbrk(words[1], "~$"))
            search->cwd = resolve(search, search->cwd, words[1]);
        else
            search_command(search, words, depth);
    }
    search->cwd = cwd;
}

/* sbatch may follow `env` or `time`, or stand in a word of shell code or a script that is named. */
static void search_command(struct search *search, const char *const *argv, int depth)
{
    for (; *argv; argv++) {
        if (!strcmp(path_base(*argv), "sbatch")) {
            take_submission(search, argv + 1, depth > 0);
            return;
        }
        for (int i = 0; i < OPTION_COUNT; i++)
            if (options[i].assignment && text_starts_with(*argv, options[i].assignment))
                search->environment[i] = *argv + strlen(options[i].assignment);
        if (depth == NESTING_MAX || (depth && search->bytes_kept > SEARCH_MAX_BYTES))
            continue;
        char *code = read_named_file(search, strcmp(*argv, "make") ? *argv : "Makefile");
        const char *text = code ? code : *argv;
        bool names_sbatch = strstr(text, "sbatch");
        search->dirs->runs_sbatch |= names_sbatch || strstr(text, "submitit");
        if (names_sbatch)
            search_code(search, code ? code : keep(search, *argv), depth + 1);
    }
}

int sbatch_log_dirs(const char *const *argv, const char *root, const char *start, const char *user,
                    struct progress *progress, struct log_dirs *out, struct error *err)
{
    *out = (struct log_dirs){0};
    struct search search = {root, start, user, progress, out, .cwd = ""};
    search_command(&search, argv, 0);
    return search.failed ? error_set(err, ERR_NOMEM, "cannot read sbatch's options") : 0;
}

void sbatch_log_dirs_free(struct log_dirs *dirs)
{
    arena_free(&dirs->texts);
    dirs->count = 0;
}
