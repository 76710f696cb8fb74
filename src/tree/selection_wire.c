/* Carrying a selection to the far end of a sync. Lists of paths end with an empty string. */
#include "tree/selection_private.h"

#include "base/path.h"

#include <stdlib.h>
#include <string.h>

enum {
    FLAG_PROJECT = 1,
    FLAG_GIT = 2,
    FLAG_ROOT_NAMED = 4
};

#define PLAIN_RULES(s)                                                                        \
    {                                                                                         \
        &(s)->includes, &(s)->excludes, &(s)->exclude_files, &(s)->required, &(s)->hpcignore, \
            &(s)->rsyncignore                                                                 \
    }

/* The tracked files that only tracking saves. They come sorted, so most share the last scope. */
static int put_exemptions(struct selection *selection, struct buf *out, struct error *err)
{
    const struct buf *order = &selection->tracked_order;
    struct selection_scope folder_scope = selection_root_scope(selection);
    const char *previous = "";
    bool open = true;
    for (size_t at = 0; selection->uses_git && at < order->len; at += strlen(previous) + 1) {
        const char *path = (const char *)order->data + at;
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

static void put_gitignores(const struct selection *selection, struct buf *out)
{
    for (const struct gitignore *file = selection->top; file; file = file->above) {
        buf_put_u8(out, 1);
        buf_put_string(out, file->prefix ? file->prefix : "");
        rules_encode(&file->rules, out);
    }
    buf_put_u8(out, 0);

    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&selection->folders, &position));) {
        const struct gitignore *file = item->value;
        if (file) {
            buf_put_string(out, item->key);
            rules_encode(&file->rules, out);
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

    int rc = put_exemptions(selection, out, err);
    put_gitignores(selection, out);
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

static int take_gitignores(struct selection *selection, struct cursor *in, struct error *err)
{
    int rc = 0;
    for (const struct gitignore **link = &selection->top; !rc && cursor_u8(in);) {
        const char *prefix = cursor_string(in);
        struct gitignore *file = selection_new_gitignore(selection, ".gitignore");
        if (!file || (*prefix && !(file->prefix = arena_strdup(&selection->strings, prefix))))
            return out_of_memory(err);
        *link = file;
        link = &file->above;
        rc = rules_decode(&file->rules, in, err);
    }
    for (const char *dir; !rc && *(dir = cursor_string(in));) {
        struct strmap_item *item = strmap_add(&selection->folders, dir, strlen(dir));
        struct gitignore *file = selection_new_gitignore(selection, ".gitignore");
        if (!item || !file)
            return out_of_memory(err);
        item->value = file;
        rc = rules_decode(&file->rules, in, err);
    }
    return rc;
}

static int take_all(struct selection *selection, struct cursor *in, struct error *err)
{
    uint8_t flags = cursor_u8(in);
    selection->is_project = flags & FLAG_PROJECT;
    selection->uses_git = flags & FLAG_GIT;
    int rc = flags & FLAG_ROOT_NAMED ? selection_name(selection, "", err) : 0;

    struct rules *lists[] = PLAIN_RULES(selection);
    for (size_t i = 0; i < COUNT_OF(lists) && !rc; i++)
        rc = rules_decode(lists[i], in, err);
    if (!rc)
        rc = take_paths(selection, in, selection_name, err);
    if (!rc)
        rc = take_paths(selection, in, selection_exempt, err);
    if (!rc)
        rc = take_gitignores(selection, in, err);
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
