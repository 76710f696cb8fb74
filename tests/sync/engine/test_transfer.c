/* What crosses the link, and what happens when files change or the run dies on the way. */
#include "../rig.h"

#include "os/platform.h"
#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"
#include "sync/engine/send/file_chunk.h"
#include "tree/writer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MIB ((size_t)CHUNK_BYTES)

void __wrap_platform_sleep_ms(long duration_ms);

/* The tests' writers date their files back when they finish, so no pause needs to be waited out. */
void __wrap_platform_sleep_ms(long duration_ms)
{
    (void)duration_ms;
}

static void write_many(size_t first, size_t count, size_t bytes)
{
    for (size_t i = first; i < first + count; i++) {
        char path[64];
        snprintf(path, sizeof path, "near/old/%zu/%zu", i % 7, i);
        write_noise(path, i, bytes);
    }
}

static void an_idle_push_costs_the_same_for_any_number_of_files(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_many(0, 10, 10);
    write_text("far/job.out", "a file that only the far side has");
    rig_push(&rig);
    rig_push(&rig);
    uint64_t few = rig.sent_bytes + rig.received_bytes;
    write_many(10, 3000, 10);
    rig_push(&rig);
    assert_in_range(rig.far_calls, 1, 40);
    rig_push(&rig);
    assert_int_equal(rig.far_calls, 0);
    assert_in_range(rig.sent_bytes + rig.received_bytes, 1, few + sizeof(struct listing_digest));

    /* And yet the far side is looked at. */
    assert_int_equal(unlink("far/old/3/1004"), 0);
    rig_push(&rig);
    assert_int_equal(rig.actions[ACTION_SEND], 1);
    assert_in_range(rig.received_bytes, 1, 2000);
}

static void text_is_compressed_and_noise_is_not_inflated(void **state)
{
    (void)state;
    struct rig rig = {0};
    shell(NULL, "seq 500000 | sed 's/^/loss at step /' >near/text");
    rig_push(&rig);
    assert_in_range(rig.sent_bytes, 1, 1 * MIB);
    write_noise("near/noise", 1, 3 * MIB);
    rig_push(&rig);
    assert_in_range(rig.sent_bytes, 3 * MIB, 3 * MIB + 5000);
    assert_trees_equal();
}

static void only_changed_bytes_travel_in_either_direction(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_noise("near/data", 1, 14 * MIB + 5);
    rig_push(&rig);
    shell(NULL, "for at in 10 5000 9000; do printf %%03000d 0 | dd of=near/data bs=1k seek=$at "
                "conv=notrunc 2>/dev/null; done");
    rig_push(&rig);
    assert_in_range(rig.sent_bytes + rig.received_bytes, 1, 50000);
    assert_trees_equal();

    /* An insertion shifts every chunk, and a deletion shifts them back. */
    shell(NULL, "{ seq 1000; cat near/data; } >far/data");
    backdate("far/data");
    rig_pull(&rig);
    assert_in_range(rig.sent_bytes + rig.received_bytes, 1, 150000);
    assert_trees_equal();
    shell(NULL, "tail -c +6000000 far/data >near/data");
    rig_push(&rig);
    assert_in_range(rig.sent_bytes + rig.received_bytes, 1, 150000);
    assert_trees_equal();
}

static void the_window_follows_the_change_in_size_and_stays_in_bounds(void **state)
{
    (void)state;
    const uint64_t sizes[] = {0, 1, MIB, 7 * MIB + 3, 64 * MIB, 1000 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(sizes); i++) {
        uint64_t source = sizes[i / COUNT_OF(sizes)], basis = sizes[i % COUNT_OF(sizes)];
        for (uint64_t offset = 0; offset < source; offset += OP_MAX_BYTES) {
            struct byte_range range = {offset, MIN_OF(source - offset, OP_MAX_BYTES)};
            struct byte_range window = file_chunk_window(range, source, basis);
            assert_true(window.length <= OP_MAX_WINDOW_BYTES);
            assert_true(!window.length || window.offset + window.length <= basis);
            if (offset + basis >= source) {
                assert_true(window.offset <= offset + basis - source);
                assert_true(window.offset + window.length >=
                            offset + range.length + basis - source);
            }
        }
    }
}

static void a_renamed_folder_is_copied_there(void **state)
{
    (void)state;
    struct rig rig = {.delete_all = true};
    write_many(0, 100, 20000);
    write_noise("near/old/large", 1000, 9 * MIB);
    rig_push(&rig);
    shell(NULL, "mv near/old near/new");
    rig_push(&rig);
    assert_in_range(rig.sent_bytes + rig.received_bytes, 1, 25000);
    assert_trees_equal();
    shell(NULL, "mv far/new far/newer");
    rig_pull(&rig);
    assert_in_range(rig.sent_bytes + rig.received_bytes, 1, 25000);
    shell(NULL, "diff -r near/newer far/newer");
}

static void spoil_the_old_copy(struct rig *rig, enum side side, struct batch *batch)
{
    for (size_t i = 0; side == SIDE_FAR && i < batch->count; i++)
        if (batch->ops[i].basis && !rig->counter++)
            shell(NULL, "printf junk | dd of=far/old conv=notrunc 2>/dev/null");
}

static void a_basis_that_changes_under_us_corrupts_nothing(void **state)
{
    (void)state;
    for (size_t bytes = 1000; bytes < 4 * MIB; bytes *= 3000) {
        struct rig rig = {0};
        shell(NULL, "rm -f near/* far/*");
        write_noise("near/old", bytes, bytes);
        rig_push(&rig);
        shell(NULL, "mv near/old near/new");
        rig.before = spoil_the_old_copy;
        rig_push(&rig);
        assert_true(rig.counter > 0);
        shell(NULL, "cmp near/new far/new");
    }
}

static void linger(struct rig *rig, enum side side, struct batch *batch)
{
    /* The other streams open after a moment, and not under the hook's lock. */
    if (side == SIDE_FAR && rig_find_op(batch, OP_BEGIN) && !rig->counter++)
        usleep(300000);
}

static void one_large_file_spreads_over_several_streams(void **state)
{
    (void)state;
    struct rig rig = {.before = linger, .agent_command = "tee stream.$$ | hpcsync-agent"};
    write_noise("near/data", 1, 40 * MIB);
    rig_push(&rig);
    assert_int_equal(rig.streams, 3);
    assert_trees_equal();
    shell(NULL, "[ $(find . -name 'stream.*' -size +1000k | wc -l) -ge 2 ]");
}

static void a_stream_that_lands_on_another_machine_is_not_used(void **state)
{
    (void)state;
    struct buf facts = {0}, frame = {0};
    struct endpoint other = {.root = realpath("far", NULL), .root_exists = true, .machine = 1};
    protocol_put_facts(&facts, &other);
    wire_put_frame(&frame, FRAME_REPLY, 0, &facts);
    write_bytes("greeting", frame.data, frame.len);
    struct rig rig = {.before = linger,
                      .agent_command = "mkdir first 2>/dev/null && exec hpcsync-agent; "
                                       "cat greeting; head -c 1000 >>asked"};
    write_noise("near/data", 1, 16 * MIB);
    rig_push(&rig);
    assert_int_equal(rig.streams, 3);
    shell(NULL, "[ $(wc -c <asked) -lt 1000 ]");
    assert_trees_equal();
    free(other.root);
    buf_free(&facts);
    buf_free(&frame);
}

/* As `watch` might, while this sync waits for a one-time code. */
static void push_a_new_file_meanwhile(struct rig *rig)
{
    if (rig->counter++)
        return;
    write_text("near/new", "new");
    rig_push(&(struct rig){0});
}

static void a_file_that_another_sync_sent_during_our_login_stays(void **state)
{
    (void)state;
    rig_push(&(struct rig){.delete_all = true, .scanned_near = push_a_new_file_meanwhile});
    assert_file_holds("far/new", "new");
}

static void a_killed_transfer_resumes_in_either_direction(void **state)
{
    (void)state;
    for (enum side to = SIDE_NEAR; to <= SIDE_FAR; to++) {
        struct rig rig = {0};
        const char *source = to == SIDE_FAR ? "near/data" : "far/data";
        shell(NULL, "rm -f near/data far/data");
        write_noise(source, to, 12 * MIB);
        /* Four hooks a piece, so this is after the last write, or nearly. */
        assert_true(rig_sync_killed(&rig, to, 2 + 4 * 12));
        assert_false(path_exists(to == SIDE_FAR ? "far/data" : "near/data"));
        rig.named = "data";
        assert_int_equal(rig_sync(&rig, to), 0);
        assert_in_range(rig.sent_bytes + rig.received_bytes, 0, 9 * MIB);
        assert_trees_equal();
        assert_no_litter();
    }
}

static void a_kill_at_any_step_leaves_files_old_or_new_and_a_rerun_converges(void **state)
{
    (void)state;
    struct rig rig = {.delete_all = true};
    /* The least that goes in pieces: by a delta where there is an agent. */
    bool deltas = rig_route() == ROUTE_AGENT;
    write_noise("old", 1, deltas ? MIB / 4 : 100);
    write_noise("new", 2, (deltas ? MIB / 4 : 2 * MIB) + 1);
    for (int nth = 1;; nth++) {
        shell(NULL, "rm -rf near/* far/* hpcsync; mkdir near/d; cp -p old near/large; "
                    "echo 1 >near/small; echo 1 >near/d/gone; echo 1 >near/turns");
        rig_push(&rig);
        shell(NULL, "rm -r near/d near/turns; cp -p new near/large; echo 22 >near/small; "
                    "mkdir near/turns; echo 2 >near/turns/in");
        bool killed = rig_sync_killed(&rig, SIDE_FAR, nth);
        shell(NULL, "cmp -s far/large old || cmp -s far/large new; grep -qx '1\\|22' far/small");
        rig_push(&rig);
        assert_trees_equal();
        assert_no_litter();
        if (!killed)
            break;
    }
}

static void append_at_every_read(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_FAR && (rig_find_op(batch, OP_READ) || rig_find_op(batch, OP_HASH)))
        shell(NULL, "echo step %d >>far/%s", rig->counter++, rig->named);
}

static void a_log_that_keeps_growing_arrives_as_a_prefix(void **state)
{
    (void)state;
    for (long lines = 10; lines <= 1000000; lines *= 100000) {
        struct rig rig = {.named = "progress", .before = append_at_every_read};
        shell(NULL, "seq %ld >far/progress; cp far/progress first", lines);
        for (int pull = 0; pull < 2; pull++) {
            rig_pull(&rig);
            assert_int_equal(rig.actions[ACTION_SEND], 1);
            shell(NULL, "head -c $(wc -c <near/progress) far/progress | cmp - near/progress && "
                        "[ $(wc -c <near/progress) -ge $(wc -c <first) ]");
        }
    }
}

/* The job goes on writing the checkpoint at its end, just as it would a log. */
static void finish_the_checkpoint(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_FAR && rig_find_op(batch, OP_READ) && !rig->counter++) {
        shell(NULL, "cat whole >far/last.ckpt");
        backdate("far/last.ckpt");
    }
    if (side == SIDE_NEAR && path_exists("near/last.ckpt"))
        shell(NULL, "cmp whole near/last.ckpt");
}

static void a_checkpoint_that_is_being_written_arrives_whole(void **state)
{
    (void)state;
    for (size_t bytes = 5000; bytes <= 5000000; bytes *= 1000) {
        struct rig rig = {.named = "last.ckpt", .before = finish_the_checkpoint};
        write_noise("whole", 1, bytes);
        shell(NULL, "rm -f near/last.ckpt; head -c %zu whole >far/last.ckpt", bytes / 2);
        rig_pull(&rig);
        shell(NULL, "cmp whole near/last.ckpt");
        assert_no_litter();
    }
}

/* The writer is between two writes for as long as the read takes. */
static void resume_writing_afterwards(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_FAR && rig_find_op(batch, OP_READ) && !rig->counter++) {
        shell(NULL, "cat whole >far/last.weights");
        backdate("far/last.weights");
    }
}

static void a_checkpoint_is_not_taken_in_a_pause_of_its_writer(void **state)
{
    (void)state;
    write_noise("whole", 1, 5000);
    for (int written = 0; written <= 2500; written += 2500) {
        shell(NULL, "rm -f near/last.weights; head -c %d whole >far/last.weights", written);
        rig_pull(&(struct rig){.after = resume_writing_afterwards});
        shell(NULL, "cmp whole near/last.weights");
    }
}

static void rewrite_at_every_read(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_FAR && rig_find_op(batch, OP_READ))
        write_noise("far/last.ckpt", ++rig->counter, 6000);
}

static void a_checkpoint_that_never_settles_fails_and_the_old_one_stays(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_noise("far/last.ckpt", 0, 5000);
    rig_pull(&rig);
    shell(NULL, "cp far/last.ckpt old; echo fine >far/other");
    write_noise("far/last.ckpt", 0, 6000);
    rig.before = rewrite_at_every_read;
    assert_int_equal(rig_sync(&rig, SIDE_NEAR), 0);
    assert_contains(rig.failures, "sunbird: last.ckpt is still being written");
    shell(NULL, "cmp old near/last.ckpt && cmp near/other far/other");
}

static void remove_sources(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_NEAR && rig_find_op(batch, OP_READ) && !rig->counter++)
        shell(NULL, "rm near/small near/large");
}

static void a_file_that_vanishes_is_reported_and_the_others_go(void **state)
{
    (void)state;
    struct rig rig = {.before = remove_sources};
    write_noise("near/small", 1, 100);
    write_noise("near/large", 2, 3 * MIB);
    write_noise("near/other", 3, 100);
    assert_int_equal(rig_sync(&rig, SIDE_FAR), 0);
    assert_contains(rig.failures, "local: small vanished");
    assert_contains(rig.failures, "local: large vanished");
    assert_trees_equal();
}

static void rotate_checkpoints(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_FAR && rig_find_op(batch, OP_READ) && !rig->counter++)
        shell(NULL, "rm far/small.pt far/large.pt");
}

static void a_file_that_a_job_rotates_away_fails_no_pull_unless_it_was_named(void **state)
{
    (void)state;
    for (int named = 0; named < 2; named++) {
        write_noise("far/small.pt", 1, 100);
        write_noise("far/large.pt", 2, 3 * MIB);
        write_noise("far/last.pt", 3, 100);
        struct rig rig = {.before = rotate_checkpoints, .named = named ? "small.pt" : NULL};
        assert_int_equal(rig_sync(&rig, SIDE_NEAR), 0);
        assert_int_equal(rig.reasons[REASON_VANISHED], named ? 0 : 2);
        assert_int_equal(rig.actions[ACTION_FAILED], named);
        assert_trees_equal();
        assert_no_litter();
    }
}

/* The job moves its log into the database, and starts another, between our reads of the two. */
static void checkpoint_the_database(struct rig *rig, enum side side, struct batch *batch)
{
    if (side == SIDE_NEAR && path_exists("near/runs.db") && path_exists("near/runs.db-wal"))
        shell(NULL, "cmp near/runs.db near/runs.db-wal");
    if (side == SIDE_NEAR && rig_find_op(batch, OP_PUT) && !rig->counter++) {
        shell(NULL, "echo later | tee far/runs.db >far/runs.db-wal");
        backdate("far/runs.db");
    }
}

static void a_journal_is_not_put_beside_a_database_of_another_moment(void **state)
{
    (void)state;
    write_noise("far/runs.db", 1, 100);
    write_noise("far/runs.db-wal", 1, 100);
    rig_pull(&(struct rig){.after = checkpoint_the_database});
    assert_file_holds("near/runs.db", "later\n");
    assert_trees_equal();
}

static void let_a_job_write_first(struct rig *rig, enum side side, struct batch *batch)
{
    (void)rig;
    for (size_t i = 0; side == SIDE_FAR && i < batch->count; i++) {
        const struct op *op = &batch->ops[i];
        if ((op->kind == OP_PUT || op->kind == OP_COMMIT || op->kind == OP_REMOVE) &&
            *op->path != '.')
            shell(NULL, "echo the job wrote this >far/%s", op->path);
    }
}

static void a_write_there_at_the_last_moment_is_not_lost(void **state)
{
    (void)state;
    struct rig rig = {.delete_all = true, .force = true};
    shell(NULL, "echo 1 >near/changed; echo 1 >near/deleted");
    rig_push(&rig);
    shell(NULL, "echo 22 >near/changed; rm near/deleted; echo 3 >near/new");
    write_noise("near/large", 1, 3 * MIB);
    rig.before = let_a_job_write_first;
    assert_int_equal(rig_sync(&rig, SIDE_FAR), 0);
    assert_int_equal(rig.actions[ACTION_CONFLICT], 3);
    shell(NULL, "[ $(cat far/* | grep -cx 'the job wrote this') = 4 ]");
    assert_no_litter();
}

static void flip_a_bit(struct rig *rig, enum side side, struct batch *batch)
{
    struct op *op = side == SIDE_NEAR ? rig_find_op(batch, OP_COMMIT) : NULL;
    if (op && rig->counter-- > 0)
        shell(NULL, "printf junk | dd of=$(echo near/.hpctmp.part.*) conv=notrunc 2>/dev/null");
}

static void a_damaged_partial_file_never_gets_its_name(void **state)
{
    (void)state;
    struct rig rig = {.before = flip_a_bit, .counter = 100};
    write_noise("far/data", 1, 3 * MIB);
    assert_int_equal(rig_sync(&rig, SIDE_NEAR), 0);
    assert_contains(rig.failures, "wrong checksum");
    assert_false(path_exists("near/data"));
    rig.counter = 1;
    rig_pull(&rig);
    assert_trees_equal();
}

/* ---- A file so long that it is checked as it is written, rather than read back ---- */

static bool was_read_back, storage_has_failed;

int __real_tree_file_check_storage(struct tree_file *file, struct error *err);
int __wrap_tree_file_check_storage(struct tree_file *file, struct error *err);

int __wrap_tree_file_check_storage(struct tree_file *file, struct error *err)
{
    return storage_has_failed ? error_sys(err, EIO, "cannot write")
                              : __real_tree_file_check_storage(file, err);
}

static void write_long_file(const char *path)
{
    write_noise(path, 1, 2 * MIB);
    shell(NULL, "truncate -s %zu %s; echo end >>%s", (size_t)OP_MAX_HASH_BYTES + MIB, path, path);
    backdate(path);
}

static void note_the_commit(struct rig *rig, enum side side, struct batch *batch)
{
    (void)rig, (void)side;
    const struct op *commit = rig_find_op(batch, OP_COMMIT);
    if (commit)
        was_read_back = !commit->length;
}

static void a_long_file_is_not_read_again_whether_new_or_a_delta(void **state)
{
    (void)state;
    struct rig rig = {.after = note_the_commit};
    write_long_file("near/data");
    was_read_back = true;
    rig_push(&rig);
    assert_false(was_read_back);
    assert_trees_equal();

    shell(NULL, "printf edit | dd of=far/data bs=1k seek=1500 conv=notrunc 2>/dev/null");
    backdate("far/data");
    was_read_back = true;
    rig_pull(&rig);
    assert_false(was_read_back);
    assert_in_range(rig.received_bytes, 1, 50000);
    assert_trees_equal();
}

/* As bad memory would, after the source was hashed and before any frame's checksum. */
static void flip_a_bit_in_a_write(struct rig *rig, enum side side, struct batch *batch)
{
    (void)side;
    struct op *write = rig_find_op(batch, OP_WRITE);
    if (write && write->offset == 3 * MIB && !rig->counter++)
        ((uint8_t *)write->data.data)[7] ^= 1;
}

/* As a purge of scratch would. The writes that follow must not make a file with a hole. */
static void remove_the_partial_file(struct rig *rig, enum side side, struct batch *batch)
{
    (void)side;
    struct op *write = rig_find_op(batch, OP_WRITE);
    if (write && write->offset == 50 * MIB && !rig->counter++)
        shell(NULL, "rm far/.hpctmp.part.*");
}

static void a_long_file_that_is_spoiled_on_the_way_is_sent_again(void **state)
{
    (void)state;
    struct rig rigs[] = {{.before = flip_a_bit_in_a_write},
                         {.before = remove_the_partial_file},
                         {.before = spoil_the_old_copy}};
    write_long_file("near/old");
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        bool renames = rigs[i].before == spoil_the_old_copy;
        shell(NULL, renames ? "mv near/old near/new" : "rm -f far/old");
        rig_push(&rigs[i]);
        assert_true(rigs[i].counter > 0);
        shell(NULL, renames ? "cmp near/new far/new" : "cmp near/old far/old");
    }
}

static void write_late(struct rig *rig, enum side side, struct batch *batch)
{
    (void)side;
    if (rig_find_op(batch, OP_COMMIT) && !rig->counter++)
        shell(NULL, "printf junk | dd of=$(echo far/.hpctmp.part.*) bs=1M seek=64 conv=notrunc "
                    "2>/dev/null");
}

/* Though the first attempt has written nothing yet, so that the second writes every byte. */
static void a_late_write_of_an_earlier_attempt_does_not_get_into_a_long_file(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_long_file("near/data");
    assert_true(rig_sync_killed(&rig, SIDE_FAR, 2));
    shell(NULL, "[ -n \"$(find far -name '.hpctmp.part.*' -empty)\" ]");
    rig.before = write_late;
    rig_push(&rig);
    assert_int_equal(rig.counter, 2);
    assert_trees_equal();
}

static void a_long_file_that_the_storage_has_lost_part_of_never_gets_its_name(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_long_file("near/data");
    storage_has_failed = true;
    int rc = rig_sync(&rig, SIDE_FAR);
    storage_has_failed = false;
    assert_int_equal(rc, 0);
    assert_contains(rig.failures, "Input/output error");
    assert_false(path_exists("far/data"));
    assert_no_litter();
}

static void a_cut_connection_ends_the_run_and_the_next_one_converges(void **state)
{
    (void)state;
    write_many(0, 40, 30000);
    write_noise("near/large", 100, 3 * MIB);
    for (size_t cut = 1; cut < 4 * MIB; cut = cut * 5 + 7) {
        char command[100];
        snprintf(command, sizeof command, "stdbuf -o0 head -c %zu | hpcsync-agent 2>/dev/null",
                 cut);
        struct rig rig = {.agent_command = command};
        shell(NULL, "rm -rf far/* far/.hpctmp.*");
        assert_int_equal(rig_sync(&rig, SIDE_FAR), ERR_REMOTE);
        rig.agent_command = NULL;
        rig_push(&rig);
        assert_trees_equal();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        route_test(an_idle_push_costs_the_same_for_any_number_of_files, agent),
        route_test(text_is_compressed_and_noise_is_not_inflated, agent),
        route_test(only_changed_bytes_travel_in_either_direction, agent),
        cmocka_unit_test(the_window_follows_the_change_in_size_and_stays_in_bounds),
        route_test(a_renamed_folder_is_copied_there, agent),
        route_test(a_basis_that_changes_under_us_corrupts_nothing, agent),
        route_test(one_large_file_spreads_over_several_streams, agent),
        route_test(a_stream_that_lands_on_another_machine_is_not_used, agent),
        route_test(a_file_that_another_sync_sent_during_our_login_stays, local),
        route_test(a_killed_transfer_resumes_in_either_direction, agent),
        route_test(a_killed_transfer_resumes_in_either_direction, sftp),
        every_route_test(a_kill_at_any_step_leaves_files_old_or_new_and_a_rerun_converges),
        every_route_test(a_log_that_keeps_growing_arrives_as_a_prefix),
        every_route_test(a_checkpoint_that_is_being_written_arrives_whole),
        route_test(a_checkpoint_is_not_taken_in_a_pause_of_its_writer, agent),
        route_test(a_checkpoint_that_never_settles_fails_and_the_old_one_stays, agent),
        every_route_test(a_file_that_vanishes_is_reported_and_the_others_go),
        every_route_test(a_file_that_a_job_rotates_away_fails_no_pull_unless_it_was_named),
        every_route_test(a_journal_is_not_put_beside_a_database_of_another_moment),
        every_route_test(a_write_there_at_the_last_moment_is_not_lost),
        route_test(a_damaged_partial_file_never_gets_its_name, agent),
        route_test(a_long_file_is_not_read_again_whether_new_or_a_delta, agent),
        route_test(a_long_file_that_is_spoiled_on_the_way_is_sent_again, agent),
        route_test(a_late_write_of_an_earlier_attempt_does_not_get_into_a_long_file, agent),
        route_test(a_long_file_that_the_storage_has_lost_part_of_never_gets_its_name, local),
        route_test(a_cut_connection_ends_the_run_and_the_next_one_converges, agent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
