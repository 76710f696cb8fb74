/* On seeded random trees and rules, we select what git and rsync select, at both ends of a sync. */
#include "../support/support.h"

#include "base/path.h"
#include "base/text.h"
#include "tree/walk.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TREES 4
#define RULE_SETS_PER_TREE 25
#define PICK(seed, choices) ((choices)[random_below(seed, COUNT_OF(choices))])

static const char *const names[] = {
    "a",  "b",  "ab",  "a.o", "b.o", "a.c", "data", "raw", "a b", "a ",       "+ a", "!a",
    "#a", ";a", "[a]", "a*",  "A",   "a-b", "a\\b", "1",   "]",   "\xc3\xa9", ".h",  "{a,b}",
};

static const char *const components[] = {
    "a",       "b",           "ab",           "data",  "raw",      "*",     "*",        "**",
    "**",      "*.o",         "a*",           "*a*",   "?",        "??",    "a?b",      "[ab]",
    "[!a]",    "[^a-c]*",     "[]a]",         "[a-]*", "a.[co]",   "\\[a]", "a\\*",     "\\!a",
    "\\#a",    "[[:upper:]]", "[[:digit:]b]", "a b",   "a\\ ",     "**b",   "*b**",     "***",
    "[a",      "a\\b",        "a\\\\b",       "{a,b}", "\xc3\xa9", ".*",    "[[:no:]]", "[\\]]",
    "a[.-0]*",
};

struct world {
    uint64_t seed;
    char *folders[64];
    size_t folder_count;
};

static void grow_tree(struct world *world, const char *dir, int depth)
{
    assert_int_equal(mkdir(dir, 0777), 0);
    world->folders[world->folder_count++] = strdup(dir);
    for (int i = 0; i < 9; i++) {
        /* Half come from the first few names, which many patterns match. */
        size_t choices = random_below(&world->seed, 2) ? 8 : COUNT_OF(names);
        char *path = path_join(dir, names[random_below(&world->seed, choices)]);
        size_t kind = random_below(&world->seed, 10);
        if (path_exists(path))
            ;
        else if (kind < 4 && depth < 4 && world->folder_count < COUNT_OF(world->folders))
            grow_tree(world, path, depth + 1);
        else if (kind == 4)
            assert_int_equal(symlink(".", path), 0);
        else
            write_text(path, "");
        free(path);
    }
}

static void fell_tree(struct world *world)
{
    while (world->folder_count)
        free(world->folders[--world->folder_count]);
    shell(NULL, "rm -rf top");
}

static void write_rules(struct world *world, const char *path, bool rsync, struct buf *log)
{
    /* git before 2.52 mishandles plain text just before two stars, so these end in a letter
     * class rather than let a component join them. */
    static const char *const git_starts[] = {"", "", "", "", "!", "!", "#", ";[a]", "+ [a]"};
    static const char *const rsync_starts[] = {"", "", "", "- ", "+ ", "+ ", "#", ";", "!"};
    static const char *const ends[] = {"\n", "\n", "\n", "\n", "\r\n", " \n", "/\n", "/\n", "\n\n"};
    uint64_t *seed = &world->seed;
    struct buf text = {0};
    for (size_t lines = 1 + random_below(seed, 6); lines; lines--) {
        if (!random_below(seed, 30))
            buf_puts(&text, "!\n");
        buf_puts(&text, rsync ? PICK(seed, rsync_starts) : PICK(seed, git_starts));
        buf_puts(&text, random_below(seed, 5) ? "" : "/");
        buf_puts(&text, PICK(seed, components));
        while (!random_below(seed, 3))
            buf_printf(&text, "/%s", PICK(seed, components));
        buf_puts(&text, PICK(seed, ends));
    }
    write_bytes(path, text.data, text.len);
    buf_printf(log, "--- %s\n%s", path, buf_text(&text));
    buf_free(&text);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_lines(struct buf *text)
{
    static char *lines[4096];
    size_t count = 0;
    for (char *rest = buf_text(text), *line; (line = text_next_line(&rest));)
        lines[count++] = line;
    qsort(lines, count, sizeof *lines, compare_texts);
    struct buf sorted = {0};
    for (size_t i = 0; i < count; i++)
        buf_printf(&sorted, "%s\n", lines[i]);
    buf_free(text);
    *text = sorted;
}

static void list_ours(const char *root, struct selection *selection, bool folders, struct buf *out)
{
    struct error err;
    struct tree_list list;
    assert_ok(tree_walk(root, &(struct walk_options){selection, 3}, &list, &err));
    for (size_t i = 0; i < list.count; i++) {
        const struct tree_entry *entry = &list.entries[i];
        enum verdict verdict;
        assert_ok(
            selection_test(selection, entry->path, entry->type == ENTRY_DIR, &verdict, NULL, &err));
        assert_int_not_equal(verdict, VERDICT_IGNORED);
        if (folders || entry->type != ENTRY_DIR)
            buf_printf(out, "%s\n", entry->path);
    }
    tree_list_free(&list);
    sort_lines(out);
}

/* Returns how many bytes of names were selected. */
static size_t assert_both_ends_select(const char *root, bool folders, struct buf *theirs,
                                      struct buf *log)
{
    struct error err;
    struct selection *ends[2];
    struct buf wire = {0}, ours = {0};
    sort_lines(theirs);
    assert_ok(selection_new(root, SELECTION_PROJECT, NULL, &ends[0], &err));
    for (int end = 0; end < 2; end++) {
        buf_clear(&ours);
        list_ours(root, ends[end], folders, &ours);
        if (strcmp(buf_text(&ours), buf_text(theirs))) {
            write_text("ours", buf_text(&ours));
            write_text("theirs", buf_text(theirs));
            shell(log, "diff ours theirs | head -20");
            fputs(buf_text(log), stderr);
            fail_msg("end %d of %s selects otherwise", end, root);
        }
        if (end == 0) {
            assert_ok(selection_encode(ends[0], &wire, &err));
            struct cursor in = cursor_over(wire.data, wire.len);
            assert_ok(selection_decode(&in, &ends[1], &err));
            assert_int_equal(in.left, 0);
        }
        selection_free(ends[end]);
    }
    size_t selected = theirs->len;
    buf_free(&wire);
    buf_free(&ours);
    buf_free(theirs);
    buf_free(log);
    return selected;
}

static size_t round_with_git(struct world *world)
{
    struct buf theirs = {0}, log = {0};
    write_rules(world, "top/.git/info/exclude", false, &log);
    for (size_t i = 0; i < 3; i++) {
        char *path = path_join(world->folders[i * 2 % world->folder_count], ".gitignore");
        write_rules(world, path, false, &log);
        free(path);
    }
    shell(&theirs, "git -C top ls-files -z -c -o --exclude-standard | tr '\\0' '\\n'");
    return assert_both_ends_select("top", false, &theirs, &log);
}

static size_t round_with_rsync(struct world *world)
{
    struct buf theirs = {0}, log = {0};
    write_rules(world, "top/.rsyncignore", true, &log);
    shell(&theirs, "rsync -n -rl8 --exclude-from=top/.rsyncignore --out-format=%%n top/ nowhere/ "
                   ">listed && sed -e '/^created directory/d' -e '/^\\.\\/$/d' -e 's,/$,,' listed");
    return assert_both_ends_select("top", true, &theirs, &log);
}

static void play(size_t (*round)(struct world *), const char *preparation)
{
    const char *more = getenv("HPC_TEST_TREES");
    size_t changes = 0, previous = 0, trees = more ? strtoul(more, NULL, 10) : TREES;
    for (uint64_t seed = 1; seed <= trees; seed++) {
        struct world world = {seed};
        grow_tree(&world, "top", 0);
        shell(NULL, "%s", preparation);
        for (int i = 0; i < RULE_SETS_PER_TREE; i++) {
            size_t selected = round(&world);
            changes += selected != previous;
            previous = selected;
        }
        fell_tree(&world);
    }
    assert_true(changes > trees * RULE_SETS_PER_TREE / 2); /* the rules do bite */
}

static void selects_what_git_lists(void **state)
{
    (void)state;
    play(round_with_git, "cd top && git init -q . && git ls-files -z -o | tr '\\0' '\\n' | "
                         "awk 'NR % 9 == 0' | tr '\\n' '\\0' | git update-index --add -z --stdin");
}

static void selects_what_rsync_sends(void **state)
{
    (void)state;
    play(round_with_rsync, "true");
}

int main(void)
{
    setenv("HOME", "/nonexistent", 1);
    setenv("XDG_CONFIG_HOME", "/nonexistent", 1);
    setenv("GIT_CONFIG_NOSYSTEM", "1", 1);
    const struct CMUnitTest tests[] = {
        scratch_test(selects_what_git_lists),
        scratch_test(selects_what_rsync_sends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
