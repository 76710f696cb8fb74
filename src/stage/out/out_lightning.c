#include "stage/out/out_lightning.h"

#include "base/cursor.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define MOVES_VARIABLE "HPCSTAGE_OUT_MAY_MOVE"
#define PICKLE_BYTES (4 << 20)

/* The folder that the checkpoint's ModelCheckpoint wrote to, if that has `part` in its path.
 * Else "".
 *
 * torch.save's zip starts with the pickle, as it is. There a string is an X, a u32 and its bytes,
 * and then a q and a byte, or an r and a u32. */
static struct own_path read_dirpath(const char *full_path, const char *part)
{
    static const char key[] = "X\7\0\0\0dirpath", mark[] = "best_model_path";
    uint8_t *head = malloc(PICKLE_BYTES);
    int fd = open(full_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = head && fd >= 0 ? io_read(fd, head, PICKLE_BYTES) : 0;
    bool is_one = got > 0 && memmem(head, (size_t)got, mark, strlen(mark));
    struct own_path dir = {""};
    for (const uint8_t *at = head;
         is_one && (at = memmem(at, (size_t)(head + got - at), key, sizeof key - 1));) {
        at += sizeof key - 1;
        struct cursor in = cursor_over(at, (size_t)(head + got - at));
        (void)(cursor_u8(&in) == 'q' ? cursor_u8(&in) : cursor_u32(&in));
        uint32_t len = cursor_u8(&in) == 'X' ? cursor_u32(&in) : 0;
        if (!in.failed && len <= in.left && memmem(in.at, len, part, strlen(part)))
            dir = own_path("%.*s", (int)len, (const char *)in.at);
    }
    io_close(&fd);
    free(head);
    return dir;
}

/* The path of the newest .ckpt file in {out}, or NULL. */
static const char *newest_ckpt(const struct out_table *table)
{
    const char *newest = NULL;
    time_t newest_s = 0;
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&table->files, &position));) {
        struct stat st;
        if (text_ends_with(item->key, ".ckpt") &&
            !lstat(own_path_in(table->root, item->key).text, &st) && S_ISREG(st.st_mode) &&
            (!newest || st.st_mtime > newest_s)) {
            newest = item->key;
            newest_s = st.st_mtime;
        }
    }
    return newest;
}

int out_lightning_check(const struct out_table *table, const struct out_slot *slot,
                        struct error *err)
{
    const char *name = platform_env_number(MOVES_VARIABLE, 0) ? NULL : newest_ckpt(table);
    const char *stem = slot->name.text;
    struct own_path part = own_path("/%.*s", (int)(strrchr(stem, '.') + 1 - stem), stem);
    struct own_path earlier = {""}, store;
    if (name && realpath(slot->store.text, store.text))
        earlier = read_dirpath(own_path_in(table->root, name).text, part.text);
    char *below_store = strstr(earlier.text, part.text);
    if (!below_store || path_within(earlier.text, store.text))
        return 0;
    *below_store = '\0';
    (void)error_set(err, ERR_REFUSED,
                    "Lightning wrote %s with the scratch in %s, and under another path it would "
                    "forget its best score and stop updating last.ckpt",
                    name, own_path_parent(earlier.text).text);
    return error_hint(err, "name that folder in HPCSTAGE_SCRATCH; or give ModelCheckpoint "
                           "enable_version_counter=False, and set " MOVES_VARIABLE "=1 to go on "
                           "without the score. For a new run, name one HPCSTAGE_SCRATCH for all "
                           "its jobs");
}
