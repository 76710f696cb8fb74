#include "cli/cli.h"

#include "base/text.h"
#include "cli/private.h"
#include "cli/report.h"
#include "os/cpu.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_JOBS 1024

struct common {
    int64_t jobs;
    bool quiet, verbose, json, help, version;
};

const struct cli_option cli_common_options[] = {
    {'j', "jobs", "N", "use N workers (default: the CPUs that this process may use)", CLI_NUMBER,
     offsetof(struct common, jobs), NULL, 1, MOST_JOBS},
    {'q', "quiet", NULL, "print only results, warnings and errors", CLI_FLAG,
     offsetof(struct common, quiet)},
    {'v', "verbose", NULL, "say more", CLI_FLAG, offsetof(struct common, verbose)},
    {0, "json", NULL, "print the result as JSON", CLI_FLAG, offsetof(struct common, json)},
    {'h', "help", NULL, "print this help", CLI_FLAG, offsetof(struct common, help)},
    {0, "version", NULL, "print the version", CLI_FLAG, offsetof(struct common, version)},
    {0},
};

struct parser {
    const struct cli_program *program;
    const struct cli_command *command;
    struct cli_args *args;
    struct common common;
    char **next; /* the words not yet read */
    size_t word_count;
    const struct cli_option *early[8]; /* those before the command, which has yet to accept them */
    size_t early_count;
    const struct cli_option *wants_value; /* the line ended before its value */
    bool after_dashes;
    struct error *err;
};

bool cli_option_applies(const struct cli_option *option, const struct cli_command *command)
{
    return !option->commands || (command && text_lists(option->commands, ' ', command->name));
}

static int append(const struct parser *parser, struct cli_list *list, const char *word)
{
    if (!list->items)
        list->items = calloc(parser->word_count + 1, sizeof *list->items);
    if (!list->items)
        return error_set(parser->err, ERR_NOMEM, "cannot read the command line");
    list->items[list->count++] = word;
    return 0;
}

/* ---- Options ---- */

/* An option as it was typed: "-j", or "--jobs" with `letter` 0. */
struct spelling {
    char letter;
    const char *name;
    size_t name_len;
    char text[48];
};

static bool is_spelled(const struct cli_option *option, const struct spelling *spelling)
{
    if (spelling->letter)
        return option->letter == spelling->letter;
    return option->name && strlen(option->name) == spelling->name_len &&
           !strncmp(option->name, spelling->name, spelling->name_len);
}

/* Prefers a row for the command at hand, since commands may give one name different meanings. */
static const struct cli_option *find_option(const struct cli_option *table,
                                            const struct cli_command *command,
                                            const struct spelling *spelling)
{
    const struct cli_option *found = NULL;
    for (; table->letter || table->name; table++) {
        if (is_spelled(table, spelling) && (!found || cli_option_applies(table, command)))
            found = table;
    }
    return found;
}

/* Gives the hint for an unknown word, if there is anything to say. */
static int advise(const struct parser *parser, const char *word, const char *dashes,
                  const char *nearest)
{
    const char *advice = parser->program->advise ? parser->program->advise(word) : NULL;
    if (advice)
        error_hint(parser->err, "%s", advice);
    else if (nearest)
        error_hint(parser->err, "did you mean '%s%s'?", dashes, nearest);
    return ERR_USAGE;
}

static int unknown_option(const struct parser *parser, const char *word,
                          const struct spelling *spelling)
{
    struct suggestion suggestion = {word + strspn(word, "-")};
    const struct cli_option *tables[] = {parser->program->options, cli_common_options};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct cli_option *row = tables[i]; row->letter || row->name; row++) {
            if (row->name && row->help &&
                (!parser->command || cli_option_applies(row, parser->command)))
                suggestion_offer(&suggestion, row->name);
        }
    }
    error_record(parser->err, ERR_USAGE, 0, "unknown option %s", spelling->text);
    advise(parser, word, "--", suggestion.best);
    bool has_dashes = false;
    for (char **rest = parser->next; *rest; rest++)
        has_dashes |= !strcmp(*rest, "--");
    const struct cli_command *command = parser->command;
    if (!*parser->err->hint && !has_dashes && command && strstr(command->operands, "--"))
        error_hint(parser->err, "put -- before the %s",
                   command->runs_command ? "command to run" : "words to pass on");
    return ERR_USAGE;
}

static int store(const struct parser *parser, const struct cli_option *option, void *member,
                 const char *typed, const char *value)
{
    uint64_t number;
    switch (option->kind) {
    case CLI_FLAG:
        *(bool *)member = true;
        return value ? error_set(parser->err, ERR_USAGE, "%s takes no value", typed) : 0;
    case CLI_TEXT:
        *(const char **)member = value;
        return 0;
    case CLI_LIST:
        return append(parser, member, value);
    case CLI_NUMBER:
        break;
    }
    if (!text_parse_number(value, &number) || number > (uint64_t)option->most ||
        (int64_t)number < option->least)
        return error_set(parser->err, ERR_USAGE,
                         "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", typed,
                         option->least, option->most, value);
    *(int64_t *)member = (int64_t)number;
    return 0;
}

/* `*attached` is what follows the option in its word, or NULL. It is cleared if used up. */
static int take_option(struct parser *parser, const char *word, const struct spelling *spelling,
                       const char **attached)
{
    char *base = (char *)parser->args;
    const struct cli_option *option =
        find_option(parser->program->options, parser->command, spelling);
    if (!option) {
        base = (char *)&parser->common;
        option = find_option(cli_common_options, NULL, spelling);
    }
    if (!option)
        return unknown_option(parser, word, spelling);
    if (parser->command && !cli_option_applies(option, parser->command)) {
        error_record(parser->err, ERR_USAGE, 0, "%s does not take %s (it is for: %s)",
                     parser->command->name, spelling->text, option->commands);
        return advise(parser, word, "", NULL);
    }
    if (!parser->command && option->commands) {
        if (parser->early_count == COUNT_OF(parser->early))
            return error_set(parser->err, ERR_USAGE, "put %s after the command", spelling->text);
        parser->early[parser->early_count++] = option;
    }
    if (option->kind == CLI_FLAG)
        return store(parser, option, base + option->offset, spelling->text,
                     spelling->letter ? NULL : *attached);

    const char *value = *attached ? *attached : *parser->next ? *parser->next++ : NULL;
    *attached = NULL;
    parser->wants_value = value ? NULL : option;
    /* An unset shell variable must not pass for a path or a pattern. */
    if (!value || !*value)
        return error_set(parser->err, ERR_USAGE, "%s needs a %s, and got %s", spelling->text,
                         option->value, value ? "an empty word" : "none");
    return store(parser, option, base + option->offset, spelling->text, value);
}

static int take_long_option(struct parser *parser, const char *word)
{
    struct spelling spelling = {.name = word + 2, .name_len = strcspn(word + 2, "=")};
    snprintf(spelling.text, sizeof spelling.text, "%.*s", (int)spelling.name_len + 2, word);
    const char *equals = strchr(word, '='), *attached = equals ? equals + 1 : NULL;
    return take_option(parser, word, &spelling, &attached);
}

static int take_short_options(struct parser *parser, const char *word)
{
    int rc = 0;
    for (const char *rest = word + 1; rest && !rc;) {
        struct spelling spelling = {.letter = *rest, .text = {'-', *rest}};
        rest = rest[1] ? rest + 1 : NULL;
        rc = take_option(parser, word, &spelling, &rest);
    }
    return rc;
}

/* ---- The whole line ---- */

static int take_command(struct parser *parser, const char *word)
{
    if (!strcmp(word, "help")) {
        parser->common.help = true;
        return 0;
    }
    struct suggestion suggestion = {word};
    for (const struct cli_command *row = parser->program->commands; row->name; row++) {
        if (!strcmp(row->name, word)) {
            parser->command = row;
            return 0;
        }
        if (row->summary)
            suggestion_offer(&suggestion, row->name);
    }
    error_record(parser->err, ERR_USAGE, 0, "unknown command '%s'", word);
    return advise(parser, word, "", suggestion.best);
}

static int take_words(struct parser *parser)
{
    int rc = 0;
    while (*parser->next && !rc) {
        const char *word = *parser->next++;
        if (!parser->after_dashes && !strcmp(word, "--"))
            parser->after_dashes = true;
        else if (!parser->after_dashes && word[0] == '-' && word[1])
            rc = word[1] == '-' ? take_long_option(parser, word) : take_short_options(parser, word);
        else if (!parser->command)
            rc = take_command(parser, word);
        else if (parser->after_dashes && parser->command->runs_command)
            rc = append(parser, &parser->args->command, word);
        else
            rc = append(parser, &parser->args->operands, word);
    }
    return rc;
}

static int check_operands(const struct parser *parser)
{
    const struct cli_command *command = parser->command;
    const struct cli_list *operands = &parser->args->operands;
    if (!command)
        return error_set(parser->err, ERR_USAGE, "no command given");
    for (size_t i = 0; i < parser->early_count; i++) {
        const struct cli_option *option = parser->early[i];
        if (!cli_option_applies(option, command))
            return error_set(parser->err, ERR_USAGE, "%s does not take -%s%s before its name",
                             command->name, option->name ? "-" : "",
                             option->name ? option->name : (char[]){option->letter, 0});
    }
    if (operands->count < command->least_operands ||
        (command->runs_command && !parser->args->command.count))
        return error_set(parser->err, ERR_USAGE, "%s needs %s", command->name, command->operands);
    if (operands->count <= command->most_operands)
        return 0;
    error_record(parser->err, ERR_USAGE, 0, "%s takes %s, so '%s' is one word too many",
                 command->name, command->most_operands ? command->operands : "no operand",
                 operands->items[command->most_operands]);
    return command->on_extra ? error_hint(parser->err, "%s", command->on_extra) : ERR_USAGE;
}

static int parse(struct parser *parser, char **words)
{
    parser->next = words;
    int rc = take_words(parser);
    return rc || parser->common.help || parser->common.version ? rc : check_operands(parser);
}

static void free_list(struct cli_list *list)
{
    free(list->items);
    *list = (struct cli_list){0};
}

static void free_lists(const struct cli_program *program, struct cli_args *args)
{
    for (const struct cli_option *row = program->options; row->letter || row->name; row++) {
        if (row->kind == CLI_LIST)
            free_list((struct cli_list *)(void *)((char *)args + row->offset));
    }
    free_list(&args->operands);
    free_list(&args->command);
}

static int complain(const struct parser *parser)
{
    if (parser->err->code == ERR_USAGE && !*parser->err->hint)
        error_hint(parser->err, "see '%s%s%s --help'", parser->program->name,
                   parser->command ? " " : "", parser->command ? parser->command->name : "");
    return report_error(parser->args->report, parser->err);
}

static int dispatch(const struct parser *parser)
{
    const struct common *common = &parser->common;
    struct cli_args *args = parser->args;
    if (common->help) {
        help_print(parser->program, parser->command);
        return EXIT_DONE;
    }
    if (common->version) {
        printf("%s %s\n", parser->program->name, PACKAGE_VERSION);
        return EXIT_DONE;
    }
    args->jobs_given = common->jobs > 0;
    args->jobs = args->jobs_given ? (int)common->jobs : cpu_count();
    args->quiet = common->quiet;
    args->verbose = common->verbose;
    args->json = common->json;
    return parser->command->run(args);
}

/* PROGRAM --complete WORD...: the last word is the unfinished one, and may be empty. */
static void complete(struct parser *parser, char **words, size_t count)
{
    const char *typed = words[count - 1];
    words[count - 1] = NULL;
    parser->next = words;
    while (take_words(parser))
        continue; /* a mistake in one word need not spoil the rest */
    struct completion_state state = {parser->command, parser->wants_value, parser->after_dashes};
    complete_print(parser->program, &state, parser->args, typed);
}

/* Were stderr closed, the next file that we open would take its number and get our messages. */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF)
            open("/dev/null", O_RDONLY); /* read-only, so that lost output is still an error */
    }
}

int cli_main(const struct cli_program *program, struct cli_args *args, int argc, char **argv)
{
    openmp_settle();
    fill_standard_descriptors();
    /* A closed pipe and a file size limit become errors that we can clean up after. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct error err;
    struct parser parser = {program, .args = args, .word_count = (size_t)argc, .err = &err};
    args->argv = (struct cli_list){(const char **)argv, (size_t)argc};
    if (argc > 2 && !strcmp(argv[1], "--complete")) {
        complete(&parser, argv + 2, (size_t)argc - 2);
        free_lists(program, args);
        return EXIT_DONE;
    }
    int rc = parse(&parser, argv + (argc > 0));

    int status = EXIT_FAILED;
    args->report = report_new(program->name, parser.common.quiet, parser.common.verbose);
    if (args->report) {
        status = rc ? complain(&parser) : dispatch(&parser);
        if (!report_flush(args->report) && status == EXIT_DONE)
            status = EXIT_FAILED;
    } else {
        fprintf(stderr, "%s: out of memory\n", program->name);
    }
    report_free(args->report);
    free_lists(program, args);
    return status;
}
