#include "sync/endpoint/slurm/job_endpoint.h"

#include "sync/endpoint/slurm/job_service.h"
#include "sync/endpoint/slurm/job_store.h"

#include <stdlib.h>

struct job_endpoint {
    struct endpoint base; /* a copy of the other's facts */
    struct endpoint *local;
    struct job_service *service;
};

static struct endpoint *local_of(struct endpoint *endpoint)
{
    return ((struct job_endpoint *)endpoint)->local;
}

static int open_with_jobs(struct endpoint *endpoint, const struct endpoint_root *root,
                          struct error *err)
{
    struct endpoint *local = local_of(endpoint);
    const struct endpoint_methods *methods = endpoint->methods;
    int rc = local->methods->open(local, root, err);
    *endpoint = *local;
    endpoint->methods = methods;
    endpoint->has_live_jobs = !rc && job_store_live_mark(local->root);
    return rc;
}

static int pass_scan(struct endpoint *endpoint, struct selection *selection,
                     const struct listing_digest *known, struct listing *out, struct error *err)
{
    return local_of(endpoint)->methods->scan(local_of(endpoint), selection, known, out, err);
}

static int pass_batch(struct endpoint *endpoint, struct batch *batch, struct error *err)
{
    return local_of(endpoint)->methods->execute(local_of(endpoint), batch, err);
}

static int pass_measure(struct endpoint *endpoint, const char *path, struct space_left *out,
                        struct error *err)
{
    return local_of(endpoint)->methods->measure(local_of(endpoint), path, out, err);
}

static int answer_on_jobs(struct endpoint *endpoint, const struct buf *request, struct buf *reply,
                          struct error *err)
{
    struct cursor in = cursor_over(request->data, request->len);
    return job_service_answer(&((struct job_endpoint *)endpoint)->service, endpoint, &in, reply,
                              err);
}

static void free_with_jobs(struct endpoint *endpoint)
{
    job_service_free(((struct job_endpoint *)endpoint)->service);
    local_of(endpoint)->methods->free(local_of(endpoint));
    free(endpoint);
}

int job_endpoint_new(int threads, struct meter *meter, struct endpoint **out, struct error *err)
{
    static const struct endpoint_methods methods = {open_with_jobs,
                                                    pass_scan,
                                                    pass_batch,
                                                    .free = free_with_jobs,
                                                    .measure = pass_measure,
                                                    .ask_jobs = answer_on_jobs};
    struct job_endpoint *self = calloc(1, sizeof *self);
    if (!self)
        return error_set(err, ERR_NOMEM, "cannot start the sync");
    if (local_endpoint_new(threads, meter, &self->local, err)) {
        free(self);
        return err->code;
    }
    self->base = *self->local;
    self->base.methods = &methods;
    *out = &self->base;
    return 0;
}
