/* Before a batch, looks at every folder that its paths lead through, so that no op follows a link,
 * and makes the missing ones. OP_MKDIR is nothing more than that. */
#include "sync/endpoint/sftp/sftp_endpoint.h"

#include "base/path.h"
#include "ssh/link/packet.h"

#include <errno.h>
#include <string.h>

struct folder {
    const char *path; /* a tree path; "" for the root */
    struct folder *parent, *next;
    int mode;     /* to make it with; negative if no op needs it made */
    size_t reply; /* in the current round, of the look at it */
    struct path_state seen;
    bool missing;
    struct error *obstacle; /* unless NULL: why nothing can be done in it */
};

struct folder_set {
    struct sftp_endpoint *endpoint;
    struct strmap by_path;
    struct folder *first, **end; /* each comes after its parent */
    struct arena memory;
    struct sftp_round round;
};

/* Adds the folder whose path is the first `len` bytes, with those above it. NULL without memory. */
static struct folder *enlist(struct folder_set *folders, const char *path, size_t len, bool make)
{
    struct folder *folder = NULL;
    for (size_t end = 0; end <= len; end++) {
        if (end && end < len && path[end] != '/')
            continue;
        struct strmap_item *item = strmap_add(&folders->by_path, path, end);
        if (item && !item->value && (item->value = arena_alloc(&folders->memory, sizeof *folder))) {
            *folders->end = item->value;
            **folders->end = (struct folder){item->key, folder, .mode = -1};
            folders->end = &(*folders->end)->next;
        }
        folder = item ? item->value : NULL;
        if (!folder)
            return NULL;
        if (make && folder->mode < 0)
            folder->mode = 0777;
    }
    return folder;
}

static size_t folder_len(const struct op *op)
{
    return op->kind == OP_MKDIR ? strlen(op->path) : path_dir_len(op->path);
}

static bool needs_backup(const struct op *op)
{
    return op->backup && op->expected.type != ENTRY_NONE && op->expected.type != ENTRY_DIR;
}

static bool enlist_op(struct folder_set *folders, const struct op *op)
{
    bool creates = op->kind == OP_PUT || op->kind == OP_BEGIN || op->kind == OP_MKDIR;
    struct folder *folder = enlist(folders, op->path, folder_len(op), creates);
    if (folder && op->kind == OP_MKDIR)
        folder->mode = op->wanted.mode | 0700;
    return folder &&
           (!needs_backup(op) || enlist(folders, op->backup, path_dir_len(op->backup), true));
}

static void ask_look(struct folder_set *folders, struct folder *folder)
{
    const struct sftp_endpoint *endpoint = folders->endpoint;
    bool follow =
        !*folder->path || strmap_find(&endpoint->trusted, folder->path, strlen(folder->path));
    folder->reply = folders->round.count;
    sftp_ask_path(&folders->round, follow ? SFTP_STAT : SFTP_LSTAT, endpoint->base.root,
                  folder->path);
}

/* `made` is the reply to making the folder, or NULL if that was not tried. */
static int take_look(struct folder_set *folders, struct folder *folder,
                     const struct sftp_reply *made, struct error *err)
{
    const struct sftp_reply *look = &folders->round.replies[folder->reply];
    const char *name = *folder->path ? folder->path : folders->endpoint->base.root;
    const struct folder *parent = folder->parent;
    folder->seen = look->state;
    folder->obstacle = parent ? parent->obstacle : NULL;
    folder->missing = (parent && parent->missing) || (look->status == SFTP_MISSING && !made);
    if (folder->obstacle || folder->missing || (!look->status && look->state.type == ENTRY_DIR))
        return 0;

    struct error *why = folder->obstacle = arena_alloc(&folders->memory, sizeof *why);
    if (!why)
        return error_set(err, ERR_NOMEM, "cannot look at %s", name);
    if (look->status)
        sftp_failure(made && made->status ? made : look, made ? "make" : "look at", name, why);
    else if (look->state.type == ENTRY_SYMLINK)
        error_record(why, ERR_REFUSED, 0, "will not go through the link %s", name);
    else
        error_record(why, ERR_IO, ENOTDIR, "cannot enter %s", name);
    return 0;
}

static void ask_making(struct folder_set *folders, struct folder *folder)
{
    const char *root = folders->endpoint->base.root;
    struct sftp_attributes attributes = {-1, folder->mode, -1};
    for (const char *slash = root; !*folder->path && (slash = strchr(slash + 1, '/'));) {
        sftp_ask(&folders->round, SFTP_MKDIR);
        packet_put_string(&folders->round.requests, root, slash - root);
        sftp_put_attributes(&folders->round, attributes);
    }
    sftp_ask_path(&folders->round, SFTP_MKDIR, root, folder->path);
    sftp_put_attributes(&folders->round, attributes);
    ask_look(folders, folder); /* another batch may have made it first, which is as good */
}

/* Makes the folders whose parent is known to be sound. Sets *more if there were any. */
static int make_one_level(struct folder_set *folders, bool *more, struct error *err)
{
    sftp_round_clear(&folders->round);
    for (struct folder *folder = folders->first; folder; folder = folder->next) {
        const struct folder *parent = folder->parent;
        folder->reply = 0;
        if (parent && parent->obstacle)
            folder->obstacle = parent->obstacle;
        else if (folder->missing && folder->mode >= 0 && !(parent && parent->missing))
            ask_making(folders, folder);
    }
    *more = folders->round.count > 0;
    int rc = sftp_client_exchange(folders->endpoint->client, &folders->round, err);
    for (struct folder *folder = folders->first; !rc && folder; folder = folder->next) {
        if (folder->reply)
            rc = take_look(folders, folder, &folders->round.replies[folder->reply - 1], err);
    }
    return rc;
}

static int look_at_folders(struct folder_set *folders, struct error *err)
{
    for (struct folder *folder = folders->first; folder; folder = folder->next)
        ask_look(folders, folder);
    int rc = sftp_client_exchange(folders->endpoint->client, &folders->round, err);
    for (struct folder *folder = folders->first; !rc && folder; folder = folder->next)
        rc = take_look(folders, folder, NULL, err);
    for (bool more = true; !rc && more;)
        rc = make_one_level(folders, &more, err);
    return rc;
}

static const struct folder *find(const struct folder_set *folders, const char *path, size_t len)
{
    return strmap_find(&folders->by_path, path, len)->value;
}

static bool settle(const struct folder_set *folders, struct batch *batch, struct op *op)
{
    const struct folder *folder = find(folders, op->path, folder_len(op));
    const struct error *obstacle = folder->obstacle;
    bool nothing_there = obstacle ? obstacle->sys == ENOTDIR : folder->missing;
    bool content_with_nothing = op->kind == OP_STAT || op->kind == OP_REMOVE ||
                                op->kind == OP_PURGE || op->kind == OP_DISCARD;
    if (nothing_there && content_with_nothing)
        return true;
    if (!obstacle && needs_backup(op))
        obstacle = find(folders, op->backup, path_dir_len(op->backup))->obstacle;
    if (obstacle)
        op_fail(batch, op, obstacle);
    else if (op->kind == OP_MKDIR)
        op->seen = folder->seen;
    return obstacle || op->kind == OP_MKDIR;
}

static bool refuse_bad_paths(struct batch *batch, struct op *op)
{
    const char *path = op->backup && path_fault(op->backup) ? op->backup : op->path;
    struct error why;
    if (!path_fault(path) || (op->kind == OP_MKDIR && !*path))
        return false;
    error_record(&why, ERR_REFUSED, 0, "the name '%s' %s", path, path_fault(path));
    op_fail(batch, op, &why);
    return true;
}

int sftp_prepare_folders(struct sftp_endpoint *self, struct batch *batch, bool *settled,
                         struct error *err)
{
    struct folder_set folders = {self, .end = &folders.first};
    int rc = 0;
    for (size_t i = 0; !rc && i < batch->count; i++) {
        settled[i] = refuse_bad_paths(batch, &batch->ops[i]);
        if (!settled[i] && !enlist_op(&folders, &batch->ops[i]))
            rc = error_set(err, ERR_NOMEM, "cannot look at %s", batch->ops[i].path);
    }
    if (!rc)
        rc = look_at_folders(&folders, err);
    for (size_t i = 0; !rc && i < batch->count; i++)
        settled[i] = settled[i] || settle(&folders, batch, &batch->ops[i]);
    sftp_round_free(&folders.round);
    arena_free(&folders.memory);
    strmap_free(&folders.by_path);
    return rc;
}
