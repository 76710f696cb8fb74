#include "sync/endpoint/sftp/sftp_endpoint.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/platform.h"
#include "ssh/link/packet.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PARALLEL_BATCHES 8
#define PURGE_ROUND_ENTRIES 4096
#define ROOT_MAX_BYTES 4096 /* the kernel takes no longer path, and SFTP names nothing else */

const char *sftp_hidden_path(const struct sftp_endpoint *self, struct arena *memory,
                             const char *path, bool partial)
{
    const char *name = path_base(path);
    size_t bytes = (name - path) + sizeof TREE_PARTIAL_PREFIX + 16;
    char *hidden = arena_alloc(memory, bytes);
    if (hidden)
        snprintf(hidden, bytes, "%.*s%s%016" PRIx64, (int)(name - path), path,
                 partial ? TREE_PARTIAL_PREFIX : TREE_TEMP_PREFIX,
                 partial ? hash64(name, strlen(name)) ^ self->resume_key : platform_random());
    return hidden;
}

bool sftp_follows(const struct sftp_endpoint *self, const struct sftp_reply *target)
{
    uint8_t type = target->status ? ENTRY_NONE : target->state.type;
    return type == ENTRY_DIR || (type == ENTRY_FILE && self->follows_files);
}

/* ---- Finding the root ---- */

/* The reply to a SFTP_REALPATH, with the tree path `below` added. */
static int take_real_path(const struct sftp_reply *reply, const char *asked, const char *below,
                          char **out, struct error *err)
{
    if (reply->status)
        return sftp_failure(reply, "find", asked, err);
    struct cursor names = reply->body;
    struct sftp_name name;
    if (!sftp_next_name(&names, &name) || !name.text.left || name.text.at[0] != '/' ||
        name.text.left >= ROOT_MAX_BYTES || memchr(name.text.at, 0, name.text.left))
        return error_set(err, ERR_DAMAGED, "the SFTP server gives no full path for %s", asked);
    *out = text_format("%.*s%s%s", (int)name.text.left, (const char *)name.text.at,
                       *below && name.text.left > 1 ? "/" : "", below);
    return *out ? 0 : error_set(err, ERR_NOMEM, "cannot find %s", asked);
}

static int connect_once(struct sftp_endpoint *self, struct error *err)
{
    int rc = self->client ? 0 : sftp_client_open(self->transport, self->meter, &self->client, err);
    if (rc || self->home)
        return rc;
    struct sftp_round round = {0};
    sftp_ask_path(&round, SFTP_REALPATH, ".", "");
    rc = sftp_client_exchange(self->client, &round, err);
    if (!rc)
        rc = take_real_path(&round.replies[0], "the home folder", "", &self->home, err);
    sftp_round_free(&round);
    return rc;
}

/* The length of `path` without its last component: "/a/b", "/a", "/". */
static size_t step_up(const char *path, size_t len)
{
    while (len > 1 && path[--len] != '/')
        continue;
    return len;
}

/* Looks at the absolute, tidy `path` and at each folder above it, and resolves the lowest one
 * that exists. */
static int resolve_root(struct sftp_endpoint *self, const char *path, struct sftp_round *round,
                        struct error *err)
{
    for (size_t len = strlen(path);; len = step_up(path, len)) {
        sftp_ask(round, SFTP_STAT);
        packet_put_string(&round->requests, path, len);
        sftp_ask(round, SFTP_REALPATH);
        packet_put_string(&round->requests, path, len);
        if (len == 1)
            break;
    }
    int rc = sftp_client_exchange(self->client, round, err);
    if (rc)
        return rc;

    const struct sftp_reply *reply = round->replies;
    size_t len = strlen(path);
    for (; reply->status == SFTP_MISSING && len > 1; reply += 2)
        len = step_up(path, len);
    const char *below = path + len + (path[len] == '/');
    if (reply->status)
        return sftp_failure(reply, "open", path, err);
    if (reply->state.type != ENTRY_DIR || (*below && path_fault(below)))
        return error_sys(err, reply->state.type == ENTRY_DIR ? ENOENT : ENOTDIR, "cannot open %s",
                         path);
    rc = take_real_path(reply + 1, path, below, &self->base.root, err);
    self->base.root_exists = !rc && !*below;
    self->base.root_mode = self->base.root_exists ? reply->state.mode : 0;
    self->base.root_is_home = !rc && !strcmp(self->base.root, self->home);
    return rc;
}

static int locate_root(struct sftp_endpoint *self, const char *dir, struct error *err)
{
    if (dir[0] == '~' && dir[1] && dir[1] != '/') {
        error_record(err, ERR_REFUSED, 0, "cannot expand %s", dir);
        return error_hint(err, "only ~/ is understood: give the full path");
    }
    char *path = text_format("/%s/%s", *dir == '/' ? "" : self->home, dir + (*dir == '~'));
    if (!path)
        return error_set(err, ERR_NOMEM, "cannot open %s", dir);
    path_tidy(path + 1);
    struct sftp_round round = {0};
    int rc = resolve_root(self, path, &round, err);
    sftp_round_free(&round);
    free(path);
    return rc;
}

static void forget_root(struct sftp_endpoint *self)
{
    strmap_free(&self->trusted);
    free(self->base.root);
    self->base.root = NULL;
}

static int open_root(struct endpoint *endpoint, const struct endpoint_root *root, struct error *err)
{
    struct sftp_endpoint *self = (struct sftp_endpoint *)endpoint;
    forget_root(self);
    self->resume_key = root->resume_key;
    self->follows_files = root->follows_files;
    for (size_t i = 0; i < root->named_count; i++) {
        const char *path = root->named[i];
        for (size_t len = strlen(path); len; len--) {
            if ((!path[len] || path[len] == '/') && !strmap_add(&self->trusted, path, len))
                return error_set(err, ERR_NOMEM, "cannot open %s", path);
        }
    }
    int rc = connect_once(self, err);
    return rc ? rc : locate_root(self, root->dir, err);
}

static int scan(struct endpoint *endpoint, struct selection *selection,
                const struct listing_digest *known, struct listing *out, struct error *err)
{
    (void)known;
    struct sftp_endpoint *self = (struct sftp_endpoint *)endpoint;
    return endpoint->root_exists ? sftp_scan(self, "", selection, true, out, err) : 0;
}

/* ---- Batches ---- */

static void ask_removal(const struct sftp_endpoint *self, struct sftp_round *round,
                        const char *path, const struct path_state *state)
{
    sftp_ask_path(round, state->type == ENTRY_DIR ? SFTP_RMDIR : SFTP_REMOVE, self->base.root,
                  path);
}

/* Backwards, so that contents go before their folder. What stays makes the last removal fail. */
static int empty_folder(struct sftp_endpoint *self, const char *path, struct sftp_round *round,
                        struct error *err)
{
    struct listing below = {0};
    int rc = sftp_scan(self, path, NULL, false, &below, err);
    for (size_t left = below.count; !rc && left;) {
        sftp_round_clear(round);
        for (; left && round->count < PURGE_ROUND_ENTRIES; left--)
            ask_removal(self, round, below.entries[left - 1].path, &below.entries[left - 1].state);
        rc = sftp_client_exchange(self->client, round, err);
    }
    listing_free(&below);
    return rc;
}

static int purge(struct sftp_endpoint *self, struct batch *batch, struct op *op,
                 struct sftp_round *round, struct error *err)
{
    sftp_round_clear(round);
    sftp_ask_path(round, SFTP_LSTAT, self->base.root, op->path);
    int rc = sftp_client_exchange(self->client, round, err);
    if (!rc && !round->replies[0].status) {
        struct path_state state = round->replies[0].state;
        rc = state.type == ENTRY_DIR ? empty_folder(self, op->path, round, err) : 0;
        if (rc)
            return rc;
        sftp_round_clear(round);
        ask_removal(self, round, op->path, &state);
        rc = sftp_client_exchange(self->client, round, err);
    }
    struct error why;
    if (!rc && round->replies[0].status && round->replies[0].status != SFTP_MISSING) {
        sftp_failure(&round->replies[0], "remove", op->path, &why);
        op_fail(batch, op, &why);
    }
    return rc;
}

/* The server applies its umask to what it makes but not to a change of mode, so we find out what it
 * is from an empty file beside `path`. The requests that remove that go into `later`. */
static int learn_umask(struct sftp_endpoint *self, struct batch *batch, const char *path,
                       struct sftp_round *round, struct sftp_round *later, struct error *err)
{
    const char *probe = sftp_hidden_path(self, &batch->memory, path, false);
    if (!probe)
        return error_set(err, ERR_NOMEM, "cannot write %s", path);
    sftp_round_clear(round);
    sftp_ask_open(round, self->base.root, probe, SFTP_FOR_CREATING, 0777);
    sftp_ask_path(round, SFTP_LSTAT, self->base.root, probe);
    int rc = sftp_client_exchange(self->client, round, err);
    if (rc || round->replies[0].status)
        return rc;
    if (!round->replies[1].status)
        self->umask = ~round->replies[1].state.mode & 0777;
    sftp_ask_handle(later, SFTP_CLOSE, round->replies[0].body);
    sftp_ask_path(later, SFTP_REMOVE, self->base.root, probe);
    return 0;
}

static struct space_left read_space(struct cursor in)
{
    enum {
        BLOCK_BYTES = 1,
        BLOCKS,
        FREE_BLOCKS = 4,
        INODES,
        FREE_INODES = 7,
        FIELDS
    };
    uint64_t fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = packet_u64(&in);
    return (struct space_left){
        fields[BLOCKS] ? fields[FREE_BLOCKS] * fields[BLOCK_BYTES] : UINT64_MAX,
        fields[INODES] ? fields[FREE_INODES] : UINT64_MAX, fields[BLOCK_BYTES]};
}

/* Asks about the path and all the folders above it, and takes the lowest that exists. */
static int measure(struct endpoint *endpoint, const char *path, struct space_left *out,
                   struct error *err)
{
    struct sftp_round round = {0};
    char *full = path_join(endpoint->root, path);
    round.requests.failed = !full;
    for (size_t len = full ? strlen(full) : 0; len; len = len > 1 ? step_up(full, len) : 0)
        sftp_ask_space(&round, full, len);
    int rc = sftp_client_exchange(((struct sftp_endpoint *)endpoint)->client, &round, err);
    size_t at = 0;
    while (!rc && at < round.count && round.replies[at].status == SFTP_MISSING)
        at++;
    bool told = !rc && at < round.count && !round.replies[at].status;
    *out = told ? read_space(round.replies[at].body) : SPACE_UNKNOWN;
    sftp_round_free(&round);
    free(full);
    return rc;
}

static int execute(struct endpoint *endpoint, struct batch *batch, struct error *err)
{
    struct sftp_endpoint *self = (struct sftp_endpoint *)endpoint;
    bool *settled = calloc(batch->count + 1, sizeof *settled);
    if (!settled)
        return error_set(err, ERR_NOMEM, "cannot ask the SFTP server");
    struct sftp_round round = {0}, later = {0};
    bool probed = false;
    int rc = sftp_prepare_folders(self, batch, settled, err);
    for (size_t i = 0; !rc && i < batch->count; i++) {
        struct op *op = &batch->ops[i];
        if (settled[i])
            continue;
        if (op->kind == OP_PURGE) {
            rc = purge(self, batch, op, &round, err);
            settled[i] = true;
        } else if ((op->kind == OP_COMMIT || op->kind == OP_RESTAMP) && self->umask < 0 &&
                   !probed) {
            rc = learn_umask(self, batch, op->path, &round, &later, err);
            probed = true;
        }
    }
    if (!rc)
        rc = sftp_run_ops(self, batch, settled, &later, err);
    sftp_round_free(&round);
    sftp_round_free(&later);
    free(settled);
    return rc;
}

static void release(struct endpoint *endpoint)
{
    struct sftp_endpoint *self = (struct sftp_endpoint *)endpoint;
    sftp_client_close(self->client);
    forget_root(self);
    free(self->home);
    free(self);
}

int sftp_endpoint_new(struct transport *transport, struct meter *meter, struct endpoint **out,
                      struct error *err)
{
    static const struct endpoint_methods methods = {open_root, scan,    execute,
                                                    NULL,      release, measure};
    struct sftp_endpoint *self = malloc(sizeof *self);
    if (!self)
        return error_set(err, ERR_NOMEM, "cannot start SFTP");
    *self = (struct sftp_endpoint){
        .base = {&methods, .parallel = PARALLEL_BATCHES, .remote = true},
        .transport = transport,
        .meter = meter,
        .umask = -1,
    };
    *out = &self->base;
    return 0;
}
