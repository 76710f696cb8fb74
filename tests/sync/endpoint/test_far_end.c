/* The far end is not trusted: what it sends is bounded, and it cannot widen a pull. */
#include "../rig.h"

#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"
#include "sync/endpoint/delta.h"
#include "sync/plan/name_folding.h"

#include <string.h>
#include <unistd.h>

static void list(struct listing *listing, const char *path, uint8_t type)
{
    struct error err;
    assert_ok(listing_add(listing, path, &(struct path_state){.type = type, .mode = 0644}, &err));
}

static void list_everything(struct rig *rig, struct listing *far)
{
    (void)rig;
    struct error err;
    struct endpoint *whole;
    char *root = realpath("far", NULL);
    listing_free(far);
    assert_ok(local_endpoint_new(1, NULL, &whole, &err));
    assert_ok(whole->methods->open(whole, &(struct endpoint_root){root}, &err));
    assert_ok(whole->methods->scan(whole, NULL, NULL, far, &err));
    whole->methods->free(whole);
    free(root);
}

static void a_pull_writes_only_what_was_asked_for(void **state)
{
    (void)state;
    struct rig rig = {.listed = list_everything, .named = "results"};
    shell(NULL,
          "cd far; mkdir -p results/.Git .git/hooks secrets; for f in results/ok train.py "
          ".hpcsync .git/hooks/pre-commit results/.Git/config secrets/key; do echo x >$f; done");
    rig_pull(&rig);
    shell(NULL, "[ \"$(find near -type f)\" = near/results/ok ]");

    write_text("near/.rsyncignore", "secrets/\n");
    rig.named = NULL;
    rig_pull(&rig);
    shell(NULL, "[ \"$(ls -A near | LC_ALL=C sort | xargs)\" = '.rsyncignore results train.py' ]");
}

static void list_nothing(struct rig *rig, struct listing *far)
{
    (void)rig;
    far->count = 0;
    struct error err;
    assert_ok(listing_note(far, NOTE_STALE, "mine", "", &err));
}

static void a_pull_removes_only_what_it_brought_and_was_asked_about(void **state)
{
    (void)state;
    struct rig rig = {.delete_all = true};
    shell(NULL, "mkdir far/a far/b; echo 1 >far/a/f; echo 1 >far/b/f; echo 1 >near/mine");
    rig_pull(&rig);
    write_text("near/a/mine", "1");
    rig.listed = list_nothing;
    rig.named = "a";
    rig_pull(&rig);
    assert_false(path_exists("near/a/f"));
    shell(NULL, "[ -f near/b/f -a -f near/mine -a -f near/a/mine ]");
}

static void list_a_file_below_a_link(struct rig *rig, struct listing *far)
{
    (void)rig;
    list(far, "results", ENTRY_SYMLINK);
    list(far, "results/planted", ENTRY_FILE);
}

static void bear_the_listing_out(struct rig *rig, enum side side, struct batch *batch)
{
    (void)rig;
    for (size_t i = 0; side == SIDE_FAR && i < batch->count; i++) {
        struct op *op = &batch->ops[i];
        op->error = NULL;
        op->seen = op->expected;
        if (op->expected.type == ENTRY_SYMLINK)
            op->result = (struct bytes){(const uint8_t *)"../outside", strlen("../outside")};
    }
}

static void a_link_from_the_far_end_is_never_followed_here(void **state)
{
    (void)state;
    assert_int_equal(mkdir("outside", 0777), 0);
    struct rig rig = {
        .named = "results", .listed = list_a_file_below_a_link, .after = bear_the_listing_out};
    rig_pull(&rig);
    shell(NULL, "[ -L near/results ]");

    rig = (struct rig){.named = "results"};
    write_text("far/results/planted", "x");
    backdate("far/results/planted");
    assert_int_equal(rig_sync(&rig, SIDE_FAR), ERR_REFUSED);
    assert_contains(rig.err.message, "results is a link that a pull made");
    rig_pull(&rig);
    shell(NULL, "[ ! -L near/results ] && rm -r near/results/planted && rmdir near/results");

    /* Another root means another record. */
    rig.claimed_root = "/elsewhere";
    shell(NULL, "ln -s ../outside near/results");
    assert_int_equal(rig_sync(&rig, SIDE_FAR), ERR_REFUSED);
    /* This is how a Mac would answer to the name in capitals. */
    shell(NULL, "mv near/results near/RESULTS; mv far/results far/RESULTS");
    rig.named = "RESULTS/planted";
    rig_pull(&rig);
    shell(NULL, "[ ! -L near/RESULTS ] && [ -f near/RESULTS/planted ]");
    assert_false(path_exists("outside/planted"));

    shell(NULL, "mkdir chosen; rm -r near/RESULTS; ln -s ../chosen near/RESULTS");
    rig_pull(&rig);
    assert_true(path_exists("chosen/planted"));
}

static void no_spelling_of_git_or_hpcsync_gets_past(void **state)
{
    (void)state;
    static const char *const guarded[] = {
        ".git",     "a/.GIT/b",         "GIT~1/config",   ".git. ./x", ".git::$INDEX_ALLOCATION",
        "HPCSYN~1", ".g\xe2\x80\x8cit", ".hpc\xc5\xbfync"};
    static const char *const others[] = {".gitignore", "git", "a.git", ".github/x", ".git\xc3\xa9"};
    bool found;
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        assert_true(name_folding_is_guarded(guarded[i], &found) && found);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_true(name_folding_is_guarded(others[i], &found) && !found);
}

static int decode_listing(const struct buf *encoded, size_t bytes)
{
    struct listing decoded = {0};
    struct cursor in = cursor_over(encoded->data, bytes);
    struct error err;
    int rc = listing_decode(&in, &decoded, &err);
    listing_free(&decoded);
    return rc;
}

static void a_listing_with_a_bad_name_or_order_is_refused(void **state)
{
    (void)state;
    static const char *const seconds[] = {"z",   "../x", "/x", "z/../../x", "z//x",
                                          "z/.", "",     "m",  "a"};
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        struct listing listing = {0};
        struct buf encoded = {0};
        list(&listing, "m", ENTRY_FILE);
        list(&listing, seconds[i], ENTRY_FILE);
        listing_encode(&listing, &encoded);
        assert_int_equal(decode_listing(&encoded, encoded.len), i ? ERR_DAMAGED : 0);
        for (size_t cut = 0; cut < encoded.len; cut++)
            assert_int_equal(decode_listing(&encoded, cut), ERR_DAMAGED);
        listing_free(&listing);
        buf_free(&encoded);
    }
}

static void a_reply_longer_than_the_request_allows_is_refused(void **state)
{
    (void)state;
    static const uint8_t data[101];
    for (size_t bytes = 100; bytes <= 101; bytes++) {
        struct batch batch = {0};
        struct buf reply = {0};
        struct error err;
        struct op *op = batch_add(&batch, OP_READ, "file", 0);
        op->length = 100;
        op->result = (struct bytes){data, bytes};
        protocol_put_outcomes(&reply, &batch);
        struct cursor in = cursor_over(reply.data, reply.len);
        assert_int_equal(protocol_get_outcomes(&in, &batch, &err), bytes > 100 ? ERR_DAMAGED : 0);
        buf_free(&reply);
        batch_free(&batch);
    }
}

static void damaged_messages_are_refused_or_stay_within_limits(void **state)
{
    (void)state;
    struct batch batch = {0};
    *batch_add(&batch, OP_WRITE, "a", 0) =
        (struct op){OP_WRITE, "a", "b", "c", {.type = ENTRY_FILE},        {.type = ENTRY_FILE}, 1,
                    2,        3,   4,   5,   {(const uint8_t *)"data", 4}};
    batch_add(&batch, OP_READ, "d", 0)->length = 1 << 20;
    struct buf request = {0};
    protocol_put_ops(&request, &batch);
    for (size_t bit = 0; bit < request.len * 8; bit++) {
        request.data[bit / 8] ^= 1 << bit % 8;
        struct batch decoded = {0};
        struct cursor in = cursor_over(request.data, request.len);
        struct error err;
        if (!protocol_get_ops(&in, &decoded, &err))
            assert_true(protocol_outcomes_limit(&decoded) < 3 * OP_MAX_BYTES);
        batch_free(&decoded);
        request.data[bit / 8] ^= 1 << bit % 8;
    }
    buf_free(&request);
    batch_free(&batch);
}

/* Plays an agent that opens the folder properly, and then says `second`. */
static int sync_with_impostor(struct rig *rig, const struct buf *second)
{
    struct buf facts = {0}, script = {0};
    protocol_put_facts(&facts, &(struct endpoint){.root = "/far", .root_exists = true});
    wire_put_frame(&script, FRAME_REPLY, 0, &facts);
    buf_put(&script, second->data, second->len);
    write_bytes("script", script.data, script.len);
    buf_free(&facts);
    buf_free(&script);
    rig->agent_command = "cat script; exec cat >/dev/null 2>&1";
    return rig_sync(rig, SIDE_NEAR);
}

static void frames_that_are_huge_unasked_or_damaged_end_the_run(void **state)
{
    (void)state;
    struct rig rig = {0};
    struct buf frame = {0}, listing = {0};
    listing_encode(&(struct listing){0}, &listing);
    wire_put_frame(&frame, FRAME_REPLY, 1, &listing);
    assert_int_equal(sync_with_impostor(&rig, &frame), 0);

    frame.data[frame.len - 5] ^= 1;
    assert_int_equal(sync_with_impostor(&rig, &frame), ERR_DAMAGED);
    assert_contains(rig.err.message, "sunbird: a message was damaged");

    memset(frame.data + 9, 0xff, 4); /* it claims to unpack to 4 GiB */
    assert_int_equal(sync_with_impostor(&rig, &frame), ERR_DAMAGED);
    assert_contains(rig.err.message, "over its limit");

    buf_clear(&frame);
    wire_put_frame(&frame, FRAME_BATCH, 1, &listing);
    assert_int_equal(sync_with_impostor(&rig, &frame), ERR_DAMAGED);
    assert_contains(rig.err.message, "nobody asked for");
    buf_free(&frame);
    buf_free(&listing);
}

static void a_delta_cannot_reach_outside_its_window_or_its_output(void **state)
{
    (void)state;
    static uint8_t basis[20000], target[20000], signature[1000], delta[22000], out[20000];
    uint64_t seed = 1;
    struct error err;
    random_fill(&seed, basis, sizeof basis);
    memcpy(target + 100, basis, sizeof target - 100);
    size_t signature_bytes = sizeof signature, delta_bytes = sizeof delta;
    struct bytes window = {basis, sizeof basis}, wanted = {target, sizeof target};
    assert_ok(delta_sign(window, signature, &signature_bytes, &err));
    assert_ok(
        delta_make((struct bytes){signature, signature_bytes}, wanted, delta, &delta_bytes, &err));
    struct bytes patch = {delta, delta_bytes};
    assert_ok(delta_apply(window, patch, out, sizeof out, &err));
    assert_memory_equal(out, target, sizeof target);

    assert_int_equal(delta_apply(window, patch, out, sizeof out - 1, &err), ERR_DAMAGED);
    assert_int_equal(delta_apply((struct bytes){basis, 5000}, patch, out, sizeof out, &err),
                     ERR_DAMAGED);
    for (patch.len = 0; patch.len < delta_bytes; patch.len += 7)
        assert_int_equal(delta_apply(window, patch, out, sizeof out, &err), ERR_DAMAGED);

    signature[4] = 0x7f; /* blocks of 2 GB */
    assert_int_equal(
        delta_make((struct bytes){signature, signature_bytes}, wanted, delta, &delta_bytes, &err),
        ERR_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        route_test(a_pull_writes_only_what_was_asked_for, agent),
        route_test(a_pull_writes_only_what_was_asked_for, sftp),
        route_test(a_pull_removes_only_what_it_brought_and_was_asked_about, agent),
        route_test(a_link_from_the_far_end_is_never_followed_here, agent),
        cmocka_unit_test(no_spelling_of_git_or_hpcsync_gets_past),
        cmocka_unit_test(a_listing_with_a_bad_name_or_order_is_refused),
        cmocka_unit_test(a_reply_longer_than_the_request_allows_is_refused),
        cmocka_unit_test(damaged_messages_are_refused_or_stay_within_limits),
        route_test(frames_that_are_huge_unasked_or_damaged_end_the_run, agent),
        cmocka_unit_test(a_delta_cannot_reach_outside_its_window_or_its_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
