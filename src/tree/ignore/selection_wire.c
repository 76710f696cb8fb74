/* Carrying a selection to the far end of a sync. Lists of paths end with an empty string. */
#include "tree/ignore/selection_private.h"

#include "base/path.h"

#include <string.h>

enum {
    FLAG_PROJECT = 1,
    FLAG_GIT = 2,
    FLAG_ROOT_NAMED = 4,
    FLAG_ROOT_IGNORED = 8,
    FLAG_TRACKED_FOLDED = 16,
    FLAG_NAMED_ARE_WHOLE = 32,
};

#define PLAIN_RULES(s)                                                                        \
    {                                                                                         \
        &(s)->includes, &(s)->excludes, &(s)->exclude_files, &(s)->required, &(s)->hpcignore, \
            &(s)->rsyncignore                                                                 \
    }

/* The tracked files that only tracking saves. They come sorted, so most share the last scope. */
static int put_exemptions(struct selection *selection, struct buf *out, struct error *err)
{
    struct selection_scope folder_scope = selection_root_scope(selection);
    const char *previous = "";
    bool open = true;
    bool needed = selection->uses_git || selection->has_environment;
    for (size_t i = 0; needed && i < selection->tracked_count; i++) {
        const char *path = selection->tracked_order[i];
        size_t dir_len = path_dir_len(path);
        if (dir_len != path_dir_len(previous) || strncmp(path, previous, dir_len)) {
            int rc = selection_descend(selection, path, dir_len, &folder_scope, &open, NULL, err);
            if (rc)
                return rc;
        }
        struct selection_scope scope = folder_scope;
        struct selection_reason reason = {0};
        if (open)
            selection_step(selection, &scope, path, false, &reason);
        if (reason.origin == selection_tracked_origin)
            buf_put_string(out, path);
        previous = path;
    }
    buf_put_string(out, "");
    return 0;
}

/* The files go from the strongest to the weakest. */
static void put_folder(const struct selection *selection, const struct folder_rules *folder,
                       struct buf *out)
{
    buf_put_u8(out, folder->is_environment);
    const struct gitignore *file = selection->uses_git ? folder->strongest : NULL;
    for (; file; file = file == folder->weakest ? NULL : file->above) {
        buf_put_u8(out, 1);
        buf_put_u8(out, file->rules.folds_case);
        buf_put_string(out, file->prefix ? file->prefix : "");
        rules_encode(&file->rules, out);
    }
    buf_put_u8(out, 0);
}

static void put_folders(const struct selection *selection, struct buf *out)
{
    put_folder(selection, &selection->top, out);
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&selection->folders, &position));) {
        if (item->value) {
            buf_put_string(out, item->key);
            put_folder(selection, item->value, out);
        }
    }
    buf_put_string(out, "");
}

int selection_encode(struct selection *selection, struct buf *out, struct error *err)
{
    struct selection everything = {0};
    if (!selection)
        selection = &everything;
    buf_put_u8(out, (selection->is_project ? FLAG_PROJECT : 0) |
                        (selection->uses_git ? FLAG_GIT : 0) |
                        (selection->root_ignored.origin ? FLAG_ROOT_IGNORED : 0) |
                        (selection->tracked_folded ? FLAG_TRACKED_FOLDED : 0) |
                        (selection->named_are_whole ? FLAG_NAMED_ARE_WHOLE : 0) |
                        (strmap_find(&selection->named, "", 0) ? FLAG_ROOT_NAMED : 0));
    const struct rules *lists[] = PLAIN_RULES(selection);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        rules_encode(lists[i], out);

    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&selection->named, &position));) {
        if (item->number & MARK_LISTED)
            buf_put_string(out, item->key);
    }
    buf_put_string(out, "");
    position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&selection->followed, &position));)
        buf_put_string(out, item->key);
    buf_put_string(out, "");

    int rc = put_exemptions(selection, out, err);
    put_folders(selection, out);
    return rc || !out->failed ? rc : error_set(err, ERR_NOMEM, "cannot send the ignore rules");
}

static int out_of_memory(struct error *err)
{
    return error_set(err, ERR_NOMEM, "cannot receive the ignore rules");
}

static int take_paths(struct selection *selection, struct cursor *in,
                      int (*add)(struct selection *, const char *, struct error *),
                      struct error *err)
{
    int rc = 0;
    for (const char *path; !rc && *(path = cursor_string(in));)
        rc = add(selection, path, err);
    return rc;
}

static int take_folder(struct selection *selection, struct cursor *in, const char *dir,
                       struct folder_rules *folder, struct error *err)
{
    int rc = 0;
    folder->is_environment = cursor_u8(in);
    while (!rc && cursor_u8(in)) {
        struct folder_rules alone = {.folds_case = cursor_u8(in)};
        const char *prefix = cursor_string(in);
        struct gitignore *file = selection_add_gitignore(selection, &alone, dir, ".gitignore");
        if (!file || (*prefix && !(file->prefix = arena_strdup(&selection->strings, prefix))))
            return out_of_memory(err);
        if (folder->weakest)
            folder->weakest->above = file;
        else
            folder->strongest = file;
        folder->weakest = file;
        rc = rules_decode(&file->rules, in, err);
    }
    return rc;
}

static int take_folders(struct selection *selection, struct cursor *in, struct error *err)
{
    int rc = take_folder(selection, in, "", &selection->top, err);
    for (const char *dir; !rc && *(dir = cursor_string(in));) {
        struct folder_rules folder = {0}, *kept;
        rc = take_folder(selection, in, dir, &folder, err);
        if (!rc)
            rc = selection_keep_folder(selection, dir, &folder, &kept, err);
    }
    return rc;
}

static int take_all(struct selection *selection, struct cursor *in, struct error *err)
{
    uint8_t flags = cursor_u8(in);
    selection->is_project = flags & FLAG_PROJECT;
    selection->uses_git = flags & FLAG_GIT;
    selection->root_ignored.origin = flags & FLAG_ROOT_IGNORED ? ".gitignore" : NULL;
    selection->tracked_folded = flags & FLAG_TRACKED_FOLDED;
    selection->named_are_whole = flags & FLAG_NAMED_ARE_WHOLE;
    int rc = flags & FLAG_ROOT_NAMED ? selection_name(selection, "", err) : 0;

    struct rules *lists[] = PLAIN_RULES(selection);
    for (size_t i = 0; i < COUNT_OF(lists) && !rc; i++)
        rc = rules_decode(lists[i], in, err);
    if (!rc)
        rc = take_paths(selection, in, selection_name, err);
    if (!rc)
        rc = take_paths(selection, in, selection_follow, err);
    if (!rc)
        rc = take_paths(selection, in, selection_exempt, err);
    if (!rc)
        rc = take_folders(selection, in, err);
    if (!rc && in->failed)
        rc = error_set(err, ERR_DAMAGED, "cannot receive the ignore rules: they are malformed");
    return rc;
}

int selection_decode(struct cursor *in, struct selection **out, struct error *err)
{
    struct selection *selection = selection_alloc();
    int rc = selection ? take_all(selection, in, err) : out_of_memory(err);
    if (rc)
        selection_free(selection);
    else
        *out = selection;
    return rc;
}
