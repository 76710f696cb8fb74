/* Shell code cannot be understood without running it, so this goes by its words, without their
 * quotes and braces. It reads sbatch's words, the script, and the frozen shell scripts that those
 * name. */
#include "sync/endpoint/slurm/job_reading.h"

#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/io.h"
#include "sync/endpoint/slurm/job_freeze.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BETWEEN_WORDS " \t=:()<>`"
#define NESTING_MAX 4

struct reading {
    struct job_store *store;
    struct job_script *script;
    struct strmap variables; /* the login's, and those that the code has set so far */
    const char *cwd;         /* where it has gone with cd */
    struct strmap called;
    struct job_files frozen; /* loaded when first needed */
    bool drops_python_path, names_notes;
    const struct copier *copier; /* unless NULL: it would take `link` for a folder */
    const char *link;
};

/* ---- Where a word leads ---- */

/* Does nothing unless the text starts with NAME=. It has to outlast the reading. */
static void assign(struct reading *self, const char *text)
{
    size_t len = text_name_len(text);
    if (!len || text[len] != '=')
        return;
    struct strmap_item *item = strmap_add(&self->variables, text, len);
    self->store->failed |= !item;
    if (item)
        item->value = (void *)(text + len + 1);
}

static int read_environment(struct reading *self, struct error *err)
{
    struct job_store *store = self->store;
    struct shell_result result = {0};
    int rc = slurm_shell_run(store->shell, "env", "/", (const char *[]){"env", NULL}, &result, err);
    char *rest = rc ? NULL : arena_strdup(&store->memory, buf_text(&result.out));
    for (const char *line; rest && (line = text_next_line(&rest));)
        assign(self, line);
    shell_result_free(&result);
    assign(self, job_store_text(store, "SLURM_SUBMIT_DIR=%s", self->script->start));
    assign(self, job_store_text(store, "PWD=%s", self->script->start));
    assign(self, "SLURM_TMPDIR=/tmp");
    return rc;
}

/* A variable that we do not know stays as it is. */
static const char *expand(struct reading *self, const char *word)
{
    const char *done = "";
    for (size_t len; word[len = strcspn(word, "$")] && strlen(done) < PATH_MAX;) {
        size_t end = len + 1 + text_name_len(word + len + 1);
        const struct strmap_item *known =
            strmap_find(&self->variables, word + len + 1, end - len - 1);
        done = job_store_text(self->store, "%s%.*s%s", done, (int)(known ? len : end), word,
                              known ? (const char *)known->value : "");
        word += end;
    }
    return *done ? job_store_text(self->store, "%s%s", done, word) : word;
}

/* The result starts with a slash, or with a variable. */
static const char *resolve(struct reading *self, const char *word)
{
    if (*word == '~')
        word = job_store_text(self->store, "$HOME%s", word + strcspn(word, "/"));
    word = expand(self, word);
    return *word == '/' || *word == '$' ? word
                                        : job_store_text(self->store, "%s/%s", self->cwd, word);
}

/* ---- Does it name the live folder? ---- */

/* An unknown variable may hold anything, but what follows it has to fit. */
static bool is_root(struct job_store *store, const char *path)
{
    const char *variable = strrchr(path, '$');
    if (variable) {
        const char *rest = strchr(variable, '/');
        return rest && text_ends_with(store->root, rest);
    }
    struct stat named;
    return !stat(path, &named) && io_is_same_file(store->root, &named);
}

/* `rest` follows the live folder's path, and a variable in it may stand for anything. */
static bool has_frozen_twin(struct reading *self, const char *rest)
{
    struct job_store *store = self->store;
    const char *start = ".";
    for (size_t len; rest[len = strcspn(rest, "$")];
         rest += len + 1 + text_name_len(rest + len + 1))
        start = job_store_text(store, "%s%.*s*", start, (int)len, rest);
    char *pattern = arena_strdup(&store->memory, job_store_text(store, "%s%s", start, rest));
    if (!pattern ||
        (!self->frozen.count && job_store_load_files(store, self->script->folder, NOTE_FROZEN,
                                                     &self->frozen, &(struct error){0})))
        return true;
    if (!path_flatten(pattern))
        return false;
    for (const struct job_file *file = self->frozen.items;
         file < self->frozen.items + self->frozen.count; file++)
        if (file->kind == JOB_FILE && !job_freeze_is_placeholder(file->path) &&
            (!*pattern || !fnmatch(pattern, file->path, FNM_PATHNAME | FNM_LEADING_DIR)))
            return true;
    return false;
}

/* Whether the path is the live folder, or something in it of which the job has a frozen twin. */
static bool names_live_code(struct reading *self, const char *path)
{
    for (size_t len = 0; path[len] && !text_starts_with(path, self->store->dir);) {
        len += 1 + strcspn(path + len + 1, "/");
        if (is_root(self->store, job_store_text(self->store, "%.*s", (int)len, path)))
            return has_frozen_twin(self, path + len);
    }
    return false;
}

/* ---- Does it take a link for a folder? ---- */

static const struct copier {
    const char *name;
    const char *letters; /* of the options that follow links; the first is the one to advise */
    bool ends_with_destination;
    bool follows_slash; /* at the end of a word */
} COPIERS[] = {
    {"cp", "HL", true, true},
    {"rsync", "kL", true, true},
    {"tar", "h"},
    {"find", "HL", false, true},
};

/* One of ours, and not one that the live folder has too. */
static bool is_link_to_live_folder(struct reading *self, const char *word)
{
    const char *path = resolve(self, word);
    char target[LINK_MAX_BYTES] = "";
    struct stat st;
    return text_starts_with(path, self->store->dir) &&
           readlink(path, target, sizeof target - 1) > 0 &&
           text_starts_with(target, self->store->root) && !lstat(target, &st) &&
           S_ISDIR(st.st_mode);
}

static void check_copier(struct reading *self, const struct copier *copier, char **words,
                         size_t count)
{
    const char *link = NULL;
    for (size_t i = 0; i < count; i++) {
        char *word = words[i];
        bool is_letters = word[0] == '-' ? word[1] != '-' : !i && !copier->follows_slash;
        if ((is_letters && strpbrk(word, copier->letters)) ||
            text_lists("--dereference --copy-links --copy-dirlinks -follow", ' ', word))
            return;
        if (!copier->follows_slash && text_ends_with(word, "/"))
            word[strlen(word) - 1] = '\0';
        bool is_value = i && (text_lists("-C -t --directory -name -path", ' ', words[i - 1]) ||
                              text_starts_with(words[i - 1], "--exclude"));
        if (!link && !is_value && !(copier->ends_with_destination && i + 1 == count) &&
            is_link_to_live_folder(self, word))
            link = word;
    }
    if (link && !self->copier) {
        self->copier = copier;
        self->link = link;
    }
}

/* ---- Does it replace PYTHONPATH? ---- */

static bool drops_python_path(const char *command)
{
    const char *unset = strstr(command, "unset ");
    for (const char *at = command; (at = strstr(at, "PYTHONPATH=")); at++)
        if ((at == command || strchr(" \t(", at[-1])) && !strstr(at + 1, "PYTHONPATH"))
            return true;
    return unset && strstr(unset, " PYTHONPATH");
}

/* Many a pyproject.toml has only the settings of a formatter. */
static bool is_installable(struct job_store *store, const char *folder)
{
    const char *path = job_store_text(store, "%s/%s/pyproject.toml", store->dir, folder);
    struct buf toml = {0};
    bool is_package =
        !io_read_file(AT_FDCWD, path, JOB_SCRIPT_MAX_BYTES, &toml, &(struct error){0}) &&
        buf_text(&toml) &&
        (strstr(buf_text(&toml), "[project]") || strstr(buf_text(&toml), "[build-system]"));
    buf_free(&toml);
    return is_package || !access(job_store_text(store, "%s/%s/setup.py", store->dir, folder), F_OK);
}

/* ---- The words ---- */

/* Leaves each command on a line of its own. sbatch's directives count as commands. */
static void strip(char *code)
{
    char *to = code, last = '\n';
    for (const char *from = code; *from; last = *from++) {
        if (*from == '#' && strchr(" \t\n", last) && !text_starts_with(from, "#SBATCH"))
            from += strcspn(from, "\n") - 1;
        else if (from[0] == '\\' && from[1] == '\n')
            from++;
        else if (!strchr("\"'{}", *from))
            *to++ = strchr(";&|", *from) ? '\n' : *from;
    }
    *to = '\0';
}

static void read_code(struct reading *self, const char *text, int depth);

static void read_if_called(struct reading *self, const char *word, int depth)
{
    const char *suffix = strrchr(word, '.');
    const char *path = suffix && text_lists(".sh .bash", ' ', suffix) ? resolve(self, word) : NULL;
    if (!path || depth == NESTING_MAX || strmap_find(&self->called, path, strlen(path)) ||
        !job_store_is_frozen(self->store, path))
        return;
    self->store->failed |= !strmap_add(&self->called, path, strlen(path));
    struct buf text = {0};
    if (!io_read_file(AT_FDCWD, path, JOB_SCRIPT_MAX_BYTES, &text, &(struct error){0}) &&
        buf_text(&text))
        read_code(self, buf_text(&text), depth + 1);
    buf_free(&text);
}

static void read_assignments(struct reading *self, const char *command)
{
    for (size_t len; *(command += strspn(command, " \t")); command += len) {
        len = strcspn(command, " \t");
        size_t name = text_name_len(command);
        if (command[name] != '=')
            continue;
        const char *value =
            job_store_text(self->store, "%.*s", (int)(len - name - 1), command + name + 1);
        assign(self,
               job_store_text(self->store, "%.*s=%s", (int)name, command, expand(self, value)));
    }
}

static void read_command(struct reading *self, char *command, int depth)
{
    self->drops_python_path |= drops_python_path(command);
    self->names_notes |= strstr(command, "/" JOB_NOTES_NAME) != NULL;
    read_assignments(self, command);
    command += strspn(command, " \t");
    /* A variable that is not exported matters only where it is used. */
    if (command[text_name_len(command)] == '=' && !strpbrk(command, " \t") &&
        !strstr(command, "PATH="))
        return;
    char *words[128], *position;
    size_t count = 0;
    while (count < COUNT_OF(words) &&
           (words[count] = strtok_r(count ? NULL : command, BETWEEN_WORDS, &position)))
        count++;
    for (size_t i = 0; i < count; i++) {
        /* As in sbatch's -D/path, and what is left of ${NAME:-/path}. */
        const char *word = words[i] + (text_starts_with(words[i], "-D") ? 2 : *words[i] == '-');
        bool enters = i && text_lists("cd pushd", ' ', words[i - 1]);
        if (!self->script->names_live && (enters || strpbrk(word, "/$")) &&
            names_live_code(self, resolve(self, word)))
            self->script->names_live = word;
        if (enters)
            self->cwd = resolve(self, word);
        read_if_called(self, word, depth);
    }
    for (size_t i = 0; i + 1 < count && strcmp(words[0], "echo") != 0; i++)
        for (const struct copier *copier = COPIERS; copier < COPIERS + COUNT_OF(COPIERS); copier++)
            if (!strcmp(words[i], copier->name))
                check_copier(self, copier, words + i + 1, count - i - 1);
}

static void read_code(struct reading *self, const char *text, int depth)
{
    char *rest = arena_strdup(&self->store->memory, text);
    self->store->failed |= !rest;
    if (rest)
        strip(rest);
    for (char *command; rest && (command = text_next_line(&rest));)
        read_command(self, command, depth);
}

int job_reading_check(struct job_store *store, struct job_script *script, const char *text,
                      struct error *err)
{
    struct reading self = {store, script, .cwd = script->start};
    int rc = read_environment(&self, err);
    for (const char **word = script->argv + 1; !rc && *word; word++) {
        read_code(&self, *word, 0);
        self.cwd = script->start;
    }
    if (!rc)
        read_code(&self, text, 0);
    strmap_free(&self.variables);
    strmap_free(&self.called);
    job_files_free(&self.frozen);
    if (rc)
        return rc;

    /* Our sitecustomize is found through that variable alone, and we cannot know which environment
     * the job will use. */
    if (self.drops_python_path && !self.names_notes && is_installable(store, script->folder)) {
        error_record(err, ERR_REFUSED, 0,
                     "submitted nothing: the job replaces PYTHONPATH, so an editable install would "
                     "run the live folder's code in place of the job's");
        return error_hint(
            err,
            "write PYTHONPATH=DIR:$PYTHONPATH, or put $HPCSYNC_JOB_DIR/" JOB_NOTES_NAME " on it");
    }
    if (!self.copier || script->names_live)
        return 0;
    error_record(
        err, ERR_REFUSED, 0,
        "submitted nothing: in the job's folder %s is a link, which %s would take in place "
        "of the files",
        self.link, self.copier->name);
    return error_hint(err, "write %s -%c", self.copier->name, *self.copier->letters);
}
