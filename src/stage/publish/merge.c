#include "stage/publish/merge.h"

#include "base/path.h"
#include "os/node/own_path.h"
#include "stage/publish/manifest.h"
#include "tree/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct merge {
    const char *root, *from, *into;
    const struct tree_list *list;
    struct merge_edits *edits;
    uint64_t device;
    const char *admitted; /* the last entry whose folder was found to be writable */
    /* Two views of one root. Both make read-only folders writable, but only `kept` is finished,
     * which gives the modes back: the other's folders are about to be removed. */
    struct tree *kept, *spent;
    struct tree_writer *kept_writer, *spent_writer;
};

/* One entry: where it is, where it belongs, and what stands there. */
struct move {
    const struct tree_entry *entry;
    char *from, *to;
    struct tree_entry present;
};

typedef int visit_fn(struct merge *merge, const struct move *move, struct error *err);

static bool is_entered(const struct move *move)
{
    return move->entry->type == ENTRY_DIR && move->present.type == ENTRY_DIR;
}

static int visit_one(struct merge *merge, const struct tree_entry *entry, visit_fn *visit,
                     bool *entered, struct error *err)
{
    struct move move = {.entry = entry,
                        .from = path_join(merge->from, entry->path),
                        .to = path_join(merge->into, entry->path)};
    int rc = move.from && move.to ? tree_stat(merge->kept_writer, move.to, &move.present, err)
                                  : error_set(err, ERR_NOMEM, "cannot merge into %s", merge->root);
    if (!rc)
        rc = visit(merge, &move, err);
    *entered = is_entered(&move);
    free(move.from);
    free(move.to);
    return rc;
}

/* Visits every entry but those inside a folder that moves whole. */
static int visit_all(struct merge *merge, visit_fn *visit, struct error *err)
{
    const struct tree_list *list = merge->list;
    const char *whole = NULL;
    int rc = 0;
    for (size_t i = 0; !rc && i < list->count; i++) {
        const struct tree_entry *entry = &list->entries[i];
        bool entered;
        if (whole && path_within(entry->path, whole))
            continue;
        rc = visit_one(merge, entry, visit, &entered, err);
        whole = entered ? NULL : entry->path;
    }
    return rc;
}

static const char *obstacle(const struct merge *merge, const struct move *move)
{
    int present = move->present.type;
    if (move->entry->type != ENTRY_DIR)
        return present == ENTRY_DIR ? "a folder, and the source has a file there" : NULL;
    if (present == ENTRY_SYMLINK)
        return "a link, and nothing is written through a link";
    if (present == ENTRY_DIR)
        return move->present.device != merge->device ? "on another file system" : NULL;
    return present == ENTRY_NONE ? NULL : "a file, and the source has a folder there";
}

/* Our own read-only folders are unlocked for the merge, but a colleague's cannot be. */
static int check_folder_admits(struct merge *merge, const struct move *move, struct error *err)
{
    const char *path = move->entry->path, *before = merge->admitted;
    size_t len = path_dir_len(path);
    if (before && path_dir_len(before) == len && !memcmp(before, path, len))
        return 0;
    merge->admitted = path;

    struct own_path dir = own_path("%s/%.*s", merge->root, (int)path_dir_len(move->to), move->to);
    struct stat st;
    bool shut =
        access(dir.text, W_OK) && errno == EACCES && !stat(dir.text, &st) && st.st_uid != geteuid();
    return shut ? error_sys(err, EACCES, "cannot write in %s", dir.text) : 0;
}

static int check_move(struct merge *merge, const struct move *move, struct error *err)
{
    const char *why = obstacle(merge, move);
    if (why) {
        (void)error_set(err, ERR_REFUSED, "%s/%s is %s", merge->root, move->to, why);
        return error_hint(err, "move it away, or extract into another folder");
    }
    if (!is_entered(move))
        return check_folder_admits(merge, move, err);
    /* A folder that could not be listed can move whole, but cannot be merged. */
    for (size_t i = 0; i < merge->list->skipped_count; i++) {
        const struct tree_skip *skip = &merge->list->skipped[i];
        if (skip->cause == SKIP_FAULT && path_within(skip->path, move->entry->path))
            return tree_skip_error(merge->root, skip, err);
    }
    return 0;
}

static bool replaces_edit(const struct merge *merge, const struct move *move)
{
    const struct tree_entry *old = &move->present, *new = move->entry;
    int64_t since_s = merge->edits->since_ns / 1000000000,
            rest_ns = merge->edits->since_ns % 1000000000;
    return old->type == ENTRY_FILE &&
           (old->mtime_s > since_s || (old->mtime_s == since_s && old->mtime_ns >= rest_ns)) &&
           (old->size != new->size || old->mtime_s != new->mtime_s ||
            old->mtime_ns != new->mtime_ns);
}

static int replace(struct merge *merge, const struct move *move, struct error *err)
{
    bool edited = replaces_edit(merge, move);
    char *backup = edited ? path_join(merge->edits->folder, move->entry->path) : NULL;
    struct tree_put put = {.path = move->to, .backup = backup};
    int rc = edited && !backup ? error_set(err, ERR_NOMEM, "cannot merge into %s", merge->root)
                               : tree_move(merge->kept_writer, move->from, &put, err);
    merge->edits->count += edited && !rc;
    free(backup);
    return rc;
}

static int make_move(struct merge *merge, const struct move *move, struct error *err)
{
    if (!is_entered(move))
        return replace(merge, move, err);
    int rc = tree_unlock_dir(merge->spent_writer, move->from, err);
    return rc ? rc : tree_unlock_dir(merge->kept_writer, move->to, err);
}

static int open_view(const struct merge *merge, struct tree **tree, struct tree_writer **writer,
                     struct error *err)
{
    int rc = tree_open(merge->root, false, tree, err);
    if (!rc && *merge->into)
        rc = tree_trust_path(*tree, merge->into, err);
    return rc ? rc : tree_writer_new(*tree, writer, err);
}

int merge_tree(const char *root, const char *from, const char *into, const struct tree_list *list,
               struct merge_edits *edits, struct error *err)
{
    struct merge merge = {.root = root, .from = from, .into = into, .list = list, .edits = edits};
    struct tree_entry built;
    int rc = open_view(&merge, &merge.kept, &merge.kept_writer, err);
    if (!rc)
        rc = open_view(&merge, &merge.spent, &merge.spent_writer, err);
    if (!rc)
        rc = tree_stat(merge.spent_writer, from, &built, err);
    if (!rc) {
        merge.device = built.device;
        rc = visit_all(&merge, check_move, err);
    }
    if (!rc) {
        struct error later;
        rc = visit_all(&merge, make_move, err);
        int finished = tree_finish(merge.kept, 1, rc ? &later : err);
        rc = rc ? rc : finished;
    }
    tree_writer_free(merge.kept_writer);
    tree_writer_free(merge.spent_writer);
    tree_close(merge.kept);
    tree_close(merge.spent);
    return rc;
}

/* Marks the entries of `list` that the receipts of this origin have, or those of all others. */
static void mark_listed(const struct receipts *older, uint64_t origin, bool same,
                        const struct tree_list *list, uint8_t *marks)
{
    int64_t taken_ns;
    for (size_t i = 0; i < older->count; i++) {
        if ((older->items[i].origin == origin) == same)
            (void)manifest_compare(older->items[i].manifest, list, 1, marks, &taken_ns);
    }
}

static int retire_entry(struct merge *merge, const struct tree_entry *entry, struct error *err)
{
    struct own_path path = own_path("%s%s%s", merge->into, *merge->into ? "/" : "", entry->path);
    struct own_path backup = own_path_in(merge->edits->folder, entry->path);
    bool is_dir = entry->type == ENTRY_DIR;
    struct tree_put put = {.path = path.text, .backup = is_dir ? NULL : backup.text};
    int rc = tree_remove(merge->kept_writer, &put, err);
    merge->edits->count += !rc && !is_dir;
    return is_dir ? 0 : rc; /* a folder may hold somebody's other files */
}

static int retire_unlisted(struct merge *merge, uint64_t origin, const struct receipts *older,
                           struct error *err)
{
    struct tree_list now;
    int rc = tree_walk(own_path_in(merge->root, merge->into).text,
                       &(struct walk_options){.names_only = true}, &now, err);
    if (rc)
        return rc;
    uint8_t *ours = calloc(now.count + 1, 2), *others = ours ? ours + now.count : NULL;
    rc = ours ? open_view(merge, &merge->kept, &merge->kept_writer, err)
              : error_set(err, ERR_NOMEM, "cannot merge into %s", merge->root);
    if (!rc) {
        mark_listed(older, origin, true, &now, ours);
        mark_listed(older, origin, false, &now, others);
    }
    for (size_t i = now.count; !rc && i--;) { /* backwards, so that a folder follows its files */
        if (ours[i] && !others[i] && !tree_list_find(merge->list, now.entries[i].path))
            rc = retire_entry(merge, &now.entries[i], err);
    }
    if (!rc)
        rc = tree_finish(merge->kept, 1, err);
    tree_writer_free(merge->kept_writer);
    tree_close(merge->kept);
    free(ours);
    tree_list_free(&now);
    return rc;
}

int merge_retire(const char *root, const char *into, const struct tree_list *list, uint64_t origin,
                 const struct receipts *older, struct merge_edits *edits, struct error *err)
{
    uint8_t *shared = calloc(list->count + 1, 1);
    if (!shared)
        return error_set(err, ERR_NOMEM, "cannot merge into %s", root);
    if (origin)
        mark_listed(older, origin, true, list, shared);
    bool is_version = false;
    for (size_t i = 0; i < list->count; i++)
        is_version |= shared[i] && list->entries[i].type != ENTRY_DIR;
    free(shared);
    struct merge merge = {.root = root, .into = into, .list = list, .edits = edits};
    return is_version ? retire_unlisted(&merge, origin, older, err) : 0;
}
