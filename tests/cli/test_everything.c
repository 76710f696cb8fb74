/* This program is linked from every object of hpcsync, hpcstage and libhpcload but their mains, so
 * it does not build if a name exists twice. */
#include "../support/support.h"

#include "hpcload.h"
#include "source/contents.h"

static void one_program_packs_and_loads(void **state)
{
    (void)state;
    write_text("set/a.txt", "one");
    write_text("set/b.txt", "two");
    struct error err;
    struct source *source;
    struct source_options reading = {.jobs = 1};
    struct progress progress = {0};
    struct source_result result;
    struct pack_info info;
    assert_ok(source_open("set", &reading, &progress, &source, &err));
    assert_ok(source_write_pack(source, &(struct pack_target){".", "set.tar.zst"}, 1, &result,
                                &info, &err));
    source_close(source);

    struct hpcload *loader;
    struct hpcload_options loading = {.size = sizeof loading, .path = "set.tar.zst"};
    loading.format = HPCLOAD_GROUPS;
    loading.fields = &(struct hpcload_field_options){
        .size = sizeof *loading.fields, .name = "text", .suffix = "txt"};
    loading.field_count = 1;
    if (hpcload_open(&loading, &loader))
        fail_msg("%s", hpcload_last_error());
    assert_int_equal(hpcload_steps_left(loader), 2);
    hpcload_close(loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(one_program_packs_and_loads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
