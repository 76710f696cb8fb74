/* Destinations unlike the machine that runs the tests: whole-second times, and folded names. */
#include "../rig.h"

#include <ctype.h>
#include <string.h>

static bool whole_seconds;

void __real_tree_entry_from_stat(struct tree_entry *entry, const struct stat *st);
void __wrap_tree_entry_from_stat(struct tree_entry *entry, const struct stat *st);

/* The walker, the writer and the local endpoint all see files through this. */
void __wrap_tree_entry_from_stat(struct tree_entry *entry, const struct stat *st)
{
    __real_tree_entry_from_stat(entry, st);
    if (whole_seconds) {
        entry->mtime_ns = 0;
        entry->ctime_ns -= entry->ctime_ns % 1000000000;
    }
}

static void a_same_size_edit_within_the_second_is_noticed_on_either_side(void **state)
{
    (void)state;
    whole_seconds = true;
    struct rig rig = {0};
    for (int i = 0; i < 10; i++) {
        char text[] = {(char)('0' + i), 0};
        write_text("near/file", text);
        rig_push(&rig);
        assert_file_holds("far/file", text);
    }
    write_text("far/file", "x");
    assert_int_equal(rig_sync(&rig, SIDE_FAR), 0);
    assert_int_equal(rig.actions[ACTION_CONFLICT], 1);
    whole_seconds = false;
}

static void drop_fractions(struct rig *rig, enum side side, struct batch *batch)
{
    (void)rig;
    for (size_t i = 0; side == SIDE_FAR && i < batch->count; i++)
        batch->ops[i].wanted.mtime_ns = 0;
}

static void whole_second_mtimes_cause_no_resending(void **state)
{
    (void)state;
    struct rig rig = {.before = drop_fractions};
    write_noise("near/file", 1, 100);
    rig_push(&rig);
    rig_push(&rig);
    assert_int_equal(rig.far_calls, 0);

    /* Lustre may also reset an mtime, long after the write. */
    shell(NULL, "touch far/file");
    rig_push(&rig);
    assert_int_equal(rig.actions[ACTION_SAME], 1);
    rig_pull(&rig);
    assert_int_equal(rig.actions[ACTION_SAME], 1);
}

/* The far side behaves like a Mac's disk: ASCII case does not count, nor the form of an é. */
static void fold_names(struct rig *rig, enum side side, struct batch *batch)
{
    (void)rig;
    for (size_t i = 0; side == SIDE_FAR && i < batch->count; i++) {
        char *path = arena_strdup(&batch->memory, batch->ops[i].path), *end = path;
        assert_non_null(path);
        for (const char *at = path; *at;) {
            bool decomposed = !strncmp(at, "e\xcc\x81", 3);
            if (decomposed)
                *end++ = '\xc3';
            *end++ = decomposed ? '\xa9' : (char)tolower((unsigned char)*at);
            at += decomposed ? 3 : 1;
        }
        *end = '\0';
        batch->ops[i].path = path;
    }
}

static void write_twins(void)
{
    write_text("near/readme", "lower");
    write_text("near/README", "upper");
    write_text("near/src/a", "a");
    write_text("near/SRC/b", "b");
    write_text("near/caf\xc3\xa9", "composed");
    write_text("near/cafe\xcc\x81", "decomposed");
    write_text("near/other", "other");
}

static void names_that_collide_there_are_reported_and_never_merged(void **state)
{
    (void)state;
    struct rig rig = {.before = fold_names, .force = true};
    write_twins();
    assert_int_equal(rig_sync(&rig, SIDE_FAR), 0);
    assert_string_equal(rig.failures, "");
    assert_int_equal(rig.reasons[REASON_COLLISION], 3);
    assert_file_holds("far/readme", "upper");
    assert_file_holds("far/caf\xc3\xa9", "decomposed");
    assert_file_holds("far/src/b", "b");
    assert_false(path_exists("far/src/a"));
    assert_file_holds("far/other", "other");
}

static void a_name_that_collides_with_one_already_there_is_reported(void **state)
{
    (void)state;
    struct rig rig = {.before = fold_names, .force = true};
    write_text("far/results", "the job's");
    write_text("near/Results", "mine");
    assert_int_equal(rig_sync(&rig, SIDE_FAR), 0);
    assert_int_equal(rig.reasons[REASON_COLLISION], 1);
    assert_file_holds("far/results", "the job's");
}

static void a_change_of_case_alone_is_carried_over(void **state)
{
    (void)state;
    struct rig rig = {.before = fold_names, .delete_all = true};
    write_text("near/model", "1");
    rig_push(&rig);
    shell(NULL, "rm near/model; echo 2 >near/Model");
    rig_push(&rig);
    assert_file_holds("far/model", "2\n");
}

static void such_names_all_arrive_where_they_are_distinct(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_twins();
    rig_push(&rig);
    assert_trees_equal();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        route_test(a_same_size_edit_within_the_second_is_noticed_on_either_side, local),
        route_test(a_same_size_edit_within_the_second_is_noticed_on_either_side, sftp),
        every_route_test(whole_second_mtimes_cause_no_resending),
        every_route_test(names_that_collide_there_are_reported_and_never_merged),
        every_route_test(a_name_that_collides_with_one_already_there_is_reported),
        every_route_test(a_change_of_case_alone_is_carried_over),
        every_route_test(such_names_all_arrive_where_they_are_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
