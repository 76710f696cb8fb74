#include "sync/growth.h"

#include "base/path.h"
#include "base/text.h"

#include <string.h>

static bool has_suffix(const char *name, const char *const *suffixes)
{
    while (*suffixes && !text_ends_with(name, *suffixes))
        suffixes++;
    return *suffixes != NULL;
}

bool growth_is_log(const char *path, struct bytes start)
{
    static const char *const logs[] = {".log", ".out", ".err", ".wandb", NULL};
    static const char *const wholes[] = {".pt",  ".pth", ".ckpt", ".safetensors", ".bin", ".pkl",
                                         ".npy", ".npz", ".h5",   ".json",        NULL};
    const char *name = path_base(path);
    if (has_suffix(name, logs) || strstr(name, ".tfevents."))
        return true;
    if (has_suffix(name, wholes))
        return false;
    /* An empty file may be a checkpoint that its writer has just opened. */
    return start.len && !memchr(start.data, 0, MIN_OF(start.len, GROWTH_SAMPLE_BYTES));
}

bool growth_only(const struct file_state *before, const struct file_state *after)
{
    return before->type == ENTRY_FILE && after->type == ENTRY_FILE && after->size >= before->size;
}
