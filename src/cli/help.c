/* --help, from the same tables that drive parsing. */
#include "cli/private.h"

#include <stdio.h>
#include <string.h>

#define HELP_COLUMN 26
#define PAGE_COLUMNS 80

/* Finishes a row whose left part took `used` columns, wrapping `text` in the right one. */
static void finish_row(int used, const char *text)
{
    if (used > HELP_COLUMN - 2) {
        putchar('\n');
        used = 0;
    }
    while (*text) {
        size_t len = strlen(text);
        if (len > PAGE_COLUMNS - HELP_COLUMN) {
            for (len = PAGE_COLUMNS - HELP_COLUMN; len && text[len] != ' ';)
                len--;
            len = len ? len : strcspn(text, " ");
        }
        printf("%*s%.*s\n", HELP_COLUMN - used, "", (int)len, text);
        text += len + (text[len] == ' ');
        used = 0;
    }
}

static void print_options(const struct cli_option *option, const struct cli_command *command)
{
    for (; option->letter || option->name; option++) {
        if (!option->help || !cli_option_applies(option, command))
            continue;
        int used = option->letter ? printf("  -%c%s", option->letter, option->name ? ", " : "")
                                  : printf("      ");
        if (option->name)
            used += printf("--%s", option->name);
        if (option->kind != CLI_FLAG)
            used += printf(" %s", option->value);
        finish_row(used, option->help);
    }
}

static void print_paragraph(const char *text)
{
    if (text && *text)
        printf("\n%s%s", text, text[strlen(text) - 1] == '\n' ? "" : "\n");
}

void help_print(const struct cli_program *program, const struct cli_command *command)
{
    if (command) {
        printf("Usage: %s %s [OPTION...] %s\n", program->name, command->name,
               command->operands ? command->operands : "");
        print_paragraph(command->summary);
        print_paragraph(command->details);
    } else {
        printf("Usage: %s COMMAND [OPTION...]\n", program->name);
        print_paragraph(program->summary);
        printf("\nCommands:\n");
        for (const struct cli_command *row = program->commands; row->name; row++) {
            if (row->summary)
                finish_row(printf("  %s %s", row->name, row->operands ? row->operands : ""),
                           row->summary);
        }
    }
    printf("\nOptions:\n");
    print_options(program->options, command);
    print_options(cli_common_options, command);
    if (!command) {
        print_paragraph(program->examples);
        printf("\n'%s COMMAND --help' explains a command and its options.\n", program->name);
    }
}
