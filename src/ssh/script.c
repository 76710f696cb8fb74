#include "ssh/script.h"

#include "os/platform.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void script_begin(struct script *script)
{
    /* The first character occurs nowhere else in the mark, which keeps the search simple. */
    *script = (struct script){0};
    snprintf(script->mark, sizeof script->mark, "@%016" PRIx64 ":", platform_random());
}

void script_put_report(const struct script *script, struct buf *out, const char *words)
{
    /* In two pieces, so that a shell which traces its commands does not show the mark. */
    buf_printf(out, "printf '@%%s%%s\\n' %s \"%s\"\n", script->mark + 1, words);
}

/* No quoting carries a newline, a '!' or invalid UTF-8 through every shell, so text travels as a
 * word of plain ASCII from which printf makes it again. */
static void put_printf_format(struct buf *out, const char *text)
{
    buf_put_u8(out, '\'');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || strchr("'\\!%", *at))
            buf_printf(out, "\\%03o", *at);
        else
            buf_put_u8(out, *at);
    }
    buf_put_u8(out, '\'');
}

/* The commands travel in a variable, which needs no quoting for the second shell. The C shells
 * cannot be a login shell and take a command at once, so they read their login files by hand.
 * With the trap, ^C ends the commands but not this shell, which reports 130 for them. */
void script_put_login(struct script *script, const char *commands)
{
    buf_puts(&script->text, "HPCSYNC_COMMANDS='unset HPCSYNC_COMMANDS;'");
    put_printf_format(&script->text, commands);
    buf_puts(&script->text, "\nexport HPCSYNC_COMMANDS\n"
                            "trap : INT QUIT\n"
                            "run='eval \"$(printf \"$HPCSYNC_COMMANDS\")\"'\n"
                            "case ${SHELL##*/} in\n"
                            "*csh) \"$SHELL\" -c \"if (-r /etc/csh.login) source /etc/csh.login\n"
                            "if (-r ~/.login) source ~/.login\n"
                            "exec /bin/sh -c '$run'\" ;;\n"
                            "bash|zsh|*ksh|dash|ash|sh) \"$SHELL\" -l -c \"$run\" ;;\n"
                            "fish) \"$SHELL\" -l -c \"exec /bin/sh -c '$run'\" ;;\n"
                            "*) /bin/sh -l -c \"$run\" ;;\n"
                            "esac\n"
                            "exit $?\n");
}

char *script_command(struct script *script)
{
    struct buf line = {.failed = !buf_text(&script->text)};
    buf_puts(&line, "exec /bin/sh -c 'eval \"$(printf \"$1\")\"' hpcsync ");
    put_printf_format(&line, line.failed ? "" : buf_text(&script->text));
    if (!buf_text(&line))
        buf_free(&line);
    return (char *)line.data;
}
