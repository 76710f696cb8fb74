#include "stage/out/out_contents.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEAD_BYTES 4096
#define NAMES_MAX_BYTES 1024
#define ZIP_END_BYTES 22
#define INDEX_MAX_BYTES 100000000 /* of a safetensors file */

static bool has_part(const char *name, const char *const *parts)
{
    while (*parts && !strcasestr(name, *parts))
        parts++;
    return *parts;
}

static bool ends_in(const char *name, size_t len, const char *const *ends)
{
    for (; *ends; ends++)
        if (len >= strlen(*ends) && !strncasecmp(name + len - strlen(*ends), *ends, strlen(*ends)))
            return true;
    return false;
}

bool out_name_is_table(const char *name)
{
    static const char *const ends[] = {".csv", ".tsv", ".jsonl", NULL};
    return ends_in(name, strlen(name), ends);
}

bool out_name_is_log(const char *name)
{
    static const char *const ends[] = {".log", ".out", ".err", ".wandb", NULL};
    return ends_in(name, strlen(name), ends) || out_name_is_table(name) ||
           strstr(name, ".tfevents.");
}

bool out_name_is_checkpoint(const char *name, bool is_dir)
{
    static const char *const words[] = {"ckpt",    "checkpoint", "model",   "state",
                                        "weights", "snapshot",   "restart", NULL};
    static const char *const ends[] = {".pt",  ".pth",  ".safetensors", ".bin", ".pkl", ".npy",
                                       ".npz", ".json", ".h5",          ".tmp", NULL};
    static const char *const counters[] = {"ckpt", "checkpoint", "step", "epoch", "iter", NULL};
    size_t len = strlen(name), stem = len;
    if (!is_dir)
        return has_part(name, words) || ends_in(name, len, ends);
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    if (stem == len)
        return text_ends_with(name, ".ckpt");
    return ends_in(name, stem - (stem && strchr("-_=.", name[stem - 1])), counters);
}

size_t out_name_database_len(const char *path)
{
    static const char *const ends[] = {"-wal", "-shm", "-journal", NULL};
    return ends_in(path, strlen(path), ends) ? (size_t)(strrchr(path, '-') - path) : 0;
}

/* torch.save, NumPy and Keras write zips, which end with their directory. */
static enum out_form form_of_zip(int fd, uint64_t bytes)
{
    char tail[HEAD_BYTES];
    size_t len = MIN_OF(bytes, sizeof tail);
    if (io_pread(fd, tail, len, bytes - len) != (ssize_t)len)
        return OUT_FORM_CUT;
    for (size_t rest = ZIP_END_BYTES; rest <= len; rest++) {
        const uint8_t *end = (uint8_t *)tail + len - rest;
        size_t comment_bytes = end[ZIP_END_BYTES - 2] | (size_t)end[ZIP_END_BYTES - 1] << 8;
        if (!memcmp(end, "PK\5\6", 4) && ZIP_END_BYTES + comment_bytes == rest)
            return OUT_FORM_WHOLE;
    }
    return OUT_FORM_CUT;
}

/* It has the length of its index as a u64, the index as JSON, and the tensors. Some writers make it
 * that long first, so its size cannot show that it is whole. */
static enum out_form form_of_safetensors(int fd, const char *head, uint64_t bytes)
{
    struct cursor in = cursor_over(head, sizeof(uint64_t));
    uint64_t len = cursor_u64(&in), end = 0;
    if (len > INDEX_MAX_BYTES)
        return OUT_FORM_SILENT;
    if (sizeof len + len > bytes)
        return OUT_FORM_CUT;
    char *index = calloc(1, len + 1);
    bool known = index && io_pread(fd, index, len, sizeof len) == (ssize_t)len;
    for (const char *at = index; known && (at = strstr(at, "\"data_offsets\":"));) {
        at += strcspn(at, ",");
        uint64_t offset = *at ? strtoull(at + 1, NULL, 10) : 0;
        end = MAX_OF(end, offset);
    }
    free(index);
    return end > bytes - sizeof len - len ? OUT_FORM_CUT : OUT_FORM_SILENT;
}

static enum out_form form_of(const struct out_file *file, int fd, const char *head, size_t len)
{
    if (len >= 4 && !memcmp(head, "PK\3\4", 4))
        return form_of_zip(fd, file->bytes);
    if (len > sizeof(uint64_t) && head[sizeof(uint64_t)] == '{' &&
        text_ends_with(file->path, ".safetensors"))
        return form_of_safetensors(fd, head, file->bytes);
    return OUT_FORM_SILENT;
}

static int keep_names(struct out_file *file, const char *text, size_t len)
{
    free(file->names);
    file->names = len && len <= NAMES_MAX_BYTES ? strndup(text, len) : NULL;
    return !file->names && len && len <= NAMES_MAX_BYTES ? ENOMEM : 0;
}

static int examine_open_file(struct out_file *file, int fd)
{
    char head[HEAD_BYTES];
    file->held = platform_has_writer(fd);
    ssize_t got = io_pread(fd, head, sizeof head, 0);
    if (got < 0)
        return errno;
    size_t len = (size_t)got;
    if (file->head_bytes && len >= file->head_bytes &&
        hash64(head, file->head_bytes) != file->head_hash)
        file->replaced_bytes = MAX_OF(file->replaced_bytes, file->examined_bytes);
    file->examined_bytes = file->bytes;
    file->head_bytes = (uint32_t)len;
    file->head_hash = hash64(head, len);
    file->text = len && !memchr(head, 0, len);
    file->database = len >= 16 && !memcmp(head, "SQLite format 3", 16);
    file->form = form_of(file, fd, head, len);
    return keep_names(file, head, file->text && !file->log_name ? len : 0);
}

int out_contents_examine(struct out_file *file, const char *full_path)
{
    if (file->type == ENTRY_SYMLINK) {
        char target[NAMES_MAX_BYTES];
        ssize_t len = readlink(full_path, target, sizeof target);
        return len < 0 ? errno : keep_names(file, target, (size_t)len);
    }
    int fd = open(full_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int sys = fd < 0 ? errno : examine_open_file(file, fd);
    io_close(&fd);
    return sys;
}
