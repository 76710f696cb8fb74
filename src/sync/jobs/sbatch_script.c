#include "sync/jobs/sbatch_script.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char **environ;

int sbatch_script_find(struct cli_list words, const char *dir, struct job_files *out,
                       struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && !out->count && i < words.count; i++) {
        char *path = path_join(*words.items[i] == '/' ? "" : dir, words.items[i]);
        struct buf text = {0};
        if (path && job_message_is_script(path) &&
            !(rc = io_read_file(AT_FDCWD, path, JOB_SCRIPT_MAX_BYTES, &text, err)))
            job_files_add(out, &(struct job_file){
                                   "script", {text.data, text.len}, .mark = i, .has_data = true});
        if (!path || out->failed)
            rc = error_set(err, ERR_NOMEM, "cannot read %s", words.items[i]);
        buf_free(&text);
        free(path);
    }
    return rc;
}

/* A path of this machine means nothing there, and every login has the others. */
static bool is_setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value && *value != '/' && !text_lists("USER LOGNAME LANG TERM", ' ', name);
}

/* Whether a list of --export has the name, with `after` behind it. */
static bool exports(const char *text, const char *name, const char *after)
{
    for (const char *at = text; (at = strstr(at, "--export"));) {
        at += strlen("--export");
        const char *end = at + 1 + strcspn(at + (*at != '\0'), "\n");
        for (; *at && at < end; at += 1 + strcspn(at + 1, ",\n")) {
            const char *item = at + 1 + strspn(at + 1, "\"'");
            if (text_starts_with(item, name) && item[strlen(name)] &&
                strchr(after, item[strlen(name)]))
                return true;
        }
    }
    return false;
}

/* A script that falls back on a default runs without a word. */
static bool has_default(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, "${")); at++) {
        const char *end = at + 2 + text_name_len(at + 2), *sign = end + (*end == ':');
        if (end == at + 2 + strlen(name) && text_starts_with(at + 2, name) &&
            (*sign == '-' || *sign == '=') && sign[1] != '}')
            return true;
    }
    return false;
}

int sbatch_script_check_variables(struct cli_list words, const struct job_files *script,
                                  struct error *err)
{
    struct buf all = {0};
    for (size_t i = 0; i < words.count; i++)
        buf_printf(&all, "%s\n", words.items[i]);
    if (script->count)
        buf_put(&all, script->items->data.data, script->items->data.len);
    buf_puts(&all, "\n");
    const char *text = buf_text(&all);
    int rc = text ? 0 : error_set(err, ERR_NOMEM, "cannot read the job's script");
    for (char **variable = environ; !rc && *variable; variable++) {
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*variable, "="), *variable);
        if (!is_setting(name) || exports(text, name, "=") ||
            !(has_default(text, name) || exports(text, name, ", \n\"'")))
            continue;
        error_record(err, ERR_REFUSED, 0,
                     "submitted nothing: the job reads %s, and would not get the value it has here",
                     name);
        rc = error_hint(err, "pass it with submit -- --export=ALL,%s=VALUE, or unset it", name);
    }
    buf_free(&all);
    return rc;
}
