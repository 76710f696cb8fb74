/* What staging leaves for later runs: receipts with their manifest, leases, and the notes of --out.
 */
#include "fuzz.h"

#include "os/io.h"
#include "stage/out/out_slot.h"
#include "stage/publish/manifest.h"
#include "stage/publish/receipt.h"
#include "stage/scratch/lease.h"

#include <fcntl.h>
#include <string.h>

static void seed_receipts(void)
{
    struct tree_list list;
    struct buf manifest = {0}, file = {0};
    struct error err;
    fuzz_assert(!io_make_dirs("data/top", 0700, &err));
    fuzz_write("data/top/file", "", 0);
    fuzz_assert(!tree_walk("data", &(struct walk_options){.threads = 1}, &list, &err));
    fuzz_assert(!manifest_write("data", &list, ".", 1, &manifest, &err));

    receipts_put_start(&file);
    receipts_put(&file, &(struct receipt){.name = "data",
                                          .result = {.top = "top"},
                                          .manifest = cursor_over(manifest.data, manifest.len)});
    fuzz_seed(file.data, file.len);
    tree_list_free(&list);
    buf_free(&manifest);
    buf_free(&file);
}

void fuzz_start(void)
{
    struct buf file = {0};
    lease_encode(&(struct lease){.job = 7, .processes = {{1, 2}, {3, 4}}, .process_count = 2},
                 &file);
    fuzz_seed(file.data, file.len);
    buf_clear(&file);

    struct out_note note = {{own_path("/runs/a")}, own_path("7-n1-0a0b0c")};
    struct error err;
    fuzz_assert(!out_slot_write_note(&(struct out_slot){.dir = {"."}}, &note,
                                     &(struct out_table){0}, &err));
    fuzz_assert(!io_read_file(AT_FDCWD, "note", SIZE_MAX / 2, &file, &err));
    buf_put_string(&file, "last.ckpt");
    fuzz_seed(file.data, file.len);
    buf_free(&file);
    seed_receipts();
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct lease lease;
    if (!lease_decode(data, bytes, &lease))
        fuzz_assert(lease.process_count <= LEASE_ANCESTORS_MAX && lease.kind <= LEASE_DISTANT_RUN);

    struct out_note note;
    if (!out_note_decode(data, bytes, &note))
        fuzz_assert(note.place.path.text[0] == '/' && !path_fault(note.label.text));
    strmap_free(&note.doubted);

    struct buf file = {0};
    struct receipts receipts;
    struct error err;
    buf_put(&file, data, bytes);
    receipts_put_end(&file);
    int rc = receipts_parse(file.data, file.len, "receipts", &receipts, &err);
    for (size_t i = 0; !rc && i < receipts.count; i++) {
        const char *top = receipts.items[i].result.top;
        fuzz_assert(!*top || (!path_fault(top) && !strchr(top, '/')));
        (void)manifest_check("data", receipts.items[i].manifest, 1);
    }
    receipts_free(&receipts);
    buf_free(&file);
}
