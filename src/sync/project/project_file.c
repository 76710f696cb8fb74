#include "sync/project/project_file.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "sync/project/remote.h"
#include "tree/writer.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PERSIST_MAX_S (7 * 86400)
#define BLANKS " \t"

static char *trim(char *text)
{
    for (char *end = strchr(text, '\0'); end > text && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    return text + strspn(text, BLANKS);
}

/* What stands before a comment, which starts the line, or is a # after a blank. */
static size_t setting_bytes(const char *line)
{
    size_t len = strspn(line, BLANKS);
    if (line[len] == '#' || line[len] == ';')
        return 0;
    while (line[len] && !(isblank((unsigned char)line[len]) && line[len + 1] == '#'))
        len++;
    return len;
}

/* What cannot be seen would otherwise become part of a folder's name. */
static int check_characters(const char *text, struct error *err)
{
    const char *fault = !text_is_utf8(text)        ? "is not UTF-8"
                        : strchr(text, '\r')       ? "has a CR that ends no line"
                        : strstr(text, "\xc2\xa0") ? "has a no-break space"
                                                   : NULL;
    return fault ? error_set(err, ERR_REFUSED, "'%s' %s", text, fault) : 0;
}

static int check_name(const char *name, struct error *err)
{
    bool valid = *name && *name != '-' && !remote_is_folder(name) && !strpbrk(name, ":/=#\"'");
    for (const char *at = name; *at; at++)
        valid &= (unsigned char)*at > ' ';
    if (valid)
        return 0;
    error_record(err, ERR_REFUSED, 0, "'%s' cannot be the name of a remote", name);
    return error_hint(err, "a name is one word, without quotes, ':', '/', '=' or '#'");
}

static bool has_variable(const char *dir)
{
    const char *dollar = strchr(dir, '$');
    return dollar && (dollar[1] == '{' || isupper((unsigned char)dollar[1]));
}

/* It refuses what a shell would read in another way, rather than make a folder of that name. */
static int check_place(const char *place, struct error *err)
{
    if (*place && (strchr("\"'", *place) || strchr("\"'", place[strlen(place) - 1])))
        return error_set(err, ERR_REFUSED, "%s has a stray quote", place);
    if (!remote_has_host(place) && !remote_is_folder(place))
        return error_set(err, ERR_REFUSED, "'%s' is neither HOST:DIR nor a local folder", place);
    struct remote remote = {0};
    int rc = remote_parse(place, "", &remote, err);
    if (!rc && isblank((unsigned char)*remote.dir))
        rc = error_set(err, ERR_REFUSED, "'%s' has a space after the colon", place);
    if (!rc && has_variable(remote.dir))
        rc = error_set(err, ERR_REFUSED, "'%s' has a variable, and only ~/ is expanded", place);
    remote_free(&remote);
    return rc;
}

static int add_remote(struct project_file *file, const char *name, const char *place, unsigned line,
                      struct error *err)
{
    if (check_name(name, err) || check_place(place, err))
        return err->code;
    const struct named_remote *earlier = project_file_find(file, name);
    if (earlier)
        return error_set(err, ERR_REFUSED, "%s is set on line %u already", name, earlier->line);
    struct named_remote *remote = arena_alloc(&file->memory, sizeof *remote);
    if (!remote)
        return error_set(err, ERR_NOMEM, "cannot read it");
    *remote = (struct named_remote){name, place, line, file->remotes};
    file->remotes = remote;
    return 0;
}

/* Takes away a pair of quotes around the whole text, or around all that follows HOST:. */
static char *unquote(char *text)
{
    char *open = strpbrk(text, "\"'"), *close = open ? strchr(open + 1, *open) : NULL;
    if (close && !close[1] && (open == text || open[-1] == ':')) {
        *close = '\0';
        memmove(open, open + 1, close - open);
    }
    return text;
}

static int add_output(struct project_file *file, char *name, struct error *err)
{
    const char *fault = *name == '/' || *name == '~' ? "does not start from the project's root"
                        : strpbrk(name, "*?$")       ? "has a wildcard or a variable"
                        : strpbrk(name, "[]{};")
                            ? "has a bracket or a semicolon: write names with spaces between"
                        : strpbrk(name, "\"'") ? "has a stray quote"
                        : strstr(name, "/ ")   ? "may be two folders: quote each by itself"
                                               : NULL;
    if (fault)
        return error_set(err, ERR_REFUSED, "the output '%s' %s", name, fault);
    for (char *slash = name; (slash = strchr(slash, '\\'));)
        *slash = '/';
    path_tidy(name);
    if (path_fault(name) || text_starts_with(name, ".hpc") || path_within(name, ".git"))
        return error_set(err, ERR_REFUSED, "'%s' is no folder for outputs", *name ? name : ".");
    if (file->output_count == OUTPUTS_MAX)
        return error_set(err, ERR_REFUSED, "there are over %d outputs", OUTPUTS_MAX);
    file->outputs[file->output_count++] = name;
    return 0;
}

/* Blanks or commas stand between the names, and a name with either is in quotes. */
static int add_outputs(struct project_file *file, char *rest, struct error *err)
{
    while (*(rest += strspn(rest, BLANKS ","))) {
        char *close = *rest == '"' || *rest == '\'' ? strchr(rest + 1, *rest) : NULL;
        char *name = rest + (close != NULL),
             *end = close ? close : rest + strcspn(rest, BLANKS ",");
        rest = end + (*end != '\0');
        *end = '\0';
        if (add_output(file, name, err))
            return err->code;
    }
    return 0;
}

static int parse_line(struct project_file *file, char *line, unsigned number, struct error *err)
{
    line[setting_bytes(line)] = '\0';
    line = trim(line);
    if (!*line)
        return 0;
    if (check_characters(line, err))
        return err->code;
    char *equals = strchr(line, '=');
    if (equals) {
        *equals = '\0';
        char *key = trim(line);
        if (!strcasecmp(key, "outputs"))
            return add_outputs(file, equals + 1, err);
        const char *value = unquote(trim(equals + 1));
        size_t word = strcspn(key, BLANKS);
        if (word == strlen("remote") && !strncasecmp(key, "remote", word))
            return add_remote(file, unquote(trim(key + word)), value, number, err);
        if (!strcasecmp(key, "default")) {
            if (file->default_name)
                return error_set(err, ERR_REFUSED, "default is set on line %u already",
                                 file->default_line);
            file->default_name = value;
            file->default_line = number;
            return 0;
        }
        uint64_t seconds;
        if (!strcasecmp(key, "persist")) {
            if (!text_parse_number(value, &seconds) || seconds > PERSIST_MAX_S)
                return error_set(err, ERR_REFUSED, "persist takes 0 to %d seconds, not '%s'",
                                 PERSIST_MAX_S, value);
            file->persist_s = seconds;
            return 0;
        }
    }
    error_record(err, ERR_REFUSED, 0, "'%s' is not a setting", line);
    return error_hint(err,
                      "a line reads `remote NAME = HOST:DIR`, `default = NAME`, `outputs = DIR...` "
                      "or `persist = SECONDS`; for a setting of a later release, upgrade hpcstage");
}

int project_file_parse(struct buf *saved, const char *name, struct project_file *out,
                       struct error *err)
{
    out->persist_s = PERSIST_DEFAULT_S;
    if (text_decode(saved, name, err))
        return err->code;
    out->text = arena_strndup(&out->memory, (const char *)saved->data, saved->len);
    char *rest = out->text ? arena_strdup(&out->memory, out->text) : NULL;
    if (!rest)
        return error_set(err, ERR_NOMEM, "cannot read %s", name);
    unsigned number = 0;
    for (char *line; (line = text_next_line(&rest));) {
        if (parse_line(out, line, ++number, err)) {
            err->code = err->code == ERR_USAGE ? ERR_REFUSED : err->code;
            return error_prefix(err, "%s:%u", name, number);
        }
    }
    if (out->default_name && !project_file_find(out, out->default_name))
        return error_set(err, ERR_REFUSED, "%s:%u: no line records a remote called '%s'", name,
                         out->default_line, out->default_name);
    return 0;
}

int project_file_load(const char *root, struct project_file *out, struct error *err)
{
    char *path = path_join(root, PROJECT_FILE_NAME);
    if (!path)
        return error_set(err, ERR_NOMEM, "cannot read " PROJECT_FILE_NAME);
    struct buf saved = {0};
    int rc = io_read_file(AT_FDCWD, path, PROJECT_FILE_MAX_BYTES, &saved, err);
    if (!rc || err->sys == ENOENT)
        rc = project_file_parse(&saved, path, out, err);
    buf_free(&saved);
    free(path);
    return rc;
}

void project_file_free(struct project_file *file)
{
    arena_free(&file->memory);
    *file = (struct project_file){0};
}

const struct named_remote *project_file_find(const struct project_file *file, const char *name)
{
    const struct named_remote *remote = file->remotes;
    while (remote && strcasecmp(remote->name, name))
        remote = remote->next;
    return remote;
}

static void compose(const struct project_file *file, const char *name, const char *place,
                    struct buf *out)
{
    const struct named_remote *old = project_file_find(file, name);
    unsigned number = 0;
    for (const char *line = file->text; *line; line += *line == '\n') {
        int len = (int)strcspn(line, "\n");
        if (old && old->line == ++number)
            buf_printf(out, "remote %s = %s\n", name, place);
        else
            buf_printf(out, "%.*s\n", len, line);
        line += len;
    }
    if (!old)
        buf_printf(out, "remote %s = %s\n", name, place);
}

static bool reads_back(const char *place)
{
    size_t len = strlen(place);
    return !strchr(place, '\n') && setting_bytes(place) == len &&
           !isblank((unsigned char)place[0]) && !isblank((unsigned char)place[len - 1]);
}

int project_file_store(const struct project_file *file, const char *root, const char *name,
                       const char *place, struct error *err)
{
    if (check_characters(name, err) || check_characters(place, err) || check_name(name, err) ||
        check_place(place, err))
        return err->code;
    if (!reads_back(place))
        return error_set(err, ERR_REFUSED, "'%s' does not fit on a line of %s", place,
                         PROJECT_FILE_NAME);
    struct buf text = {0};
    struct tree *tree = NULL;
    struct tree_writer *writer = NULL;
    compose(file, name, place, &text);
    int rc = text.failed ? error_set(err, ERR_NOMEM, "cannot write " PROJECT_FILE_NAME)
                         : tree_open(root, false, &tree, err);
    if (!rc)
        rc = tree_writer_new(tree, &writer, err);
    struct tree_entry old;
    if (!rc)
        rc = tree_stat(writer, PROJECT_FILE_NAME, &old, err);
    mode_t mode = !rc && old.type == ENTRY_FILE ? old.mode : 0666;
    if (!rc)
        rc = tree_put_file(writer, &(struct tree_put){PROJECT_FILE_NAME, mode, TREE_NO_MTIME},
                           text.data, text.len, err);
    tree_writer_free(writer);
    tree_close(tree);
    buf_free(&text);
    return rc;
}
