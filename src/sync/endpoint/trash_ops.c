#include "sync/endpoint/trash_ops.h"

#include "tree/ignore/selection.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

const char *trash_ops_path(struct batch *batch, const struct trash_name *folder, const char *path)
{
    size_t bytes = sizeof SELECTION_TRASH_NAME + strlen(folder->text) + strlen(path) + 2;
    char *kept = arena_alloc(&batch->memory, bytes);
    if (kept)
        snprintf(kept, bytes, SELECTION_TRASH_NAME "/%s%s%s", folder->text, *path ? "/" : "", path);
    batch->failed |= !kept;
    return kept;
}

void trash_ops_add_folder(struct batch *batch, const struct trash_name *folder)
{
    /* Files from a private folder must not become readable here. */
    batch_add(batch, OP_MKDIR, trash_ops_path(batch, folder, ""), 0)->wanted =
        (struct path_state){.type = ENTRY_DIR, .mode = 0700};
    static const char hide_all[] = "*\n";
    struct op *op = batch_add(batch, OP_PUT, SELECTION_TRASH_NAME "/.gitignore", 0);
    op->data = (struct bytes){(const uint8_t *)hide_all, sizeof hide_all - 1};
    op->wanted = (struct path_state){
        .type = ENTRY_FILE, .mode = 0644, .size = op->data.len, .mtime_s = time(NULL)};
}

const struct error *trash_ops_failure(const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct error *why = batch->ops[i].error;
        if (why && why->code != ERR_CONFLICT) /* else it is there already */
            return why;
    }
    return NULL;
}
