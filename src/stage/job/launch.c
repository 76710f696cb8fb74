#include "stage/job/launch.h"

#include "base/path.h"
#include "base/text.h"
#include "os/node/slurm.h"
#include "os/platform.h"
#include "os/process.h"
#include "stage/job/interrupt.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define DATA_VARIABLE "HPCSTAGE_DATA"
#define OUT_VARIABLE "HPCSTAGE_OUT"
#define OUT_PLACEHOLDER "{out}"
#define NUMBER_DIGITS_MAX 6
#define BIND_SEPARATORS ",:"
#define ORPHAN_POLL_MS 20
#define ORPHAN_NOTICE_MS 1000
#define TRAP_MS 10000 /* an exit so soon after a signal is its doing */

extern char **environ;

/* The length of the placeholder at `text`, or 0. *number is 0 for "{}". With a single source, "{3}"
 * is more likely part of a regular expression than a mistake. */
static size_t placeholder_at(const char *text, size_t sources, size_t *number)
{
    if (text[0] != '{' || text[1] == '0')
        return 0;
    size_t digits = strspn(text + 1, "0123456789");
    if (digits > NUMBER_DIGITS_MAX || text[1 + digits] != '}')
        return 0;
    *number = digits ? strtoul(text + 1, NULL, 10) : 0;
    return sources <= 1 && *number > sources ? 0 : digits + 2;
}

/* Returns the length of what it has replaced. In "${out}" a shell is meant to. */
static size_t expand_results(const char *word, const char *at, const char *results, struct buf *out)
{
    bool quoted = results && text_starts_with(at, "{" OUT_PLACEHOLDER "}");
    if (!quoted &&
        !(results && text_starts_with(at, OUT_PLACEHOLDER) && (at == word || at[-1] != '$')))
        return 0;
    buf_puts(out, quoted ? OUT_PLACEHOLDER : results);
    return strlen(OUT_PLACEHOLDER) + (quoted ? 2 : 0);
}

static int expand_word(const char *word, const struct launch_paths *all, struct buf *out,
                       struct error *err)
{
    const struct name_list *paths = &all->sources;
    for (const char *at = word; *at;) {
        size_t number, len = at[0] == '{' ? placeholder_at(at + 1, paths->count, &number) : 0;
        size_t replaced = expand_results(word, at, all->results, out);
        if (replaced) {
            at += replaced;
        } else if (len && at[1 + len] == '}') {
            buf_put(out, at + 1, len);
            at += len + 2;
        } else if (!(len = placeholder_at(at, paths->count, &number)) ||
                   (number && at > word && at[-1] == '$')) { /* "${1}" is the shell's too */
            buf_put_u8(out, *at++);
        } else if (!paths->count) {
            (void)error_set(err, ERR_USAGE, "{} in '%s' stands for a SOURCE, and there is none",
                            word);
            return error_hint(err,
                              "write {out} for the results' folder, or {{}} for the text itself");
        } else if (number > paths->count || (!number && paths->count > 1)) {
            (void)error_set(err, ERR_USAGE, "%.*s in '%s' names none of the %zu sources", (int)len,
                            at, word, paths->count);
            return error_hint(err,
                              "write {1} to {%zu} for their paths, or {%.*s} for the text itself",
                              paths->count, (int)len, at);
        } else {
            buf_puts(out, paths->items[number ? number - 1 : 0]);
            at += len;
        }
    }
    return 0;
}

/* Whether the text has `out` as a name of its own, as a program with f"{out}" must. */
static bool names_out(const char *word)
{
    for (const char *at = word; (at = strstr(at, "out")); at++)
        if ((at == word || !(isalnum((unsigned char)at[-1]) || strchr("_-./{", at[-1]))) &&
            !text_name_len(at + 3))
            return true;
    return false;
}

/* Whether {out} stands as only a path would: before a slash, or as the value of an option. */
static bool uses_out_as_path(const char *before, const char *word)
{
    for (const char *at = word; !names_out(word) && (at = strstr(at, OUT_PLACEHOLDER)); at++) {
        char next = at[strlen(OUT_PLACEHOLDER)];
        if (at == word ? next == '/' || (!next && *before == '-')
                       : !strchr("${", at[-1]) && (next == '/' || (!next && at[-1] == '=')))
            return true;
    }
    return false;
}

static int refuse_stray_out(const char *const *command, struct error *err)
{
    /* What follows an inner hpcstage is its business. */
    for (const char *before = ""; *command && !strstr(*command, "hpcstage "); before = *command++) {
        if (!strcmp(path_base(*command), "hpcstage"))
            break;
        if (!uses_out_as_path(before, *command))
            continue;
        (void)error_set(err, ERR_USAGE, "{out} in '%s' stands for a folder only with --out",
                        *command);
        return error_hint(err, "add --out DIR before the --; or, if the text itself is meant, put "
                               "the command in a script");
    }
    return 0;
}

static void add_text(struct name_list *names, struct buf *text)
{
    name_list_add(names, buf_text(text));
    buf_clear(text);
}

int launch_expand(const char *const *command, const struct launch_paths *paths,
                  struct name_list *out, struct error *err)
{
    struct buf word = {0};
    int rc = paths->results ? 0 : refuse_stray_out(command, err);
    *out = (struct name_list){0};
    for (; !rc && *command; command++) {
        rc = expand_word(*command, paths, &word, err);
        add_text(out, &word);
    }
    buf_free(&word);
    return rc ? rc : name_list_check(out, err);
}

/* A bind list cannot quote its separators, but binding the folder above does as well. */
static size_t bindable_len(const char *path)
{
    size_t len = strcspn(path, BIND_SEPARATORS);
    if (!path[len])
        return len;
    return len > path_dir_len(path) ? path_dir_len(path) : 0;
}

static void put_binds(struct buf *out, const char *name, const char *other_name,
                      const struct name_list *paths)
{
    /* Apptainer reads SINGULARITY_BIND only while APPTAINER_BIND is unset. */
    const char *before = getenv(name) ? getenv(name) : getenv(other_name);
    bool first = !before || !*before;
    buf_printf(out, "%s=%s", name, first ? "" : before);
    for (size_t i = 0; i < paths->count; i++) {
        size_t len = bindable_len(paths->items[i]);
        if (len)
            buf_printf(out, "%s%.*s", first ? "" : ",", (int)len, paths->items[i]);
        first &= !len;
    }
}

/* What an outer run has set stays, unless this one has its own. */
static bool is_ours(const char *setting, const struct launch_paths *paths)
{
    if (text_starts_with(setting, OUT_VARIABLE "="))
        return paths->results;
    if (text_starts_with(setting, DATA_VARIABLE) && !paths->sources.count)
        return false;
    if (text_starts_with(setting, DATA_VARIABLE "_")) {
        const char *number = setting + strlen(DATA_VARIABLE "_");
        return number[strspn(number, "0123456789")] == '=';
    }
    return text_starts_with(setting, DATA_VARIABLE "=") ||
           text_starts_with(setting, "APPTAINER_BIND=") ||
           text_starts_with(setting, "SINGULARITY_BIND=");
}

int launch_environment(const struct launch_paths *paths, struct progress *progress,
                       struct name_list *out, struct error *err)
{
    static const char *const binds[] = {"APPTAINER_BIND", "SINGULARITY_BIND"};
    struct buf setting = {0};
    *out = (struct name_list){0};
    struct name_list bound = {0};
    for (size_t i = 0; i < paths->sources.count; i++) {
        if (!i)
            name_list_addf(out, DATA_VARIABLE "=%s", paths->sources.items[i]);
        name_list_addf(out, DATA_VARIABLE "_%zu=%s", i + 1, paths->sources.items[i]);
        name_list_add(&bound, paths->sources.items[i]);
    }
    if (paths->results) {
        name_list_addf(out, OUT_VARIABLE "=%s", paths->results);
        name_list_add(&bound, paths->results);
    }
    out->failed |= bound.failed;
    for (size_t i = 0; i < bound.count; i++)
        if (!bindable_len(bound.items[i]))
            progress_notice(progress, NOTICE_WARNING,
                            "%s has a comma or a colon, so it is left out of APPTAINER_BIND",
                            bound.items[i]);
    for (size_t i = 0; i < COUNT_OF(binds); i++) {
        put_binds(&setting, binds[i], binds[!i], &bound);
        add_text(out, &setting);
    }
    slurm_put_export_setting(&setting, out->items, out->count);
    bool exports = setting.len || setting.failed;
    if (exports)
        add_text(out, &setting);
    for (char **inherited = environ; *inherited; inherited++)
        if (!is_ours(*inherited, paths) &&
            !(exports && text_starts_with(*inherited, "SLURM_EXPORT_ENV=")))
            name_list_add(out, *inherited);
    buf_free(&setting);
    name_list_free(&bound);
    return name_list_check(out, err);
}

/* Sends `signal`, which may be 0, to each child that is not among `earlier`, and counts them. Every
 * process that is left of the command is one of these, or lies below one. */
static size_t signal_orphans(const struct buf *earlier, int signal)
{
    struct buf children = {0};
    size_t count = 0;
    process_list_children(&children);
    for (size_t i = 0; i < children.len / sizeof(pid_t); i++) {
        const pid_t *pid = (const pid_t *)(void *)children.data + i;
        size_t at = 0;
        while (at < earlier->len && memcmp(earlier->data + at, pid, sizeof *pid))
            at += sizeof *pid;
        if (at == earlier->len) {
            (void)kill(*pid, signal);
            count++;
        }
    }
    buf_free(&children);
    return count;
}

/* The signal that ended the command is not sent again: Slurm and the terminal have sent it to all,
 * and a second one might cut short what the first began. */
static void await_orphans(const struct buf *earlier, const char *name, struct progress *progress)
{
    long waited_ms = 0;
    for (size_t left = signal_orphans(earlier, 0); left; waited_ms += ORPHAN_POLL_MS) {
        if (waited_ms == ORPHAN_NOTICE_MS)
            progress_notice(progress, NOTICE_WARNING,
                            "a signal ended %s; the data stays until the processes that it "
                            "started have ended too",
                            name);
        platform_sleep_ms(ORPHAN_POLL_MS);
        bool reaped = false;
        while (waitpid(-1, NULL, WNOHANG) > 0)
            reaped = true;
        int signal = interrupt_take_sent();
        if (reaped || signal)
            left = signal_orphans(earlier, signal);
    }
}

/* Leaves `child` unreaped: until then its number is not reused, so no signal goes to a stranger. */
static siginfo_t await_child(pid_t child)
{
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT) ? errno != EINTR : info.si_pid == child)
            return info;
        if (info.si_pid)
            (void)process_wait(info.si_pid);
    }
}

int launch_run(const struct name_list *argv, const struct name_list *envp,
               struct progress *progress, struct launch_ending *ending, struct error *err)
{
    struct process_spec spec = {
        .argv = (const char *const *)argv->items,
        .envp = (const char *const *)envp->items,
        .stdio = {PROCESS_INHERIT, PROCESS_INHERIT, PROCESS_INHERIT},
    };
    /* After `exec hpcstage run`, the script's background processes are our children too. */
    struct buf earlier = {0};
    process_list_children(&earlier);
    process_adopt_orphans();
    pid_t child;
    int rc = process_start(&spec, &child, err);
    if (!rc) {
        interrupt_pass_to(child);
        siginfo_t info = await_child(child);
        interrupt_pass_to(0);
        ending->signal = info.si_code == CLD_EXITED ? 0 : info.si_status;
        ending->status = process_wait(child);
        ending->ended_ms = platform_now_ms();
        /* A shell that traps a signal, or whose child died of it, exits with this status. But
         * its trap may choose another, or only cut short the script's `wait`. */
        if (ending->signal || interrupt_passed_within(TRAP_MS) ||
            interrupt_was_passed(ending->status - 128))
            await_orphans(&earlier, argv->items[0], progress);
    }
    buf_free(&earlier);
    return rc;
}
