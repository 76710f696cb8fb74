#include "stage/out/out_endpoint.h"

#include "base/path.h"
#include "base/strmap.h"
#include "os/io.h"
#include "os/node/free_space.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "stage/publish/name_list.h"
#include "stage/publish/publish.h"
#include "tree/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whoever clears a hideout away renames it first. Writes would make it again, but not this. */
#define PROOF_NAME "intact"
#define SPOILED 1 /* in a hidden folder's number, whose other bits are its name */

struct out_endpoint {
    struct endpoint base;
    struct endpoint *local;
    int cpus;
    const char *hideout;
    struct strmap hidden;
    bool shared;         /* the root is not on a disk of this node */
    bool made;           /* the hideout was */
    atomic_bool written; /* else every hidden path is known to be free */
};

static struct strmap_item *find_hidden(const struct out_endpoint *self, const char *path)
{
    for (size_t len = 0; self->hidden.count && path[len];) {
        len += 1 + strcspn(path + len + 1, "/");
        struct strmap_item *item = strmap_find(&self->hidden, path, len);
        if (item)
            return item;
    }
    return NULL;
}

static struct own_path hidden_path(const struct out_endpoint *self,
                                   const struct strmap_item *folder, const char *path)
{
    return own_path("%s/%zu%s", self->hideout, (size_t)folder->number / 2, path + folder->len);
}

static int open_root(struct endpoint *endpoint, const struct endpoint_root *root, struct error *err)
{
    struct out_endpoint *self = (struct out_endpoint *)endpoint;
    const struct endpoint_methods *methods = endpoint->methods;
    int rc = self->local->methods->open(self->local, root, err);
    *endpoint = *self->local;
    endpoint->methods = methods;
    endpoint->root_is_home = false; /* only what the command removed is ever removed */

    struct fs_info fs;
    int fd = rc ? -1 : open(endpoint->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    self->shared = fd < 0 || platform_fs_info(fd, &fs) || !free_space_is_local(&fs);
    if (fd >= 0)
        endpoint->parallel = platform_io_threads(fd, self->cpus);
    io_close(&fd);
    if (rc || !self->hidden.count || self->made)
        return rc;
    self->made = true;
    rc = publish_remove(endpoint->root, self->hideout, err);
    if (!rc)
        rc = io_make_dirs(own_path("%s/%s/" PROOF_NAME, endpoint->root, self->hideout).text, 0777,
                          err);
    return rc == ERR_IO ? error_sys(err, err->sys, "cannot write to %s", endpoint->root) : rc;
}

static int scan_root(struct endpoint *endpoint, struct selection *selection,
                     const struct listing_digest *known, struct listing *out, struct error *err)
{
    struct endpoint *local = ((struct out_endpoint *)endpoint)->local;
    return local->methods->scan(local, selection, known, out, err);
}

static void redirect(struct out_endpoint *self, const struct op *op, struct batch *actual,
                     size_t index)
{
    const struct strmap_item *folder = find_hidden(self, op->path);
    if (folder && op->kind == OP_STAT && !self->written)
        return;
    struct op *copy = batch_add(actual, op->kind, op->path, index);
    *copy = *op;
    copy->tag = index;
    /* A node may fail between a rename and the writes that its cache still holds. */
    copy->durable = self->shared && (op->kind == OP_COMMIT || op->expected.type == ENTRY_FILE);
    if (folder) {
        copy->path = arena_strdup(&actual->memory, hidden_path(self, folder, op->path).text);
        copy->unseen = true;
        actual->failed |= !copy->path;
        if (op_writes(op->kind))
            self->written = true;
    }
}

static int execute(struct endpoint *endpoint, struct batch *batch, struct error *err)
{
    struct out_endpoint *self = (struct out_endpoint *)endpoint;
    struct batch actual = {0};
    for (size_t i = 0; i < batch->count; i++)
        redirect(self, &batch->ops[i], &actual, i);
    int rc = 0;
    if (actual.failed)
        rc = error_set(err, ERR_NOMEM, "cannot write in %s", endpoint->root);
    else if (actual.count)
        rc = self->local->methods->execute(self->local, &actual, err);
    for (size_t i = 0; !rc && i < actual.count; i++) {
        const struct op *done = &actual.ops[i];
        struct op *op = &batch->ops[done->tag];
        struct op asked = *op;
        *op = *done;
        op->path = asked.path;
        op->tag = asked.tag;
        if (op->error && op->error->code == ERR_IO && done->unseen)
            (void)error_sys(op->error, op->error->sys, "cannot write %s/%s", endpoint->root,
                            op->path);
    }
    arena_adopt(&batch->memory, &actual.memory);
    batch_free(&actual);
    return rc;
}

int out_endpoint_new(int cpus, const char *hideout, struct out_endpoint **out, struct error *err)
{
    static const struct endpoint_methods methods = {open_root, scan_root, execute};
    struct out_endpoint *self = malloc(sizeof *self);
    if (!self)
        return error_set(err, ERR_NOMEM, "cannot deliver the results");
    *self = (struct out_endpoint){{&methods}, .cpus = cpus, .hideout = hideout};
    int rc = local_endpoint_new(cpus, NULL, &self->local, err);
    if (rc)
        free(self);
    else
        *out = self;
    return rc;
}

void out_endpoint_free(struct out_endpoint *self)
{
    if (!self)
        return;
    self->local->methods->free(self->local);
    strmap_free(&self->hidden);
    free(self);
}

int out_endpoint_connect(void *self, const struct endpoint_root *root, struct endpoint **far,
                         struct error *err)
{
    *far = self;
    return open_root(self, root, err);
}

int out_endpoint_hide(struct out_endpoint *self, const char *folder, struct error *err)
{
    struct strmap_item *item = strmap_add(&self->hidden, folder, strlen(folder));
    if (!item)
        return error_set(err, ERR_NOMEM, "cannot deliver %s", folder);
    item->number = 2 * self->hidden.count;
    return 0;
}

const char *out_endpoint_hidden(const struct out_endpoint *self, const char *path)
{
    const struct strmap_item *item = find_hidden(self, path);
    return item ? item->key : NULL;
}

void out_endpoint_spoil(struct out_endpoint *self, const char *path)
{
    struct strmap_item *item = find_hidden(self, path);
    if (item)
        item->number |= SPOILED;
}

bool out_endpoint_is_spoiled(const struct out_endpoint *self, const char *path)
{
    const struct strmap_item *item = find_hidden(self, path);
    return item && item->number & SPOILED;
}

static int move_in(struct tree_writer *writer, const char *root, const char *from, const char *to,
                   bool *collided, struct error *err)
{
    const struct tree_entry nothing = {0};
    int rc = tree_move(writer, from, &(struct tree_put){to, .expected = &nothing}, err);
    if (rc != ERR_CONFLICT && rc != ERR_REFUSED && !(rc && err->sys == ENOTEMPTY))
        return rc == ERR_IO ? error_sys(err, err->sys, "cannot create %s/%s", root, to) : rc;

    struct tree_entry ours, theirs;
    struct name_list names = {0};
    if (rc == ERR_REFUSED || tree_stat(writer, from, &ours, err) ||
        tree_stat(writer, to, &theirs, err) || ours.type != ENTRY_DIR || theirs.type != ENTRY_DIR) {
        *collided = true;
        return 0;
    }
    rc = name_list_read(own_path_in(root, from).text, "", &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        char *inner_from = path_join(from, names.items[i]),
             *inner_to = path_join(to, names.items[i]);
        rc = inner_from && inner_to ? move_in(writer, root, inner_from, inner_to, collided, err)
                                    : error_set(err, ERR_NOMEM, "cannot deliver %s", to);
        free(inner_from);
        free(inner_to);
    }
    name_list_free(&names);
    return rc;
}

int out_endpoint_reveal(struct out_endpoint *self, bool *collided, struct error *err)
{
    const char *root = self->base.root;
    if (!self->made)
        return 0;
    if (access(own_path("%s/%s/" PROOF_NAME, root, self->hideout).text, F_OK))
        return error_sys(err, errno, "cannot deliver new folders to %s", root);
    struct tree *tree = NULL;
    struct tree_writer *writer = NULL;
    int rc = out_endpoint_flush(self, err);
    if (!rc)
        rc = tree_open(root, false, &tree, err);
    if (!rc)
        rc = tree_writer_new(tree, &writer, err);
    size_t position = 0;
    for (struct strmap_item *item; !rc && (item = strmap_next(&self->hidden, &position));)
        if (!(item->number & SPOILED))
            rc = move_in(writer, root, hidden_path(self, item, item->key).text, item->key, collided,
                         err);
    tree_writer_free(writer);
    tree_close(tree);
    return rc;
}

void out_endpoint_reset(struct out_endpoint *self)
{
    strmap_free(&self->hidden);
    self->written = false;
    if (self->made && self->base.root) /* or else before its next use */
        (void)publish_remove(self->base.root, self->hideout, &(struct error){0});
    self->made = false;
}

void out_endpoint_discard(struct out_endpoint *self, const char *path)
{
    struct batch batch = {0};
    batch_add(&batch, OP_DISCARD, path, 0);
    if (!batch.failed)
        (void)execute(&self->base, &batch, &(struct error){0});
    batch_free(&batch);
}

int out_endpoint_threads(const struct out_endpoint *self)
{
    return self->base.parallel;
}

int out_endpoint_flush(const struct out_endpoint *self, struct error *err)
{
    return self->shared && self->base.root && self->base.root_exists
               ? platform_flush_fs(self->base.root, err)
               : 0;
}
