/* What staging keeps on disk: receipts, manifests, leases and lock folders. */
#include "../../support/support.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "stage/publish/lock_folder.h"
#include "stage/publish/manifest.h"
#include "stage/publish/name_list.h"
#include "stage/publish/receipt.h"
#include "stage/scratch/lease.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct buf two_receipts(void)
{
    struct receipt receipt = {
        {1, 2}, "pets", 11, 3, {true, 4, 5}, {6, 7, 8, 9, 10, 0, "top"}, cursor_over("abcdef", 6)};
    struct buf file = {0};
    receipts_put_start(&file);
    receipts_put(&file, &receipt);
    receipt.name = "toys";
    receipts_put(&file, &receipt);
    receipts_put_end(&file);
    assert_false(file.failed);
    return file;
}

static void receipts_round_trip(void **state)
{
    (void)state;
    struct buf file = two_receipts();
    struct receipts receipts;
    struct error err;
    assert_ok(receipts_parse(file.data, file.len, "file", &receipts, &err));
    assert_int_equal(receipts.count, 2);
    const struct receipt *last = &receipts.items[1];
    assert_string_equal(last->name, "toys");
    assert_string_equal(last->result.top, "top");
    assert_true(last->fingerprint.high == 2 && last->boot == 3 && last->size.inodes == 5);
    assert_true(last->result.files == 6 && last->result.bytes == 9 && last->result.mac_files == 10);
    assert_memory_equal(last->manifest.at, "abcdef", 6);
    receipts_free(&receipts);
    buf_free(&file);
}

static int count_receipts(const struct buf *file, size_t bytes)
{
    struct receipts receipts;
    struct error err;
    int rc = receipts_parse(file->data, bytes, "file", &receipts, &err);
    int count = rc ? -rc : (int)receipts.count;
    receipts_free(&receipts);
    return count;
}

static void a_damaged_receipt_is_none_and_a_later_one_is_told_apart(void **state)
{
    (void)state;
    const size_t version_at = strlen("hpcstage receipts\n");
    struct buf file = two_receipts();
    for (size_t at = 0; at < file.len; at++) {
        assert_int_equal(count_receipts(&file, at), 0);
        file.data[at] ^= 2;
        assert_true(count_receipts(&file, file.len) == (at < version_at ? -ERR_CONFLICT : 0));
        file.data[at] ^= 2;
    }
    file.data[version_at]++;
    file.len -= sizeof(uint64_t);
    receipts_put_end(&file);
    assert_true(count_receipts(&file, file.len) == -ERR_TOO_NEW);
    buf_free(&file);
}

static struct buf take_manifest(void)
{
    struct tree_list list;
    struct buf manifest = {0};
    struct error err;
    assert_ok(tree_walk("data", &(struct walk_options){0}, &list, &err));
    assert_ok(manifest_write("data", &list, ".", 4, &manifest, &err));
    tree_list_free(&list);
    return manifest;
}

static bool holds(const struct buf *manifest)
{
    return !(manifest_check("data", cursor_over(manifest->data, manifest->len), 4) &
             MANIFEST_HARMED);
}

static void a_manifest_sees_each_loss_at_once_and_forgives_additions(void **state)
{
    (void)state;
    const char *const files[] = {"data/a", "data/b/c", "data/b/d/e", "data/b/f", "data/b.txt"};
    for (size_t lost = 0; lost < COUNT_OF(files); lost++) {
        for (size_t i = 0; i < COUNT_OF(files); i++)
            write_text(files[i], "text");
        struct buf manifest = take_manifest();
        assert_true(holds(&manifest));
        assert_int_equal(rename(files[lost], "moved"), 0);
        assert_false(holds(&manifest));
        write_text(files[lost], "another");
        assert_false(holds(&manifest));
        buf_free(&manifest);

        manifest = take_manifest();
        char *cache = text_format("%s.cache", files[lost]);
        write_text(cache, "text");
        assert_true(holds(&manifest));
        free(cache);
        buf_free(&manifest);
    }
}

static void a_manifest_sees_a_file_overwritten_in_place_whatever_its_size_and_mtime(void **state)
{
    (void)state;
    shell(NULL, "mkdir data && cd data && seq 1100 | split -l 1 -a 4 -d");
    const int victims[] = {0, 510, 511, 512, 1099}; /* on both sides of a block's end */
    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        struct buf manifest = take_manifest();
        assert_int_equal(manifest_check("data", cursor_over(manifest.data, manifest.len), 4), 0);
        shell(NULL, "f=data/x%04d; touch -r $f stamp; printf x 1<>$f; touch -r stamp $f",
              victims[i]);
        assert_int_equal(manifest_check("data", cursor_over(manifest.data, manifest.len), 4),
                         MANIFEST_TOUCHED);
        assert_true(manifest_check("data", cursor_over(manifest.data, manifest.len - 1), 4) &
                    MANIFEST_UNKNOWN);
        buf_free(&manifest);
    }
}

static void a_manifest_of_a_large_folder_is_small_and_as_sharp(void **state)
{
    (void)state;
    shell(NULL,
          "mkdir data && cd data && seq -f 'image-%%05g.jpeg' 1000 | xargs touch -d @1000000000");
    struct buf manifest = take_manifest();
    assert_true(manifest.len < 4000);
    write_text("data/cache", "text");
    assert_true(holds(&manifest));
    assert_int_equal(unlink("data/image-01000.jpeg"), 0);
    assert_false(holds(&manifest));
    buf_free(&manifest);
}

static void a_manifest_that_threads_share_misses_no_folder(void **state)
{
    (void)state;
    shell(NULL, "seq -f data/%%g/sub 200 | xargs mkdir -p && seq -f data/%%g/z 200 | xargs touch");
    for (int lost = 1; lost <= 200; lost += 33) {
        struct buf manifest = take_manifest();
        assert_true(holds(&manifest));
        shell(NULL, "rm data/%d/z", lost);
        assert_false(holds(&manifest));
        buf_free(&manifest);
    }
}

static void a_manifest_reaches_below_the_longest_path_that_the_kernel_takes(void **state)
{
    (void)state;
    struct buf path = {0};
    buf_puts(&path, "data");
    for (int i = 0; i < 30; i++)
        buf_printf(&path, "/%0200d", i);
    shell(NULL, "mkdir -p %s", buf_text(&path));
    int deepest = io_open_at(AT_FDCWD, buf_text(&path), O_DIRECTORY);
    assert_int_equal(symlinkat("nowhere", deepest, "link"), 0);

    struct buf manifest = take_manifest();
    assert_true(holds(&manifest));
    assert_int_equal(unlinkat(deepest, "link", 0), 0);
    assert_false(holds(&manifest));
    io_close(&deepest);
    buf_free(&manifest);
    buf_free(&path);
}

static void a_cut_lease_is_damaged(void **state)
{
    (void)state;
    struct lease lease, read;
    struct buf file = {0};
    lease_describe(LEASE_EXTRACT, &lease);
    lease_encode(&lease, &file);
    for (size_t bytes = 0; bytes < file.len; bytes++)
        assert_int_equal(lease_decode(file.data, bytes, &read), ERR_DAMAGED);
    assert_int_equal(lease_decode(file.data, file.len, &read), 0);
    assert_int_equal(read.processes[1].pid, getppid());
    assert_int_equal(read.session.pid, getsid(0));
    buf_free(&file);
}

static bool survives(const struct lease *lease, bool releasing)
{
    struct buf file = {0};
    struct lease_holder holder;
    struct error err;
    lease_encode(lease, &file);
    write_bytes(LEASE_PREFIX "x", file.data, file.len);
    buf_free(&file);
    assert_ok(lease_find_live(".", releasing ? LEASE_ANCESTORS_MAX : 0, &holder, &err));
    assert_int_equal(path_exists(LEASE_PREFIX "x"), holder.text[0] != '\0');
    return holder.text[0];
}

static struct process_id ended_process(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    assert_true(child > 0);
    struct process_id id = liveness_identify(child);
    assert_int_equal(waitpid(child, NULL, 0), child);
    return id;
}

static void a_lease_is_live_unless_proven_dead(void **state)
{
    (void)state;
    struct lease own, other;
    assert_true(!unsetenv("SLURM_JOB_ID") && !unsetenv("SLURM_JOBID"));
    lease_describe(LEASE_EXTRACT, &own);
    assert_true(survives(&own, false));
    assert_false(survives(&own, true));

    struct lease ended = own;
    ended.session = ended_process();
    assert_false(survives(&ended, false));
    other = ended;
    other.space.host++;
    assert_true(survives(&other, true));
    other = ended;
    other.space.pid_namespace++;
    assert_true(survives(&other, true));

    lease_describe(LEASE_RUN, &other);
    assert_true(survives(&other, true));
    other.processes[0] = ended.session;
    assert_true(survives(&other, false));
    assert_false(survives(&other, true));
    lease_describe(LEASE_DISTANT_RUN, &other);
    assert_true(survives(&other, true));

#ifdef PLATFORM_LINUX
    other = own;
    other.session = liveness_identify(getpid());
    assert_true(survives(&other, true));
    other.session.started--; /* an earlier process with this number */
    assert_false(survives(&other, false));
    other = own;
    other.space.boot++;
    assert_false(survives(&other, false));
#endif
}

#define SILENCE_MS 40

static struct lock_folder *new_lock(void)
{
    struct lock_folder *folder_lock;
    struct error err;
    assert_ok(lock_folder_new("lock", SILENCE_MS, &folder_lock, &err));
    return folder_lock;
}

static bool wins(struct lock_folder *folder_lock)
{
    bool won;
    struct error err;
    assert_ok(lock_folder_try(folder_lock, &won, &err));
    return won;
}

static void a_claim_has_one_owner_and_leaves_nothing(void **state)
{
    (void)state;
    struct lock_folder *first = new_lock(), *second = new_lock();
    assert_true(wins(first));
    assert_false(wins(second));
    lock_folder_free(first);
    assert_true(wins(second));
    lock_folder_free(second);

    struct name_list left;
    struct error err;
    assert_ok(name_list_read(".", "", &left, &err));
    assert_int_equal(left.count, 0);
    name_list_free(&left);
}

static void a_claim_from_another_host_is_broken_only_by_silence(void **state)
{
    (void)state;
    const char *rival = "lock" LOCK_FOLDER_SUFFIX "/1-1-1-1-1-1";
    struct lock_folder *folder_lock = new_lock();
    write_text(rival, "");
    for (time_t beat = 1; beat < 4; beat++) {
        assert_int_equal(utimensat(AT_FDCWD, rival, (struct timespec[]){{beat}, {beat}}, 0), 0);
        assert_false(wins(folder_lock));
        platform_sleep_ms(SILENCE_MS + 2);
    }
    assert_true(wins(folder_lock));
    lock_folder_free(folder_lock);
}

static void an_owner_beats_and_learns_that_its_claim_was_broken(void **state)
{
    (void)state;
    struct lock_folder *folder_lock = new_lock();
    struct name_list owners;
    struct error err;
    assert_true(wins(folder_lock));
    assert_ok(name_list_read("lock" LOCK_FOLDER_SUFFIX, "", &owners, &err));
    char *file = text_format("lock" LOCK_FOLDER_SUFFIX "/%s", owners.items[0]);
    assert_int_equal(utimensat(AT_FDCWD, file, (struct timespec[]){{1}, {1}}, 0), 0);

    struct stat st = {0};
    for (int i = 0; i < 2000 && !stat(file, &st) && st.st_mtime == 1; i++)
        platform_sleep_ms(5);
    assert_true(st.st_mtime > 1 && lock_folder_still_ours(folder_lock));
    assert_int_equal(unlink(file), 0);
    assert_false(lock_folder_still_ours(folder_lock));
    lock_folder_free(folder_lock);
    name_list_free(&owners);
    free(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(receipts_round_trip),
        cmocka_unit_test(a_damaged_receipt_is_none_and_a_later_one_is_told_apart),
        scratch_test(a_manifest_sees_each_loss_at_once_and_forgives_additions),
        scratch_test(a_manifest_sees_a_file_overwritten_in_place_whatever_its_size_and_mtime),
        scratch_test(a_manifest_of_a_large_folder_is_small_and_as_sharp),
        scratch_test(a_manifest_that_threads_share_misses_no_folder),
        scratch_test(a_manifest_reaches_below_the_longest_path_that_the_kernel_takes),
        cmocka_unit_test(a_cut_lease_is_damaged),
        scratch_test(a_lease_is_live_unless_proven_dead),
        scratch_test(a_claim_has_one_owner_and_leaves_nothing),
        scratch_test(a_claim_from_another_host_is_broken_only_by_silence),
        scratch_test(an_owner_beats_and_learns_that_its_claim_was_broken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
