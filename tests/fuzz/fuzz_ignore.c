/* Ignore files in both languages, and the rules as the far end of a sync receives them. */
#include "fuzz.h"

#include "tree/ignore/rules.h"
#include "tree/ignore/selection.h"

#include <string.h>
#include <sys/stat.h>

static const char *const paths[] = {"a", "a/b.c", "src/a/b/keep", "caf\xc3\xa9 [1]/*", "\xff\n"};

void fuzz_start(void)
{
    static const char git[] = "*.c\n!keep\n/a/\nsrc/**/b\n[[:alpha:]-z]?\\ \n# note\n";
    fuzz_seed_text(git);
    fuzz_seed_text("\xef\xbb\xbf+ /src/***\r\n- **/b.*\r\n!\r\n; note\r\n");
    fuzz_seed("\xff\xfe*\0.\0c\0\r\0\n\0", 12);

    struct selection *selection;
    struct buf wire = {0};
    struct error err;
    mkdir("root", 0700);
    fuzz_write("root/.gitignore", git, strlen(git));
    fuzz_assert(!selection_new("root", SELECTION_PROJECT, NULL, &selection, &err));
    fuzz_assert(!selection_include(selection, "*.h", &err) &&
                !selection_name(selection, "src/a", &err) &&
                !selection_exempt(selection, "a/b.c", &err));
    fuzz_assert(!selection_encode(selection, &wire, &err));
    fuzz_seed(wire.data, wire.len);
    selection_free(selection);
    buf_free(&wire);
}

static bool takes(const struct rules *rules, const char *path, bool is_dir)
{
    const struct rule *rule = rules_match(rules, path, is_dir);
    return !rule || rule->takes;
}

/* Rules that were accepted have to decide alike at the far end. */
static void read_as_file(enum glob_dialect dialect, const uint8_t *data, size_t bytes)
{
    struct rules near = {.dialect = dialect, .origin = "file"}, far = near;
    struct buf file = {0}, wire = {0};
    struct error err;
    buf_put(&file, data, bytes);
    if (!rules_add_file(&near, &file, NULL, &err)) {
        rules_encode(&near, &wire);
        struct cursor in = cursor_over(wire.data, wire.len);
        fuzz_assert(!rules_decode(&far, &in, &err));
        for (size_t i = 0; i < 2 * COUNT_OF(paths); i++)
            fuzz_assert(takes(&near, paths[i / 2], i % 2) == takes(&far, paths[i / 2], i % 2));
    }
    rules_free(&near);
    rules_free(&far);
    buf_free(&file);
    buf_free(&wire);
}

static void read_as_selection(const uint8_t *data, size_t bytes)
{
    struct cursor in = cursor_over(data, bytes);
    struct selection *selection = NULL;
    struct error err;
    enum verdict verdict;
    if (selection_decode(&in, &selection, &err))
        return;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        fuzz_assert(!selection_test(selection, paths[i], i % 2, &verdict, NULL, &err));
    selection_free(selection);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_as_file(GLOB_GIT, data, bytes);
    read_as_file(GLOB_RSYNC, data, bytes);
    read_as_selection(data, bytes);
}
