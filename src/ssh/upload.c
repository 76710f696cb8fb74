/* The script reports "send N" to be sent build N, "ready" when the program is in place, or
 * "cannot REASON". It reads nothing that matters until we have said "go". */
#include "ssh/upload.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sent first, for whatever may be running in the script's place and waiting for input: it ends a
 * shell that a start-up file has switched to, and is an impossible packet to an SFTP server. */
static const char opener[] = "exit 1\n";
static const char go[] = "go\n";

/* The temporary name is ours alone, so that racing uploads do not mix. A cut upload is too short.
 * The empty file shows a noexec mount before anything is sent. */
static const char functions[] =
    "await_go() { while read -r line; do [ \"$line\" = go ] && return; done; return 1; }\n"
    "give_up() { rm -f \"$temp\"; say \"cannot $*\"; exit 1; }\n"
    "enter() {\n"
    "  cd \"$dir\" 2>/dev/null ||\n"
    "    { why=$(umask \"$1\"; mkdir -p \"$dir\" 2>&1) && cd \"$dir\"; } ||\n"
    "    give_up \"$dir cannot be written: ${why##*: }\"\n"
    "}\n"
    "upload() {\n"
    "  temp=./.hpctmp.$unique\n"
    "  why=$({ touch \"$temp\" && chmod \"$mode\" \"$temp\"; } 2>&1) ||\n"
    "    give_up \"$dir cannot be written: ${why##*: }\"\n"
    "  [ -x \"$temp\" ] || give_up \"programs may not run in $dir (noexec)\"\n"
    "  trap 'rm -f \"$temp\"; exit 1' HUP PIPE TERM\n"
    "  say \"send $build\"\n"
    "  why=$(await_go && head -c \"$size\" | { cat 2>&1 >\"$temp\"; cat >/dev/null; })\n"
    "  [ -z \"$why\" ] && [ \"$(wc -c <\"$temp\")\" -eq \"$size\" ] ||\n"
    "    give_up \"$dir cannot hold it: ${why##*: }\"\n"
    "  why=$(\"$temp\" --version 2>&1 </dev/null) || give_up \"it does not start: ${why##*: }\"\n"
    "  [ ! -d \"$file\" ] && mv -f \"$temp\" \"$file\" || give_up \"$dir/$file cannot be "
    "replaced\"\n"
    "  trap - HUP PIPE TERM\n"
    "}\n";

/* $XDG_CACHE_HOME may lie in /tmp, where anybody can make the folder first, or swap it. So it is
 * entered before it is checked, and not named again. */
static const char start_agent[] =
    "dir=${XDG_CACHE_HOME:-$HOME/.cache}/hpcsync mode=700 file=agent-$hash\n"
    "enter 077\n"
    "[ -O . ] || give_up \"$dir is somebody else's\"\n"
    "if ! { [ -O \"$file\" ] && [ \"$(wc -c <\"$file\")\" -eq \"$size\" ] &&\n"
    "    [ -n \"$(\"./$file\" --version </dev/null)\" ]; } 2>/dev/null; then\n"
    "  upload\n"
    "  find . ! -name . -prune -type f \\( -name 'agent-*' -mtime +30 -o \\\n"
    "    -name '.hpctmp.*' -mtime +0 \\) -exec rm -f {} + 2>/dev/null\n"
    "fi\n"
    "say ready\n"
    "await_go && exec \"./$file\"\n";

/* Defines the functions, and sets $build, $size and $hash for the machine that it runs on. */
static void begin_script(struct script *script, const struct builds *builds)
{
    struct buf *text = &script->text;
    script_begin(script);
    buf_puts(text, "say() { ");
    script_put_report(script, text, "$*");
    buf_printf(text, "}\n%stemp= unique=%016" PRIx64 "\n", functions, platform_random());
    buf_puts(text, "system=$(uname -sm)\ncase $system in\n");
    for (size_t i = 0; i < builds->count; i++) {
        const struct build *build = &builds->items[i];
        text_put_shell_word(text, build->system);
        buf_printf(text, ") build=%zu size=%zu hash=%016" PRIx64 " ;;\n", i, build->contents.len,
                   build->hash);
    }
    buf_puts(text, "*) give_up \"this hpcsync has no build for $system\" ;;\nesac\n");
}

struct dialogue {
    struct transport *transport;
    const struct builds *builds;
    const char *name;
    struct script script;
    struct stream stream;
    struct script_report report;
    uint64_t sent_bytes;
};

static int cannot_run(const struct dialogue *dialogue, const char *reason, struct error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "%s cannot run on %s: %s", dialogue->name,
                     transport_host(dialogue->transport), reason);
}

static int explain_end(struct dialogue *dialogue, struct error *err)
{
    struct buf *said = &dialogue->report.noise;
    buf_printf(said, "\n%s", stream_errors(&dialogue->stream, true));
    if (transport_lost_link(dialogue->transport, &dialogue->stream))
        return stream_failure(&dialogue->stream, err);
    return cannot_run(dialogue, stream_last_lines(buf_text(said), "it runs no commands").text, err);
}

/* Returns what follows `word` in the next report through `rest`, or NULL if it says otherwise. */
static int hear(struct dialogue *dialogue, const char *word, const char **rest, struct error *err)
{
    /* After an upload, the report waits behind all that is still on its way. */
    if (!script_read_report(&dialogue->script, dialogue->stream.read_fd, -1,
                            dialogue->sent_bytes ? -1 : TRANSPORT_START_TIMEOUT_MS,
                            &dialogue->report))
        return explain_end(dialogue, err);
    const char *text = dialogue->report.text;
    *rest = text_starts_with(text, word) ? text + strlen(word) : NULL;
    return text_starts_with(text, "cannot ") ? cannot_run(dialogue, text + 7, err) : 0;
}

static int say_go(struct dialogue *dialogue, const void *data, size_t bytes, struct error *err)
{
    int fd = dialogue->stream.write_fd;
    if (io_write(fd, go, strlen(go)) || io_write(fd, data, bytes))
        return stream_failure(&dialogue->stream, err);
    return 0;
}

static int send_build(struct dialogue *dialogue, const char *number, struct error *err)
{
    uint64_t index;
    if (!text_parse_number(number, &index) || index >= dialogue->builds->count)
        return cannot_run(dialogue, "its shell makes no sense", err);
    const struct buf *contents = &dialogue->builds->items[index].contents;
    progress_notice(transport_progress(dialogue->transport), NOTICE_DETAIL,
                    "uploading %s (%s) to %s", dialogue->name, text_size(contents->len).text,
                    transport_host(dialogue->transport));
    dialogue->sent_bytes = contents->len;
    return say_go(dialogue, contents->data, contents->len, err);
}

/* Runs the script until it reports "ready". */
static int make_ready(struct dialogue *dialogue, struct error *err)
{
    char *command = script_command(&dialogue->script);
    if (!command)
        return error_set(err, ERR_NOMEM, "cannot start %s", dialogue->name);
    struct launch launch = {command, opener, strlen(opener)};
    int rc = transport_launch(dialogue->transport, &launch, &dialogue->stream, err);
    free(command);

    const char *rest = NULL;
    if (!rc)
        rc = hear(dialogue, "send ", &rest, err);
    if (!rc && rest)
        rc = send_build(dialogue, rest, err);
    if (!rc && rest)
        rc = hear(dialogue, "ready", &rest, err);
    if (!rc && !text_starts_with(dialogue->report.text, "ready"))
        rc = cannot_run(dialogue, "its shell makes no sense", err);
    return rc;
}

static void end_dialogue(struct dialogue *dialogue)
{
    stream_close(&dialogue->stream);
    buf_free(&dialogue->report.noise);
    buf_free(&dialogue->script.text);
}

int transport_open_agent(struct transport *transport, const void *greeting, size_t greeting_bytes,
                         struct stream *out, struct error *err)
{
    struct builds builds;
    struct dialogue dialogue = {transport, &builds, "hpcsync-agent"};
    int rc = builds_find(dialogue.name, "HPCSYNC_AGENT", &builds, err);
    if (!rc) {
        begin_script(&dialogue.script, &builds);
        buf_puts(&dialogue.script.text, start_agent);
        rc = make_ready(&dialogue, err);
    }
    if (!rc) {
        stream_forget_errors(&dialogue.stream);
        rc = say_go(&dialogue, greeting, greeting_bytes, err);
    }
    *out = (struct stream){-1, -1, NULL};
    if (!rc) {
        *out = dialogue.stream;
        dialogue.stream.state = NULL;
    }
    end_dialogue(&dialogue);
    builds_free(&builds);
    return rc;
}

static void put_install(struct script *script, const char *name)
{
    buf_printf(&script->text,
               "dir=$HOME/.local/bin mode=+x\n"
               "file=%s\n"
               "enter \"$(umask)\"\n"
               "upload\n"
               "say \"ready $dir/$file\"\n"
               "cd\n"
               "exec </dev/null\n",
               name);
    struct buf check = {0};
    buf_printf(&check, "[ \"$(command -v %s)\" -ef \"$HOME/.local/bin/%s\" ] && ", name, name);
    script_put_report(script, &check, "found");
    script_put_login(script, buf_text(&check) ? buf_text(&check) : "");
    script->text.failed |= check.failed;
    buf_free(&check);
}

int upload_install(struct transport *transport, const struct builds *builds, const char *name,
                   struct installed *out, struct error *err)
{
    struct dialogue dialogue = {transport, builds, name};
    begin_script(&dialogue.script, builds);
    put_install(&dialogue.script, name);
    int rc = make_ready(&dialogue, err);
    if (!rc) {
        const char *path = dialogue.report.text + strlen("ready");
        snprintf(out->path, sizeof out->path, "%s", path + (*path == ' '));
        out->bytes = dialogue.sent_bytes;
        out->on_path = script_read_report(&dialogue.script, dialogue.stream.read_fd, -1,
                                          TRANSPORT_START_TIMEOUT_MS, &dialogue.report);
    }
    end_dialogue(&dialogue);
    return rc;
}
