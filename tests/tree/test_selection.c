/* How ignore files, flags and named paths rank, and what users are told about their rules. */
#include "../support/support.h"

#include "base/path.h"
#include "base/text.h"
#include "tree/ignore/glob.h"
#include "tree/walk.h"

#include <string.h>

static struct error err;
static struct buf warnings;

static void collect(void *context, enum notice_level level, const char *message, const char *hint)
{
    (void)context;
    (void)hint;
    assert_int_equal(level, NOTICE_WARNING);
    buf_printf(&warnings, "%s\n", message);
}

static struct selection *open_selection(const char *root, enum selection_files files)
{
    static struct progress progress = {.notify = collect};
    struct selection *selection = NULL;
    buf_clear(&warnings);
    assert_ok(selection_new(root, files, &progress, &selection, &err));
    return selection;
}

static void assert_walk_gives(const char *root, struct selection *selection, const char *expected)
{
    struct tree_list list;
    struct buf paths = {0};
    assert_ok(tree_walk(root, &(struct walk_options){selection, 1}, &list, &err));
    for (size_t i = 0; i < list.count; i++) {
        if (*list.entries[i].path != '.')
            buf_printf(&paths, "%s%s", paths.len ? " " : "", list.entries[i].path);
    }
    assert_string_equal(buf_text(&paths), expected);
    buf_free(&paths);
    tree_list_free(&list);
}

/* Here and at the far end, leaving out the root's dot files. Frees the selection. */
static void assert_selects(const char *root, struct selection *selection, const char *expected)
{
    assert_walk_gives(root, selection, expected);
    struct buf wire = {0};
    assert_ok(selection_encode(selection, &wire, &err));
    selection_free(selection);

    struct cursor in = cursor_over(wire.data, wire.len);
    assert_ok(selection_decode(&in, &selection, &err));
    assert_walk_gives(root, selection, expected);
    selection_free(selection);
    for (size_t cut = 0; cut < wire.len; cut++) {
        in = cursor_over(wire.data, cut);
        assert_int_equal(selection_decode(&in, &selection, &err), ERR_DAMAGED);
    }
    buf_free(&wire);
}

static void make_project(void)
{
    shell(NULL, "mkdir -p src out/run && touch src/a.py src/a.log src/b.log out/x out/run/y.log");
    write_text(".gitignore", "*.log\nout/\n");
}

static void each_layer_outranks_the_one_below(void **state)
{
    (void)state;
    make_project();
    assert_selects(".", open_selection(".", SELECTION_PROJECT), "src src/a.py");

    write_text(".hpcignore", "!a.log\n*.py\n");
    assert_selects(".", open_selection(".", SELECTION_PROJECT), "src src/a.log");

    struct selection *selection = open_selection(".", SELECTION_PROJECT);
    assert_ok(selection_include(selection, "*.py", &err));
    assert_ok(selection_exclude(selection, "a.*", &err));
    assert_selects(".", selection, "src src/a.py");

    write_text(".rsyncignore", "run\n");
    assert_selects(".", open_selection(".", SELECTION_PROJECT),
                   "out out/x src src/a.log src/b.log");
    assert_selects(".", open_selection(".", SELECTION_DATASET),
                   "out out/run out/run/y.log out/x src src/a.log src/b.log");
    assert_selects(".", open_selection(".", SELECTION_PROJECT_UNFILTERED),
                   "out out/run out/run/y.log out/x src src/a.log src/a.py src/b.log");
}

static void assert_naming_selects(const char *path, const char *expected)
{
    struct selection *selection = open_selection(".", SELECTION_PROJECT);
    assert_ok(selection_name(selection, path, &err));
    assert_selects(".", selection, expected);
}

static void a_named_path_travels_whole_only_if_it_is_ignored(void **state)
{
    (void)state;
    make_project();
    shell(NULL, "ln -s out/run link && mkdir .hpctrash && touch .hpctrash/old");
    assert_naming_selects("src", "src src/a.py");
    assert_naming_selects("src/b.log", "src src/b.log");
    assert_naming_selects("out", "out out/run out/run/y.log out/x");
    assert_naming_selects("out/run", "out out/run out/run/y.log");
    assert_naming_selects("out/absent", "");
    assert_naming_selects("link/y.log", "link link/y.log");
    assert_naming_selects("", "link src src/a.py");

    enum verdict verdict;
    struct selection *selection = open_selection(".", SELECTION_PROJECT_UNFILTERED);
    assert_ok(selection_name(selection, ".hpctrash", &err));
    assert_ok(selection_test(selection, ".hpctrash/old", false, &verdict, NULL, &err));
    assert_int_equal(verdict, VERDICT_IGNORED);
    assert_int_equal(selection_name(selection, "../x", &err), ERR_REFUSED);
    selection_free(selection);
}

static void required_patterns_narrow_and_excludes_still_apply(void **state)
{
    (void)state;
    make_project();
    struct selection *selection = open_selection(NULL, SELECTION_NO_FILES);
    assert_ok(selection_require(selection, "run/", &err));
    assert_ok(selection_require(selection, "a.*", &err));
    assert_ok(selection_exclude(selection, "*.py", &err));
    assert_selects(".", selection, "out out/run out/run/y.log src src/a.log");
}

static void tracked_files_outrank_only_gits_own_rules(void **state)
{
    (void)state;
    make_project();
    shell(NULL, "git init -q . && git add -f src/a.py src/a.log out/run/y.log");
    struct selection *selection = open_selection(".", SELECTION_PROJECT);
    assert_true(selection_is_tracked(selection, "src/a.py"));
    assert_false(selection_is_tracked(selection, "src"));
    assert_ok(selection_exempt(selection, "src/b.log", &err));
    assert_false(selection_is_tracked(selection, "src/b.log"));
    struct buf wire = {0};
    assert_ok(selection_encode(selection, &wire, &err));
    assert_null(memmem(wire.data, wire.len, "a.py", 4));
    buf_free(&wire);
    assert_selects(".", selection, "out out/run out/run/y.log src src/a.log src/a.py src/b.log");

    write_text(".hpcignore", "run\n");
    assert_selects(".", open_selection(".", SELECTION_PROJECT), "src src/a.log src/a.py");
}

static void a_root_inside_a_repository_obeys_the_rules_above_it(void **state)
{
    (void)state;
    shell(NULL, "git init -q . && mkdir -p x/y && cd x/y && touch a b c d");
    write_text(".gitignore", "/x/y/b\n");
    write_text("x/.gitignore", "/y/c\n");
    write_text(".git/info/exclude", "x/*/d\n");
    assert_selects("x/y", open_selection("x/y", SELECTION_PROJECT), "a");

    /* As in a home folder that is a repository. */
    write_text(".gitignore", "*\nb\n");
    assert_selects("x/y", open_selection("x/y", SELECTION_PROJECT), "a");
    shell(NULL, "touch x/y/e");
    write_text(".gitignore", "/x/\n");
    assert_selects("x/y", open_selection("x/y", SELECTION_PROJECT), "a b e");
    shell(NULL, "git add -f x/y/c");
    assert_selects("x/y", open_selection("x/y", SELECTION_PROJECT), "c");
}

static void the_deciding_rule_is_named(void **state)
{
    (void)state;
    make_project();
    write_text("src/.gitignore", "# keep one\n!b.log\n");
    static const struct {
        const char *path, *origin, *rule;
        unsigned line;
        enum verdict verdict;
    } cases[] = {
        {"src/a.log", ".gitignore", "*.log", 1, VERDICT_IGNORED},
        {"src/b.log", "src/.gitignore", "!b.log", 2, VERDICT_SELECTED},
        {"out/not/there", ".gitignore", "out/", 2, VERDICT_IGNORED},
        {"src/.git/config", "built in", ".git", 0, VERDICT_IGNORED},
    };
    struct selection *selection = open_selection(".", SELECTION_PROJECT);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        enum verdict verdict;
        struct selection_reason reason;
        assert_ok(selection_test(selection, cases[i].path, false, &verdict, &reason, &err));
        assert_int_equal(verdict, cases[i].verdict);
        assert_string_equal(reason.origin, cases[i].origin);
        assert_string_equal(reason.rule, cases[i].rule);
        assert_int_equal(reason.line, cases[i].line);
    }
    selection_free(selection);
}

static void files_work_however_they_were_saved(void **state)
{
    (void)state;
    static const char *const savers[] = {
        "cat",
        "sed 's/$/\\r/'",
        "(printf '\\357\\273\\277'; cat)",
        "sed 's/$/\\r/' | iconv -f UTF-8 -t UTF-16",
        "(printf '\\376\\377'; iconv -f UTF-8 -t UTF-16BE)",
        "(printf '# caf\\351\\nIcon\\r\\r\\nIcon[\\r]\\n'; cat)",
    };
    static const char *const files[] = {".gitignore", ".hpcignore", ".rsyncignore"};
    shell(NULL, "touch a b \xc3\xa9 \xe2\x82\xac");
    for (size_t f = 0; f < COUNT_OF(files); f++) {
        for (size_t s = 0; s < COUNT_OF(savers); s++) {
            shell(NULL, "printf 'a\\n\xc3\xa9\\n\xe2\x82\xac\\n' | %s >%s", savers[s], files[f]);
            assert_selects(".", open_selection(".", SELECTION_PROJECT), "b");
            assert_int_equal(warnings.len, 0);
        }
        shell(NULL, "rm %s", files[f]);
    }

    struct selection *selection;
    write_bytes(".rsyncignore", "one\ntwo\nt\0h\0r\0", 14);
    assert_int_equal(selection_new(".", SELECTION_PROJECT, NULL, &selection, &err), ERR_DAMAGED);
    assert_contains(err.message, ".rsyncignore: line 3");
    write_bytes(".rsyncignore", "one\rtwo\r", 8);
    assert_int_equal(selection_new(".", SELECTION_PROJECT, NULL, &selection, &err), ERR_DAMAGED);
    assert_contains(err.message, "CR alone");
}

static void rules_that_mislead_get_a_warning_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {".rsyncignore", "!keep", "brings nothing back"},
        {".rsyncignore", "data ", "ends with a space"},
        {".rsyncignore", "./data", "matches nothing"},
        {".gitignore", "- data", "literal name"},
        {".gitignore", "data # big", "comment"},
        {".gitignore", "*.{o,a}", "braces"},
        {".hpcignore", "+ data", "literal name"},
        {".hpcignore", "run #1", "comment"},
        {".hpcignore", "../data", "matches nothing"},
        {".gitignore", "caf\xe9", "not UTF-8"},
        {".hpcignore", "one\rtwo", "has a CR"},
        {".gitignore", "  data", "starts with a space"},
        {".gitignore", "data\\raw", "backslash"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        shell(NULL, "rm -f .*ignore; printf '%%s\\n' fine '' '%s' >%s", cases[i][1], cases[i][0]);
        selection_free(open_selection(".", SELECTION_PROJECT));
        char *place = text_format("%s:3: '%s'", cases[i][0], cases[i][1]);
        assert_contains(buf_text(&warnings), place);
        assert_contains(buf_text(&warnings), cases[i][2]);
        free(place);
    }
}

static void slips_in_our_own_rules_do_what_was_meant(void **state)
{
    (void)state;
    shell(NULL, "mkdir d && touch a b c.o c.a c.c d/a d/e f g.k h.k 'x # y' '{1,2}'");
    write_text(".hpcignore", "./a\n  b\t\n*.{o,{a,z}} # objects\nd\\e\n- f\n*.k\n!./g.k\n"
                             "x # y\n{1,2}\n  # indented\n");
    assert_selects(".", open_selection(".", SELECTION_DATASET), "c.c d d/a g.k");
    assert_int_equal(warnings.len, 0);

    struct selection *selection = open_selection(NULL, SELECTION_NO_FILES);
    assert_int_equal(
        selection_exclude(selection, "{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}", &err),
        ERR_REFUSED);
    selection_free(selection);
}

static void an_exception_that_spells_out_its_path_reaches_into_an_ignored_folder(void **state)
{
    (void)state;
    make_project();
    shell(NULL, "mkdir -p out/far/down && touch out/run/z out/far/down/z");
    static const char *const cases[][4] = {
        /* .hpcignore, --include, --exclude */
        {"!out/x\n", NULL, NULL, "out out/x src src/a.py"},
        {"!x\n", NULL, NULL, "src src/a.py"},
        {"!/out/run/\n", NULL, NULL, "out out/run out/run/z src src/a.py"},
        {"!out/**/z\ndown\n", NULL, NULL, "out out/run out/run/z src src/a.py"},
        {"out\n!out/x\n", NULL, NULL, "src src/a.py"},
        {"!out/x\n", NULL, "out", "src src/a.py"},
        {"out\n", "out/*/*.log", NULL, "out out/run out/run/y.log src src/a.py"},
        {"", "src/b.log", "src", "src src/b.log"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_text(".hpcignore", cases[i][0]);
        struct selection *selection = open_selection(".", SELECTION_PROJECT);
        if (cases[i][1])
            assert_ok(selection_include(selection, cases[i][1], &err));
        if (cases[i][2])
            assert_ok(selection_exclude(selection, cases[i][2], &err));
        assert_selects(".", selection, cases[i][3]);
    }
}

/* A matcher that backtracks would not return from these in years. */
static void hostile_patterns_are_answered(void **state)
{
    (void)state;
    struct buf pattern = {0}, text = {0};
    for (int i = 0; i < 200; i++) {
        buf_puts(&pattern, "**/*a*");
        buf_puts(&text, "aaaaaaaaa/aaaaaaaaa/");
    }
    buf_puts(&text, "a");
    for (enum glob_dialect dialect = GLOB_GIT; dialect <= GLOB_RSYNC; dialect++) {
        assert_true(glob_match(buf_text(&pattern), dialect, buf_text(&text), text.len, true));
        buf_puts(&pattern, "b*");
        assert_false(glob_match(buf_text(&pattern), dialect, buf_text(&text), text.len, true));
        pattern.len -= 2;
    }
    buf_free(&pattern);
    buf_free(&text);
}

int main(void)
{
    setenv("HOME", "/nonexistent", 1);
    setenv("XDG_CONFIG_HOME", "/nonexistent", 1);
    setenv("GIT_CONFIG_NOSYSTEM", "1", 1);
    const struct CMUnitTest tests[] = {
        scratch_test(each_layer_outranks_the_one_below),
        scratch_test(a_named_path_travels_whole_only_if_it_is_ignored),
        scratch_test(required_patterns_narrow_and_excludes_still_apply),
        scratch_test(tracked_files_outrank_only_gits_own_rules),
        scratch_test(a_root_inside_a_repository_obeys_the_rules_above_it),
        scratch_test(the_deciding_rule_is_named),
        scratch_test(files_work_however_they_were_saved),
        scratch_test(rules_that_mislead_get_a_warning_with_their_line),
        scratch_test(slips_in_our_own_rules_do_what_was_meant),
        scratch_test(an_exception_that_spells_out_its_path_reaches_into_an_ignored_folder),
        cmocka_unit_test(hostile_patterns_are_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
