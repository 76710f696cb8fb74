/* Past each limit of the protocol comes a refusal, before memory is spent on what was claimed. */
#include "../rig.h"

#include "base/path.h"
#include "os/process.h"
#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define CAP_BYTES ((rlim_t)200 << 20)

/* Leaves the process CAP_BYTES more than it has, which under a sanitizer is terabytes. */
static void cap_memory(void)
{
    char sizes[200];
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm)
        return;
    assert_non_null(fgets(sizes, sizeof sizes, statm));
    fclose(statm);
    rlim_t bytes = strtoull(sizes, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + CAP_BYTES;
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
}

/* Pulls from an agent that opens the folder and then says `frames`, in a child under the cap. */
static void assert_pull_ends(struct buf *frames, int code, const char *message)
{
    struct buf facts = {0}, first = {0};
    protocol_put_facts(&facts, &(struct endpoint){.root = "/far", .root_exists = true});
    wire_put_frame(&first, FRAME_REPLY, 0, &facts);
    write_bytes("first", first.data, first.len);
    write_bytes("rest", frames->data, frames->len);
    buf_free(&facts);
    buf_free(&first);
    buf_free(frames);

    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        struct rig rig = {.agent_command = "cat first rest 2>/dev/null; exec cat >/dev/null 2>&1"};
        cap_memory();
        int rc = rig_sync(&rig, SIDE_NEAR);
        bool as_expected = rc == code && (!rc || strstr(rig.err.message, message));
        if (!as_expected)
            fprintf(stderr, "%s\n", rc ? rig.err.message : "it was accepted");
        _exit(!as_expected);
    }
    assert_int_equal(process_wait(child), 0);
}

static void put_claim(struct buf *out, enum frame_type type, uint32_t id, uint32_t bytes)
{
    buf_put_u8(out, type);
    buf_put_u32(out, id);
    buf_put_u32(out, bytes);
    buf_put_u32(out, bytes);
    buf_put_u64(out, 0);
    buf_put_u32(out, 0);
}

static void put_listing(struct buf *out, struct listing *listing)
{
    struct buf message = {0};
    listing_sort(listing);
    listing_encode(listing, &message);
    wire_put_frame(out, FRAME_REPLY, 1, &message);
    buf_free(&message);
    listing_free(listing);
}

static void list_file(struct listing *listing, const char *path, uint64_t size)
{
    struct error err;
    assert_ok(listing_add(listing, path, &(struct path_state){size, .type = ENTRY_FILE}, &err));
}

static void a_listing_over_1_gib_is_refused(void **state)
{
    (void)state;
    struct buf frames = {0};
    put_claim(&frames, FRAME_REPLY, 1, LISTING_MAX_BYTES + 1);
    assert_pull_ends(&frames, ERR_DAMAGED, "over its limit");
}

static void a_reply_over_what_was_asked_for_is_refused(void **state)
{
    (void)state;
    struct buf frames = {0};
    struct listing listing = {0};
    list_file(&listing, "file", 10);
    put_listing(&frames, &listing);
    put_claim(&frames, FRAME_REPLY, 2, 100000);
    assert_pull_ends(&frames, ERR_DAMAGED, "over its limit");
}

static void a_file_over_1_pib_is_refused(void **state)
{
    (void)state;
    struct buf frames = {0};
    struct listing listing = {0};
    list_file(&listing, "file", FILE_MAX_BYTES + 1);
    put_listing(&frames, &listing);
    assert_pull_ends(&frames, ERR_DAMAGED, "malformed");
}

/* A path of one-letter folders below `top`. */
static const char *deep_path(char top, size_t bytes)
{
    static char path[PATH_MAX_BYTES + 1];
    for (size_t i = 0; i < bytes; i++)
        path[i] = i % 2 && i + 1 < bytes ? '/' : top;
    path[bytes] = '\0';
    return path;
}

static void a_path_over_16383_bytes_is_refused(void **state)
{
    (void)state;
    struct buf frames = {0};
    struct listing listing = {0};
    list_file(&listing, deep_path('a', PATH_MAX_BYTES), 0);
    put_listing(&frames, &listing);
    assert_pull_ends(&frames, ERR_DAMAGED, "over 16,383 bytes");
}

/* To look for rules in each folder on the way would take 64 MB for each of these. */
static void files_in_folders_that_are_not_listed_cost_nothing(void **state)
{
    (void)state;
    struct buf frames = {0};
    struct listing listing = {0};
    for (const char *top = "abcdefghijklmnopqrstuvwxyz"; *top; top++)
        list_file(&listing, deep_path(*top, PATH_MAX_BYTES - 1), 0);
    put_listing(&frames, &listing);
    assert_pull_ends(&frames, 0, "");
}

static void a_listing_with_too_many_entries_or_faults_is_refused(void **state)
{
    (void)state;
    struct listing full = {.count = LISTING_MAX_ENTRIES, .note_count = LISTING_MAX_NOTES};
    struct error err;
    assert_int_equal(listing_add(&full, "file", &(struct path_state){0}, &err), ERR_REFUSED);
    assert_contains(err.message, "more than 16,777,216 files");
    assert_int_equal(listing_note(&full, NOTE_FAULT, "file", "", &err), ERR_REFUSED);

    struct buf message = {0}, frames = {0};
    buf_put_zeros(&message, LISTING_BUCKETS);
    buf_put_varint(&message, UINT64_MAX / 2);
    wire_put_frame(&frames, FRAME_REPLY, 1, &message);
    buf_free(&message);
    assert_pull_ends(&frames, ERR_DAMAGED, "malformed");
}

static int receive_ops(struct op op, size_t count)
{
    struct batch sent = {0}, received = {0};
    struct buf message = {0};
    struct error err;
    while (count--)
        *batch_add(&sent, op.kind, op.path, 0) = op;
    protocol_put_ops(&message, &sent);
    struct cursor in = cursor_over(message.data, message.len);
    int rc = protocol_get_ops(&in, &received, &err);
    batch_free(&sent);
    batch_free(&received);
    buf_free(&message);
    return rc;
}

static void the_agent_refuses_what_is_over_its_limits(void **state)
{
    (void)state;
    for (size_t over = 0; over <= 1; over++) {
        const struct op ops[] = {{OP_READ, "f", .length = OP_MAX_BYTES + over},
                                 {OP_HASH, "f", .length = OP_MAX_HASH_BYTES + over},
                                 {OP_SIGN, "f", .window_length = OP_MAX_WINDOW_BYTES + over}};
        int expected = over ? ERR_DAMAGED : 0;
        for (size_t i = 0; i < COUNT_OF(ops); i++)
            assert_int_equal(receive_ops(ops[i], 1), expected);
        assert_int_equal(receive_ops((struct op){OP_STAT, "f"}, BATCH_MAX_OPS + over), expected);
    }
    struct buf frame = {0};
    put_claim(&frame, FRAME_OPEN, 0, REQUEST_MAX_BYTES + 1);
    write_bytes("request", frame.data, frame.len);
    buf_free(&frame);
    shell(NULL, "! hpcsync-agent <request 2>said && grep -q 'over its limit' said");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        route_test(a_listing_over_1_gib_is_refused, agent),
        route_test(a_reply_over_what_was_asked_for_is_refused, agent),
        route_test(a_file_over_1_pib_is_refused, agent),
        route_test(a_path_over_16383_bytes_is_refused, agent),
        route_test(files_in_folders_that_are_not_listed_cost_nothing, agent),
        route_test(a_listing_with_too_many_entries_or_faults_is_refused, agent),
        scratch_test(the_agent_refuses_what_is_over_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
