/* What a watch notices. Each promise is checked with the kernel's events and with polling. */
#include "../../support/support.h"

#include "base/path.h"
#include "sync/watch/changes.h"

#include <errno.h>
#include <string.h>

static int folders_allowed = -1; /* before the kernel's limit is reached; negative for none */

int __real_watcher_add(int fd, const char *dir);
int __wrap_watcher_add(int fd, const char *dir);

int __wrap_watcher_add(int fd, const char *dir)
{
    if (folders_allowed && folders_allowed--)
        return __real_watcher_add(fd, dir);
    errno = ENOSPC;
    return -1;
}

static int select_project(void *context, struct selection **out, struct error *err)
{
    (void)context;
    int rc = selection_new("root", SELECTION_PROJECT, NULL, out, err);
    return rc || !path_exists("rules") ? rc : selection_exclude_from(*out, "rules", err);
}

static struct changes *watch(bool poll)
{
    write_text("root/.gitignore", "*.log\nbuild/\n");
    write_text("root/src/model.py", "old");
    write_text("root/build/cache", "old");
    struct changes_options options = {"root", select_project, NULL, poll ? 10 : 0};
    struct changes *changes;
    struct error err;
    assert_ok(changes_new(&options, &changes, &err));
    return changes;
}

static int compare_paths(const void *a, const void *b)
{
    return path_compare(*(const char *const *)a, *(const char *const *)b);
}

/* `expected` is the paths that are not below another of them, each followed by a space; or "*". */
static void expect(struct changes *changes, const char *expected)
{
    struct change_set set = {0};
    struct error err;
    for (int tries = 0; change_set_is_empty(&set) && tries < 100; tries++)
        assert_ok(changes_wait(changes, 100, &set, &err));

    const char *paths[16];
    size_t count = 0, position = 0;
    assert_true(set.paths.count <= COUNT_OF(paths));
    for (struct strmap_item *item; (item = strmap_next(&set.paths, &position));)
        paths[count++] = item->key;
    qsort(paths, count, sizeof *paths, compare_paths);
    struct buf found = {0};
    for (size_t i = 0, top = 0; i < count; i++) {
        if (!i || !path_within(paths[i], paths[top]))
            buf_printf(&found, "%s ", paths[top = i]);
    }
    assert_string_equal(set.everything ? "*" : buf_text(&found), expected);
    buf_free(&found);
    change_set_free(&set);
}

static void notices_saves(bool poll)
{
    struct changes *changes = watch(poll);
    shell(NULL, "cd root && echo x >run.log && echo x >build/cache && echo new >src/model.py");
    expect(changes, "src/model.py ");
    shell(NULL, "cd root/src && echo newer >.tmp && mv .tmp model.py && ln -s model.py link");
    expect(changes, "src/link src/model.py ");
    shell(NULL, "cd root/src && chmod +x model.py && rm link");
    expect(changes, "src/link src/model.py ");
    changes_free(changes);
}

static void follows_folders_and_rules(bool poll)
{
    struct changes *changes = watch(poll);
    shell(NULL, "cd root && mkdir -p a/b/c && mv src lib");
    expect(changes, "a lib src ");
    shell(NULL, "cd root && echo x >a/b/c/file && echo newer >lib/model.py");
    expect(changes, "a/b/c/file lib/model.py ");
    write_text("root/.gitignore", "a/\n");
    expect(changes, "*");
    shell(NULL, "cd root && echo more >a/b/c/file && echo newer >build/cache");
    expect(changes, "build/cache ");
    changes_free(changes);
}

static void events_show_saves(void **state)
{
    (void)state;
    notices_saves(false);
}

static void polling_shows_saves(void **state)
{
    (void)state;
    notices_saves(true);
}

static void events_follow_folders_and_rules(void **state)
{
    (void)state;
    follows_folders_and_rules(false);
}

static void polling_follows_folders_and_rules(void **state)
{
    (void)state;
    follows_folders_and_rules(true);
}

static void a_file_that_is_linked_into_place_is_noticed(void **state)
{
    (void)state;
    struct changes *changes = watch(false);
    shell(NULL, "echo whole >unnamed && ln unnamed root/new && rm unnamed");
    expect(changes, "new ");
    changes_free(changes);
}

static void rules_that_ignore_themselves_or_lie_outside_count(void **state)
{
    (void)state;
    write_text("root/.rsyncignore", ".rsyncignore\n");
    write_text("rules", "");
    for (int poll = 0; poll < 2; poll++) {
        struct changes *changes = watch(poll);
        write_text(poll ? "root/.rsyncignore" : "rules", ".rsyncignore\n*.o\n");
        expect(changes, "*");
        changes_free(changes);
    }
}

static void polling_takes_over_at_the_kernels_limit(void **state)
{
    (void)state;
    struct changes *changes = watch(false);
    folders_allowed = 1;
    shell(NULL, "mkdir root/new");
    struct change_set set = {0};
    struct error err;
    while (change_set_is_empty(&set))
        assert_ok(changes_wait(changes, 100, &set, &err));
    change_set_free(&set);
    write_text("root/new/file", "x");
    expect(changes, "new/file ");
    changes_free(changes);
    folders_allowed = -1;
}

static void a_root_that_vanishes_is_an_error(void **state)
{
    (void)state;
    struct changes *changes = watch(false);
    shell(NULL, "mv root elsewhere");
    struct change_set set = {0};
    struct error err;
    int rc = 0;
    for (int tries = 0; !rc && tries < 100; tries++)
        rc = changes_wait(changes, 100, &set, &err);
    assert_int_equal(rc, ERR_IO);
    change_set_free(&set);
    changes_free(changes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(events_show_saves),
        scratch_test(polling_shows_saves),
        scratch_test(events_follow_folders_and_rules),
        scratch_test(polling_follows_folders_and_rules),
        scratch_test(a_file_that_is_linked_into_place_is_noticed),
        scratch_test(rules_that_ignore_themselves_or_lie_outside_count),
        scratch_test(polling_takes_over_at_the_kernels_limit),
        scratch_test(a_root_that_vanishes_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
