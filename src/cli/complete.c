/* Shell completion, from the tables that drive parsing, so that the two cannot drift apart.
 *
 * The first line of the answer says what the shell should add by itself: "nothing", "commands",
 * "folders", "files", or "files" and the suffixes to keep. Each further line is a candidate, with
 * a tab and a description if it has one. */
#include "cli/private.h"

#include "base/buf.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define ARCHIVE_SUFFIXES "tar zst tzst gz tgz xz txz bz2 tbz tbz2 lz4 zip 7z aa 001"

static void offer(const char *typed, const char *prefix, const char *word, const char *suffix,
                  const char *description)
{
    char candidate[512];
    int len = snprintf(candidate, sizeof candidate, "%s%s%s", prefix, word, suffix);
    if ((size_t)len >= sizeof candidate || !text_starts_with(candidate, typed))
        return;
    for (const char *at = candidate; *at; at++) {
        if ((unsigned char)*at < ' ')
            return;
    }
    printf("%s%s%s\n", candidate, description ? "\t" : "", description ? description : "");
}

void cli_offer(const struct cli_completion *completion, const char *word, const char *suffix)
{
    offer(completion->typed, "", word, suffix, NULL);
}

static void offer_options(const struct cli_option *row, const struct cli_command *command,
                          const char *typed)
{
    for (; row->letter || row->name; row++) {
        if (!row->help || !cli_option_applies(row, command))
            continue;
        if (row->name)
            offer(typed, "--", row->name, "", row->help);
        if (row->letter)
            offer(typed, "-", (char[]){row->letter, '\0'}, "", row->help);
    }
}

/* The word of "REMOTE [PATH...]" that stands for operand `index`, without its marks. Returns
 * whether it is a single one that may be left out. */
static bool role_of_operand(const struct cli_command *command, size_t index, char *role,
                            size_t role_bytes)
{
    const char *at = command->operands ? command->operands : "";
    *role = '\0';
    for (; *at && *at != '-'; index--) {
        size_t len = strcspn(at, " ");
        if (!index || memchr(at, '.', len)) {
            bool optional = *at == '[' && !memchr(at, '.', len);
            at += *at == '[';
            snprintf(role, role_bytes, "%.*s", (int)strcspn(at, " .]"), at);
            return optional;
        }
        at += len + (at[len] == ' ');
        at += text_starts_with(at, "[--] ") ? strlen("[--] ") : 0;
    }
    return false;
}

static const char *names_for(const char *role, const char *typed)
{
    static const char *const by_role[][2] = {
        {"DIR", "folders"},
        {"FILE", "files"},
        {"PATH", "files"},
        {"SRC", "files"},
        {"SOURCE", "files"},
        {"SBATCH_ARG", "files"},
        {"ARCHIVE", "files " ARCHIVE_SUFFIXES},
        {"DIR|ARCHIVE", "files " ARCHIVE_SUFFIXES},
    };
    for (size_t i = 0; i < COUNT_OF(by_role); i++) {
        if (!strcmp(role, by_role[i][0]))
            return by_role[i][1];
    }
    return !strcmp(role, "REMOTE") && (*typed == '/' || *typed == '.') ? "folders" : "nothing";
}

void complete_print(const struct cli_program *program, const struct completion_state *state,
                    const struct cli_args *args, const char *typed)
{
    const struct cli_command *command = state->command;
    if (command && command->runs_command && state->after_dashes) {
        puts(args->command.count ? "files" : "commands");
    } else if (!state->wants_value && !state->after_dashes && *typed == '-') {
        puts("nothing");
        offer_options(program->options, command, typed);
        offer_options(cli_common_options, command, typed);
    } else if (!state->wants_value && !command) {
        puts("nothing");
        for (const struct cli_command *row = program->commands; row->name; row++) {
            if (row->summary)
                offer(typed, "", row->name, "", row->summary);
        }
    } else {
        char role[32], next[32] = "";
        if (state->wants_value)
            snprintf(role, sizeof role, "%s", state->wants_value->value);
        else if (role_of_operand(command, args->operands.count, role, sizeof role))
            role_of_operand(command, args->operands.count + 1, next, sizeof next);
        const char *names = names_for(next, typed);
        puts(strcmp(names, "nothing") ? names : names_for(role, typed));
        if (program->complete)
            program->complete(&(struct cli_completion){args, role, typed});
        if (program->complete && *next)
            program->complete(&(struct cli_completion){args, next, typed});
    }
}
