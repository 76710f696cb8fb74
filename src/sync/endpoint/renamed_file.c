#include "sync/endpoint/renamed_file.h"

#include "base/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int open_renamed(struct endpoint *endpoint, const struct endpoint_root *root,
                        struct error *err)
{
    struct renamed_file *self = (struct renamed_file *)endpoint;
    struct endpoint_root real = *root;
    real.named = &self->real;
    real.named_count = 1;
    if (self->connect(self->context, &real, &self->inner, err))
        return err->code;
    const struct endpoint_methods *methods = endpoint->methods;
    free(endpoint->root);
    *endpoint = *self->inner;
    endpoint->methods = methods;
    endpoint->root = path_join(self->inner->root, self->real);
    return endpoint->root ? 0 : error_set(err, ERR_NOMEM, "cannot open %s", self->real);
}

/* A name may go on after the file's own, as that of a database's journal does. */
static int execute_renamed(struct endpoint *endpoint, struct batch *batch, struct error *err)
{
    struct renamed_file *self = (struct renamed_file *)endpoint;
    size_t len = strlen(self->shown);
    const char **shown = arena_alloc(&batch->memory, (batch->count + 1) * sizeof *shown);
    for (size_t i = 0; shown && i < batch->count; i++) {
        shown[i] = batch->ops[i].path;
        const char *rest = strncmp(shown[i], self->shown, len) ? "" : shown[i] + len;
        size_t bytes = strlen(self->real) + strlen(rest) + 1;
        char *real = arena_alloc(&batch->memory, bytes);
        if (real)
            snprintf(real, bytes, "%s%s", self->real, rest);
        else
            shown = NULL;
        batch->ops[i].path = real;
    }
    if (!shown)
        return error_set(err, ERR_NOMEM, "cannot read %s", self->real);
    int rc = self->inner->methods->execute(self->inner, batch, err);
    for (size_t i = 0; i < batch->count; i++)
        batch->ops[i].path = shown[i];
    return rc;
}

static int scan_renamed(struct endpoint *endpoint, struct selection *selection,
                        const struct listing_digest *known, struct listing *out, struct error *err)
{
    struct renamed_file *self = (struct renamed_file *)endpoint;
    (void)selection;
    (void)known;
    struct batch batch = {0};
    const struct op *look = batch_add(&batch, OP_STAT, self->shown, 0);
    int rc = batch.failed ? error_set(err, ERR_NOMEM, "cannot look at %s", self->real)
                          : execute_renamed(endpoint, &batch, err);
    endpoint->root_mode = self->inner->root_mode;
    if (!rc && look->error)
        rc = listing_note(out, NOTE_FAULT, self->shown, look->error->message, err);
    else if (!rc && look->seen.type && look->seen.type != ENTRY_DIR)
        rc = listing_add(out, self->shown, &look->seen, err);
    batch_free(&batch);
    return rc;
}

static void widen_renamed(struct endpoint *endpoint, int streams, uint64_t bytes)
{
    struct endpoint *inner = ((struct renamed_file *)endpoint)->inner;
    if (inner->methods->widen)
        inner->methods->widen(inner, streams, bytes);
}

static void free_renamed(struct endpoint *endpoint)
{
    free(endpoint->root);
}

struct renamed_file renamed_file_of(const char *real, const char *shown,
                                    endpoint_connector *connect, void *context)
{
    static const struct endpoint_methods methods = {open_renamed, scan_renamed, execute_renamed,
                                                    widen_renamed, free_renamed};
    return (struct renamed_file){{&methods}, real, shown, connect, context};
}

int renamed_file_connect(void *context, const struct endpoint_root *root, struct endpoint **out,
                         struct error *err)
{
    *out = context;
    return open_renamed(*out, root, err);
}
