/* The walker lists what find lists, in order, and owns up to what it could not read. */
#include "../support/support.h"

#include "base/path.h"
#include "tree/walk.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static struct error err;

static void lists_what_find_lists_with_any_number_of_threads(void **state)
{
    (void)state;
    shell(NULL, "mkdir -p t/a/b t/a.b t/a-b t/flat t/empty && cd t && echo hi >a/b/c && "
                "ln a/b/c a.b/hard && ln -s nowhere a/link && mkfifo a-b/fifo && chmod 751 a && "
                "cd flat && seq 1000 | xargs touch && seq -f %%g.d 200 | xargs mkdir && "
                "seq -f %%g.d/x 200 | xargs touch");
    static const char letters[] = "?fdlp";
    struct buf theirs = {0};
    shell(&theirs, "cd t && find . -mindepth 1 \\( -type f -printf '%%P %%y %%m %%Ts %%s\\n' -o "
                   "-printf '%%P %%y %%m %%Ts 0%%l\\n' \\) | tr '/ ' '\\2\\1' | LC_ALL=C sort | "
                   "tr '\\2\\1' '/ '");
    for (int threads = 1; threads <= 16; threads *= 4) {
        struct tree_list list;
        struct buf ours = {0};
        assert_ok(tree_walk("t", &(struct walk_options){.threads = threads}, &list, &err));
        for (size_t i = 0; i < list.count; i++) {
            const struct tree_entry *entry = &list.entries[i];
            buf_printf(&ours, "%s %c %o %" PRId64 " %" PRIu64 "%s\n", entry->path,
                       letters[entry->type], entry->mode, entry->mtime_s, entry->size,
                       entry->target ? entry->target : "");
            assert_ptr_equal(tree_list_find(&list, entry->path), entry);
        }
        assert_string_equal(buf_text(&ours), buf_text(&theirs));
        assert_true(tree_list_find(&list, "a.b/hard")->hard_linked);
        assert_null(tree_list_find(&list, "a/absent"));
        assert_int_equal(list.skipped_count, 0);
        tree_list_free(&list);
        buf_free(&ours);
    }
    buf_free(&theirs);
}

static void follows_links_on_request_and_reports_loops(void **state)
{
    (void)state;
    shell(NULL, "mkdir -p t/d outside && echo abc >outside/f && ln -s ../outside t/out && "
                "ln -s .. t/d/up && ln -s nowhere t/dangling && ln -s self t/self");
    struct tree_list list;
    assert_ok(tree_walk("t", &(struct walk_options){.follow_links = true}, &list, &err));
    assert_int_equal(tree_list_find(&list, "out/f")->size, 4);
    assert_string_equal(tree_list_find(&list, "dangling")->target, "nowhere");
    assert_int_equal(list.fault_count, 2);
    assert_int_equal(tree_list_complete("t", &list, &err), ERR_IO);
    assert_int_equal(err.sys, ELOOP);
    assert_contains(err.message, "t/d/up");
    tree_list_free(&list);
}

static void sets_aside_the_unreadable_the_ignored_and_the_unfinished(void **state)
{
    (void)state;
    shell(NULL, "chmod 755 . && mkdir -p t/shut t/skip && touch t/shut/x t/skip/x t/.hpctmp.mine "
                "t/.hpctmp.0123456789abcdef && chmod 0 t/shut");
    struct selection *selection;
    assert_ok(selection_new(NULL, SELECTION_NO_FILES, NULL, &selection, &err));
    assert_ok(selection_exclude(selection, "skip", &err));

    struct tree_list list;
    drop_privileges();
    int rc = tree_walk("t", &(struct walk_options){selection, .note_ignored = true}, &list, &err);
    regain_privileges();
    assert_ok(rc);
    assert_non_null(tree_list_find(&list, ".hpctmp.mine"));
    assert_int_equal(list.skipped_count, 3);
    assert_int_equal(list.skipped[0].cause, SKIP_TEMPORARY);
    assert_int_equal(list.skipped[1].sys, EACCES);
    assert_string_equal(list.skipped[2].path, "skip");
    assert_int_equal(list.fault_count, 1);
    tree_list_free(&list);
    selection_free(selection);
}

static void reaches_paths_longer_than_the_kernel_takes(void **state)
{
    (void)state;
    shell(NULL, "mkdir -p t/$(for i in $(seq 30); do printf '%%0200d/' $i; done)");
    struct tree_list list;
    assert_ok(tree_walk("t", &(struct walk_options){0}, &list, &err));
    assert_int_equal(list.count, 30);
    assert_int_equal(strlen(list.entries[29].path), 30 * 201 - 1);
    tree_list_free(&list);
}

static void fails_on_a_missing_root_or_when_cancelled(void **state)
{
    (void)state;
    struct tree_list list;
    assert_int_equal(tree_walk("absent", &(struct walk_options){0}, &list, &err), ERR_IO);
    assert_contains(err.message, "absent: No such file");
    atomic_bool cancel = true;
    assert_int_equal(tree_walk(".", &(struct walk_options){.cancel = &cancel}, &list, &err),
                     ERR_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(lists_what_find_lists_with_any_number_of_threads),
        scratch_test(follows_links_on_request_and_reports_loops),
        scratch_test(sets_aside_the_unreadable_the_ignored_and_the_unfinished),
        scratch_test(reaches_paths_longer_than_the_kernel_takes),
        scratch_test(fails_on_a_missing_root_or_when_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
