/* The part of tree/walk.h that works on a finished listing. */
#include "tree/walk.h"

#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>

void tree_list_free(struct tree_list *list)
{
    free(list->entries);
    free(list->skipped);
    arena_free(&list->strings);
    *list = (struct tree_list){0};
}

static int compare_with_entry(const void *path, const void *entry)
{
    return path_compare(path, ((const struct tree_entry *)entry)->path);
}

const struct tree_entry *tree_list_find(const struct tree_list *list, const char *path)
{
    if (!list->count)
        return NULL;
    return bsearch(path, list->entries, list->count, sizeof *list->entries, compare_with_entry);
}

int tree_skip_error(const char *root, const struct tree_skip *skip, struct error *err)
{
    return error_sys(err, skip->sys, "cannot read %s%s%s%s", skip->is_dir ? "the folder " : "",
                     root, !*root || text_ends_with(root, "/") ? "" : "/", skip->path);
}

int tree_list_complete(const char *root, const struct tree_list *list, struct error *err)
{
    for (size_t i = 0; i < list->skipped_count; i++) {
        if (list->skipped[i].cause == SKIP_FAULT)
            return tree_skip_error(root, &list->skipped[i], err);
    }
    return 0;
}
