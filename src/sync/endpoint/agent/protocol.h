/* The messages between hpcsync and its agent, which protocol.c outlines.
 * What a decoder yields points into its input. */
#pragma once

#include "sync/endpoint/endpoint.h"

#define AGENT_MAX_CPUS 4

#define REQUEST_MAX_BYTES ((size_t)256 << 20)
#define LISTING_MAX_BYTES ((size_t)1 << 30)
#define SHORT_REPLY_MAX_BYTES ((size_t)64 << 10)

struct open_request {
    struct endpoint_root root;
    unsigned most_threads;
};

void protocol_put_open(struct buf *out, const struct open_request *request);
int protocol_get_open(struct cursor *in, struct arena *memory, struct open_request *request,
                      struct error *err);
void protocol_put_facts(struct buf *out, const struct endpoint *endpoint);
int protocol_get_facts(struct cursor *in, struct endpoint *endpoint, struct error *err);

int protocol_put_scan(struct buf *out, struct selection *selection,
                      const struct listing_digest *known, struct error *err);
int protocol_get_scan(struct cursor *in, struct selection **selection, struct listing_digest *known,
                      struct error *err);

void protocol_put_ops(struct buf *out, const struct batch *batch);
int protocol_get_ops(struct cursor *in, struct batch *batch, struct error *err);

void protocol_put_outcomes(struct buf *out, const struct batch *batch);
/* The longest honest reply to the batch. */
size_t protocol_outcomes_limit(const struct batch *batch);
int protocol_get_outcomes(struct cursor *in, struct batch *batch, struct error *err);

void protocol_put_space(struct buf *out, const struct space_left *left);
int protocol_get_space(struct cursor *in, struct space_left *left, struct error *err);

void protocol_put_error(struct buf *out, const struct error *error);
void protocol_get_error(struct cursor *in, struct error *error);
