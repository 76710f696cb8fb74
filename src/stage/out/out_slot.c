/* A note is "hpcstage out\n" and the version as a u32; a byte for a pack, the destination and the
 * label as strings; the boot, `looked_ns` and `identity` as u64; and then paths, as strings. */
#include "stage/out/out_slot.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/io.h"
#include "os/liveness.h"
#include "stage/publish/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "hpcstage out\n"
#define VERSION_NOW 1
#define RESULTS_NAME "results"
#define NOTE_NAME "note"
#define NOTE_MAX_BYTES ((size_t)1 << 30)
#define RESERVE_NAME "reserve"
#define RESERVE_BYTES (512 << 10)

static struct own_path prefix_for(const struct out_place *place)
{
    return own_path(OUT_SLOT_PREFIX "%016" PRIx64 ".",
                    hash64(place->path.text, strlen(place->path.text)));
}

struct own_path out_slot_name(const struct out_place *place, unsigned number)
{
    return own_path("%s%u", prefix_for(place).text, number);
}

int out_slot_list(const char *store, const struct out_place *place, struct name_list *names,
                  struct error *err)
{
    struct name_list entries;
    *names = (struct name_list){0};
    int rc = name_list_read(store, place ? prefix_for(place).text : OUT_SLOT_PREFIX, &entries, err);
    for (size_t i = 0; !rc && i < entries.count; i++) {
        int len = 0;
        (void)sscanf(entries.items[i], OUT_SLOT_PREFIX "%*16[0-9a-f].%*[0-9]%n", &len);
        entries.items[i][len] = '\0';
        if (len && !name_list_has(names, entries.items[i]))
            name_list_add(names, entries.items[i]);
    }
    name_list_free(&entries);
    return rc ? rc : name_list_check(names, err);
}

void out_slot_locate(struct out_slot *slot, const char *store, const char *name)
{
    *slot = (struct out_slot){own_path("%s", store), own_path("%s", name), own_path_in(store, name),
                              own_path("%s/%s/job/" RESULTS_NAME, store, name)};
}

int out_slot_lock(struct out_slot *slot, struct error *err)
{
    return lock_take(own_path("%s.lock", slot->dir.text).text, NULL, &slot->lock, err);
}

void out_slot_close(struct out_slot *slot)
{
    lock_release(slot->lock);
    slot->lock = NULL;
}

/* Nothing is synced: after a restart, the note says that every change is in doubt. */
static int write_file(const char *path, const struct buf *contents, struct error *err)
{
    if (contents->failed)
        return error_set(err, ERR_NOMEM, "cannot write %s", path);
    struct own_path draft = own_path("%s.new", path);
    int fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int sys = fd < 0 || io_write(fd, contents->data, contents->len) ? errno : 0;
    if ((fd >= 0 && close(fd) && !sys) || (!sys && rename(draft.text, path)))
        sys = errno;
    return sys ? error_sys(err, sys, "cannot write %s", path) : 0;
}

int out_slot_make(const struct out_slot *slot, struct error *err)
{
    struct buf zeros = {0};
    buf_put_zeros(&zeros, RESERVE_BYTES);
    /* The engine would make a file private for lying in a folder that is less so than its own. */
    int rc = io_make_dirs(slot->results.text, 0700, err);
    if (!rc)
        rc = write_file(own_path_in(slot->dir.text, RESERVE_NAME).text, &zeros, err);
    buf_free(&zeros);
    return rc;
}

int out_slot_gather_strays(const struct out_slot *slot, const char *folder, bool *any,
                           struct error *err)
{
    struct own_path from = own_path_parent(slot->results.text);
    struct own_path to = own_path_in(slot->results.text, folder);
    struct name_list names;
    int rc = name_list_read(from.text, "", &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        if (!strcmp(names.items[i], RESULTS_NAME) || (rc = io_make_dirs(to.text, 0777, err)))
            continue;
        struct own_path stray = own_path_in(from.text, names.items[i]);
        if (rename(stray.text, own_path_in(to.text, names.items[i]).text))
            rc = error_sys(err, errno, "cannot move %s to %s", stray.text, to.text);
        else
            *any = true;
    }
    name_list_free(&names);
    return rc;
}

void out_slot_free_reserve(const struct out_slot *slot)
{
    (void)unlink(own_path_in(slot->dir.text, RESERVE_NAME).text);
}

int out_slot_remove(const struct out_slot *slot, struct error *err)
{
    /* The note goes first, so that half of what was delivered is never delivered again. */
    int rc = lock_confirm(slot->lock, err);
    if (!rc)
        rc = publish_remove(slot->store.text, own_path_in(slot->name.text, NOTE_NAME).text, err);
    return rc ? rc : publish_remove(slot->store.text, slot->name.text, err);
}

int out_slot_write_note(const struct out_slot *slot, const struct out_note *note,
                        const struct out_table *table, struct error *err)
{
    struct buf file = {0};
    buf_puts(&file, MAGIC);
    buf_put_u32(&file, VERSION_NOW);
    buf_put_u8(&file, note->place.is_pack);
    buf_put_string(&file, note->place.path.text);
    buf_put_string(&file, note->label.text);
    buf_put_u64(&file, liveness_space().boot);
    buf_put_u64(&file, (uint64_t)note->looked_ns);
    buf_put_u64(&file, note->identity);
    FOR_EACH_PENDING (pending, table)
        if (pending->fate == OUT_SET_ASIDE)
            buf_put_string(&file, pending->path);
    int rc = write_file(own_path_in(slot->dir.text, NOTE_NAME).text, &file, err);
    buf_free(&file);
    return rc;
}

int out_note_decode(const void *data, size_t bytes, struct out_note *note)
{
    struct cursor in = cursor_over(data, bytes);
    uint32_t version = cursor_version(&in, MAGIC);
    *note = (struct out_note){0};
    if (in.failed)
        return ERR_DAMAGED;
    if (version > VERSION_NOW)
        return ERR_TOO_NEW;
    note->place.is_pack = cursor_u8(&in);
    note->place.path = own_path("%s", cursor_string(&in));
    note->label = own_path("%s", cursor_string(&in));
    bool restarted = cursor_u64(&in) != liveness_space().boot;
    uint64_t looked_ns = cursor_u64(&in);
    note->looked_ns = restarted ? 0 : (int64_t)looked_ns;
    note->identity = cursor_u64(&in);
    while (in.left && !in.failed) {
        const char *path = cursor_string(&in);
        if (!strmap_add(&note->doubted, path, strlen(path)))
            return ERR_NOMEM;
    }
    return in.failed || note->place.path.text[0] != '/' || path_fault(note->label.text) ||
                   (note->place.is_pack && !text_ends_with(note->place.path.text, ".tar.zst"))
               ? ERR_DAMAGED
               : 0;
}

int out_slot_read_note(const struct out_slot *slot, struct out_note *note, struct error *err)
{
    struct own_path path = own_path_in(slot->dir.text, NOTE_NAME);
    struct buf file = {0};
    *note = (struct out_note){0};
    int rc = io_read_file(AT_FDCWD, path.text, NOTE_MAX_BYTES, &file, err);
    if (!rc && (rc = out_note_decode(file.data, file.len, note)))
        error_record(err, rc, 0, "cannot read %s%s", path.text,
                     rc == ERR_TOO_NEW ? ", which a later hpcstage wrote" : "");
    buf_free(&file);
    return rc;
}
