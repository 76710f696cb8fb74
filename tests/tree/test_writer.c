/* The tree writer stays inside its root, and leaves every name old or new. */
#include "../support/support.h"

#include "tree/writer.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static struct error err;
static struct tree *tree;
static struct tree_writer *writer;

static void open_root(void)
{
    assert_ok(tree_open("root", true, &tree, &err));
    assert_ok(tree_writer_new(tree, &writer, &err));
}

static void close_root(void)
{
    tree_writer_free(writer);
    assert_ok(tree_finish(tree, 4, &err));
    tree_close(tree);
}

static int put_text(struct tree_put put, const char *text)
{
    put.mode = put.mode ? put.mode : 0644;
    return tree_put_file(writer, &put, text, strlen(text), &err);
}

static void assert_prints(const char *command, const char *expected)
{
    struct buf out = {0};
    shell(&out, "export LC_ALL=C; %s", command);
    assert_string_equal(buf_text(&out), expected);
    buf_free(&out);
}

static void no_name_reaches_outside_the_root(void **state)
{
    (void)state;
    static const char *const paths[] = {
        "../outside/x", "a/../../outside/x", "link/x", "a/deep/x", "/x", "", ".", "a//x"};
    write_text("outside/x", "precious");
    shell(NULL, "mkdir -p root/a && ln -s ../outside root/link && ln -s ../../outside root/a/deep");
    open_root();
    assert_ok(put_text((struct tree_put){"own"}, "own"));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct tree_put put = {paths[i], 0777}, inside = {"inside"};
        int fd;
        assert_int_equal(put_text(put, "evil"), ERR_REFUSED);
        assert_int_equal(tree_make_dir(writer, paths[i], 0777, put.mtime, &err), ERR_REFUSED);
        assert_int_equal(tree_put_symlink(writer, &put, "t", &err), ERR_REFUSED);
        assert_int_equal(tree_put_hardlink(writer, &put, "own", &err), ERR_REFUSED);
        assert_int_equal(tree_put_hardlink(writer, &inside, paths[i], &err), ERR_REFUSED);
        assert_int_equal(tree_move(writer, "own", &put, &err), ERR_REFUSED);
        assert_int_equal(tree_move(writer, paths[i], &inside, &err), ERR_REFUSED);
        assert_int_equal(tree_restamp(writer, &put, &err), ERR_REFUSED);
        assert_int_equal(tree_remove(writer, &put, &err), ERR_REFUSED);
        assert_int_equal(tree_remove_all(writer, paths[i], &err), ERR_REFUSED);
        assert_int_equal(tree_open_file(writer, paths[i], &fd, NULL, &err), ERR_REFUSED);
        assert_int_equal(put_text((struct tree_put){"own", .backup = paths[i]}, "new"),
                         ERR_REFUSED);
    }
    /* A link as the last component is replaced or removed itself. */
    assert_ok(tree_put_symlink(writer, &(struct tree_put){"last"}, "../outside/x", &err));
    assert_int_equal(put_text((struct tree_put){"last", .route = TREE_DIRECT}, "evil"), ERR_IO);
    assert_int_equal(err.sys, EEXIST);
    assert_int_not_equal(tree_restamp(writer, &(struct tree_put){"last", 0777}, &err), 0);
    assert_ok(put_text((struct tree_put){"last"}, "new"));
    assert_int_equal(tree_make_dir(writer, "link", 0700, TREE_NO_MTIME, &err), ERR_CONFLICT);
    assert_ok(tree_remove_all(writer, "a", &err));
    assert_ok(tree_remove_all(writer, "link", &err));
    close_root();
    assert_prints("ls -A root; stat -c '%n %a' outside outside/*",
                  "last\nown\noutside 755\noutside/x 644\n");
    assert_file_holds("outside/x", "precious");
}

static void a_named_link_is_followed_and_others_below_it_are_not(void **state)
{
    (void)state;
    shell(NULL, "mkdir root scratch && ln -s ../scratch root/data && ln -s .. scratch/up");
    assert_ok(tree_open("root", false, &tree, &err));
    assert_ok(tree_trust_path(tree, "data/x", &err));
    assert_ok(tree_writer_new(tree, &writer, &err));
    assert_ok(tree_make_dir(writer, "data", 0700, TREE_NO_MTIME, &err));
    assert_ok(put_text((struct tree_put){"data/x"}, "x"));
    assert_int_equal(put_text((struct tree_put){"data/up/y"}, "y"), ERR_REFUSED);
    close_root();
    assert_file_holds("scratch/x", "x");
}

static void modes_obey_the_umask_and_keep_an_inherited_setgid(void **state)
{
    (void)state;
    struct timespec then = {1000000000};
    shell(NULL, "mkdir root && chgrp $(id -g) root && chmod 2755 root");
    umask(027);
    open_root();
    assert_ok(put_text((struct tree_put){"late/f", 06777, then, TREE_DIRECT}, ""));
    assert_ok(tree_make_dir(writer, "late", 0711, then, &err));
    assert_ok(tree_make_dir(writer, "shut", 0555, then, &err));
    assert_ok(put_text((struct tree_put){"shut/f", 0444, then, TREE_RESUMABLE}, ""));
    close_root();
    assert_prints("cd root; stat -c '%n %a %Y' * */*",
                  "late 2710 1000000000\nshut 2550 1000000000\n"
                  "late/f 750 1000000000\nshut/f 440 1000000000\n");
    assert_prints("test $(stat -c %X root/late/f) -gt 1000000000", "");
}

static void read_only_folders_can_be_filled_moved_and_removed(void **state)
{
    (void)state;
    assert_int_equal(chmod(".", 0777), 0);
    drop_privileges();
    open_root();
    assert_ok(tree_make_dir(writer, "a", 0, TREE_NO_MTIME, &err));
    assert_ok(tree_make_dir(writer, "a/b", 0500, TREE_NO_MTIME, &err));
    assert_ok(put_text((struct tree_put){"a/b/f"}, ""));
    assert_ok(tree_finish(tree, 4, &err));
    assert_int_equal(put_text((struct tree_put){"a/b/g"}, ""), ERR_IO);
    assert_contains(err.message, "root/a/b/g: Permission denied");
    assert_ok(tree_move(writer, "a", &(struct tree_put){"c/a"}, &err));
    assert_ok(tree_remove_all(writer, "c", &err));
    close_root();
    regain_privileges();
    assert_prints("ls -A root", "");
}

static void what_changed_since_it_was_seen_is_left_alone(void **state)
{
    (void)state;
    struct tree_entry nothing = {0}, seen;
    open_root();
    assert_ok(put_text((struct tree_put){"f", .expected = &nothing, .result = &seen}, "one"));
    assert_int_equal(put_text((struct tree_put){"f", .expected = &nothing}, "two"), ERR_CONFLICT);
    struct tree_put guarded = {"f", .expected = &seen, .backup = "trash/f", .result = &seen};
    assert_ok(put_text(guarded, "two"));
    assert_file_holds("root/trash/f", "one");

    write_text("root/f", "job");
    guarded.backup = "trash/g";
    assert_int_equal(put_text(guarded, "new"), ERR_CONFLICT);
    assert_int_equal(tree_remove(writer, &guarded, &err), ERR_CONFLICT);
    assert_int_equal(tree_restamp(writer, &guarded, &err), ERR_CONFLICT);
    assert_int_equal(put_text((struct tree_put){"trash"}, "new"), ERR_CONFLICT);
    assert_ok(tree_stat(writer, "f", &seen, &err));
    assert_ok(tree_remove(writer, &guarded, &err));
    assert_ok(tree_remove(writer, &guarded, &err));
    close_root();
    assert_file_holds("root/trash/g", "job");
    assert_prints("ls -A root", "trash\n");
}

static void a_failed_write_leaves_the_old_file_and_no_litter(void **state)
{
    (void)state;
    write_text("root/f", "old");
    open_root();
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max}), 0);
    int replacing = put_text((struct tree_put){"f"}, "too long");
    int creating = put_text((struct tree_put){"g", .route = TREE_DIRECT}, "too long");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    assert_true(replacing == ERR_IO && creating == ERR_IO);
    assert_contains(err.message, "cannot write root/g: File too large");
    close_root();
    assert_prints("ls -A root; cat root/f", "f\nold");
}

static void a_suspended_file_resumes_under_its_key(void **state)
{
    (void)state;
    struct tree_put put = {"d/big", 0444, .route = TREE_RESUMABLE, .resume_key = 7};
    struct tree_file *file;
    open_root();
    assert_ok(tree_file_begin(writer, &put, &file, &err));
    assert_ok(tree_file_write(file, 0, "first ", 6, &err));
    assert_ok(tree_file_suspend(file, &err));
    assert_false(path_exists("root/d/big"));

    struct tree_put other = put;
    other.resume_key = 8;
    assert_ok(tree_file_begin(writer, &other, &file, &err));
    assert_int_equal(lseek(tree_file_fd(file), 0, SEEK_END), 0);
    tree_file_discard(writer, file);

    assert_ok(tree_file_begin(writer, &put, &file, &err));
    assert_ok(tree_file_write(file, 6, "second", 6, &err));
    assert_ok(tree_file_commit(writer, file, &put, &err));
    close_root();
    assert_prints("ls -A root/d; cat root/d/big", "big\nfirst second");
}

static void links_round_trip_and_a_moved_folder_is_not_written_into(void **state)
{
    (void)state;
    struct buf target = {0};
    open_root();
    assert_ok(put_text((struct tree_put){"a/f"}, "f"));
    assert_ok(tree_put_hardlink(writer, &(struct tree_put){"a/h"}, "a/f", &err));
    assert_ok(tree_put_hardlink(writer, &(struct tree_put){"a/h"}, "a/f", &err));
    assert_ok(tree_put_symlink(writer, &(struct tree_put){"a/s"}, "/any/where", &err));
    assert_ok(tree_read_link(writer, "a/s", &target, NULL, &err));
    assert_string_equal(buf_text(&target), "/any/where");

    struct tree_writer *second;
    assert_ok(tree_writer_new(tree, &second, &err));
    assert_ok(tree_move(second, "a", &(struct tree_put){"b"}, &err));
    tree_writer_free(second);
    assert_ok(put_text((struct tree_put){"a/new"}, ""));
    close_root();
    assert_prints("cd root; find . ! -type d -printf '%P %n\\n' | sort",
                  "a/new 1\nb/f 2\nb/h 2\nb/s 1\n");
    buf_free(&target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(no_name_reaches_outside_the_root),
        scratch_test(a_named_link_is_followed_and_others_below_it_are_not),
        scratch_test(modes_obey_the_umask_and_keep_an_inherited_setgid),
        scratch_test(read_only_folders_can_be_filled_moved_and_removed),
        scratch_test(what_changed_since_it_was_seen_is_left_alone),
        scratch_test(a_failed_write_leaves_the_old_file_and_no_litter),
        scratch_test(a_suspended_file_resumes_under_its_key),
        scratch_test(links_round_trip_and_a_moved_folder_is_not_written_into),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
