/* The laptop's side of the agent: calls from many threads, spread over one or more streams. */
#include "os/platform.h"
#include "os/thread.h"
#include "ssh/transport.h"
#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"

#include <stdlib.h>
#include <string.h>

#define MAX_LANES 16
/* Each call carries about a megabyte, so this fills 1 Gbit/s up to a round trip of 150 ms. */
#define CALLS_IN_FLIGHT 24
#define MAX_COMPRESSORS 8
#define EXTRA_AGENT_THREADS 2
/* Work that ends sooner would only have to wait for the new logins to finish. */
#define WIDEN_AFTER_MS 150
/* On a link that one stream fills, more only cost logins and lost packets. So a short transfer
 * does without, until it turns out to be long after all. */
#define SHORT_TRANSFER_BYTES (128 * CHUNK_BYTES)
#define SHORT_TRANSFER_MS 10000
#define FIRST_ANSWER_MS 500 /* a later one may mean a long round trip */
#define LOOK_EVERY_MS 20

struct call {
    uint32_t id;
    size_t limit_bytes; /* of the reply */
    size_t load_bytes;
    bool answered;
    struct frame reply;
    struct call *next;
};

/* One stream to one agent. It has no thread: whichever caller finds nobody reading reads a frame,
 * and hands it to the caller that it is for. */
struct lane {
    struct agent_endpoint *owner;
    struct stream stream;
    struct wire wire;
    pthread_t opener;
    bool has_opener, connected;
    bool for_short_transfer;

    bool ready, reading;
    size_t load_bytes;
    struct call *calls;
};

struct agent_endpoint {
    struct endpoint base;
    struct transport *transport;
    struct meter *meter;
    struct compressors *compressors;
    struct buf extra_greeting;
    struct error_latch failure;
    struct call opening;
    bool is_opening; /* the reply to that call has yet to be taken */

    pthread_mutex_t lock; /* guards all below, and each lane's fields from `ready` on */
    pthread_cond_t changed;
    bool narrowing;
    uint32_t last_id;
    struct lane lanes[MAX_LANES];
};

static void enlist(struct lane *lane, struct call *call)
{
    call->next = lane->calls;
    lane->calls = call;
    lane->load_bytes += call->load_bytes;
}

static void delist(struct lane *lane, struct call *call)
{
    struct call **link = &lane->calls;
    while (*link && *link != call)
        link = &(*link)->next;
    *link = call->next;
    lane->load_bytes -= call->load_bytes;
}

static struct call *find_call(struct lane *lane, uint32_t id)
{
    struct call *call = lane->calls;
    while (call && (call->id != id || call->answered))
        call = call->next;
    return call;
}

/* Ends every call on every lane. Call it with the lock held. */
static void fail(struct lane *lane, struct error *err)
{
    struct agent_endpoint *self = lane->owner;
    if (error_latch_tripped(&self->failure))
        return;
    if (err->code == ERR_REMOTE)
        stream_failure(&lane->stream, err);
    error_latch_trip(&self->failure, err);
    for (size_t i = 0; i < MAX_LANES; i++)
        if (self->lanes[i].ready || &self->lanes[i] == lane)
            stream_abort(&self->lanes[i].stream);
    pthread_cond_broadcast(&self->changed);
}

/* Call it with the lock held, which it gives up while it reads. */
static int read_one_reply(struct lane *lane, struct error *err)
{
    pthread_mutex_t *lock = &lane->owner->lock;
    struct frame frame;
    pthread_mutex_unlock(lock);
    int rc = wire_read_header(&lane->wire, &frame, err);
    pthread_mutex_lock(lock);
    if (rc)
        return rc;
    struct call *call = find_call(lane, frame.id);
    if (!call || (frame.type != FRAME_REPLY && frame.type != FRAME_ERROR))
        return error_set(err, ERR_DAMAGED, "the agent sent a message that nobody asked for");

    size_t limit_bytes = call->limit_bytes;
    pthread_mutex_unlock(lock);
    rc = wire_read_body(&lane->wire, &frame, limit_bytes, err);
    pthread_mutex_lock(lock);
    call = rc ? NULL : find_call(lane, frame.id); /* its caller may have given up meanwhile */
    if (call) {
        call->reply = frame;
        call->answered = true;
    } else {
        buf_free(&frame.body);
    }
    return rc;
}

/* Fails with the agent's own error, if that is what it sent. */
static int unwrap_reply(struct frame *reply, struct error *err)
{
    if (wire_unpack_frame(reply, err))
        return err->code;
    if (reply->type == FRAME_REPLY)
        return 0;
    struct cursor in = cursor_over(reply->body.data, reply->body.len);
    protocol_get_error(&in, err);
    return err->code;
}

/* Waits for the reply to an enlisted call, and leaves its message in call->reply.body. */
static int await_reply(struct lane *lane, struct call *call, struct error *err)
{
    struct agent_endpoint *self = lane->owner;
    pthread_mutex_lock(&self->lock);
    while (!call->answered && !error_latch_tripped(&self->failure)) {
        if (lane->reading) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        lane->reading = true;
        if (read_one_reply(lane, err))
            fail(lane, err);
        lane->reading = false;
        pthread_cond_broadcast(&self->changed);
    }
    delist(lane, call);
    pthread_mutex_unlock(&self->lock);

    if (!call->answered)
        return error_latch_take(&self->failure, err);
    return unwrap_reply(&call->reply, err);
}

static struct lane *least_loaded(struct agent_endpoint *self)
{
    struct lane *best = &self->lanes[0];
    for (size_t i = 1; i < MAX_LANES; i++)
        if (self->lanes[i].ready && self->lanes[i].load_bytes < best->load_bytes)
            best = &self->lanes[i];
    return best;
}

/* Sends `message`, which it frees. A failure shows when the reply is awaited. */
static struct lane *start_call(struct agent_endpoint *self, struct call *call, enum frame_type type,
                               struct buf *message)
{
    struct error err;
    call->load_bytes = message->len + call->limit_bytes;
    pthread_mutex_lock(&self->lock);
    struct lane *lane = least_loaded(self);
    call->id = ++self->last_id;
    enlist(lane, call);
    pthread_mutex_unlock(&self->lock);

    if (wire_send(&lane->wire, type, call->id, message, &err)) {
        pthread_mutex_lock(&self->lock);
        fail(lane, &err);
        pthread_mutex_unlock(&self->lock);
    }
    buf_free(message);
    return lane;
}

/* Takes the reply to the last request to open, if that is still due. */
static int finish_opening(struct agent_endpoint *self, struct error *err)
{
    if (!self->is_opening)
        return 0;
    self->is_opening = false;
    struct endpoint *facts = &self->base;
    char *assumed = facts->root;
    facts->root = NULL;
    int rc = await_reply(&self->lanes[0], &self->opening, err);
    struct cursor in = cursor_over(self->opening.reply.body.data, self->opening.reply.body.len);
    if (!rc)
        rc = protocol_get_facts(&in, facts, err);
    if (!rc && assumed &&
        (strcmp(assumed, facts->root) || !facts->root_exists || facts->root_is_home))
        rc = error_set(err, ERR_CANCELLED, "%s has moved", assumed);
    buf_free(&self->opening.reply.body);
    free(assumed);
    return rc;
}

/* The first call after `open` is alone, and only reads: so it can go out behind that request. */
static int call_agent(struct agent_endpoint *self, enum frame_type type, struct buf *message,
                      size_t limit_bytes, struct buf *reply, struct error *err)
{
    struct call call = {.limit_bytes = limit_bytes};
    struct lane *lane = start_call(self, &call, type, message);
    struct error later;
    int open_rc = finish_opening(self, err);
    int rc = await_reply(lane, &call, open_rc ? &later : err);
    buf_free(reply);
    *reply = call.reply.body;
    return open_rc ? open_rc : rc;
}

/* Starts an agent whose first input is `greeting`. */
static int connect_lane(struct lane *lane, const struct buf *greeting, struct error *err)
{
    struct agent_endpoint *self = lane->owner;
    if (greeting->failed)
        return error_set(err, ERR_NOMEM, "cannot start the agent");
    if (transport_open_agent(self->transport, greeting->data, greeting->len, &lane->stream, err))
        return err->code;
    meter_sent(self->meter, greeting->len);
    lane->connected = true;
    lane->wire.read_fd = lane->stream.read_fd;
    lane->wire.write_fd = lane->stream.write_fd;
    return 0;
}

/* One host name may lead to several login nodes, each with a /tmp of its own. */
static bool sees_same_files(const struct endpoint *first, const struct buf *reply)
{
    struct endpoint other = {0};
    struct cursor in = cursor_over(reply->data, reply->len);
    struct error ignored;
    bool same = !protocol_get_facts(&in, &other, &ignored) && other.machine == first->machine &&
                !strcmp(other.root, first->root);
    free(other.root);
    return same;
}

/* Returns once the lane is worth its login, or is no longer wanted. Call it with the lock held. */
static void await_need(const struct lane *lane)
{
    struct agent_endpoint *self = lane->owner;
    uint64_t start_ms = platform_now_ms();
    for (bool first = true; !self->narrowing;) {
        thread_wait_ms(&self->changed, &self->lock, LOOK_EVERY_MS);
        uint64_t waited_ms = platform_now_ms() - start_ms;
        struct link_gauge gauge = compressors_gauge(self->compressors);
        /* Later on, a small backlog means that the end is near, which a login would hold up. */
        if (waited_ms < WIDEN_AFTER_MS || (!first && gauge.backlog_bytes < CHUNK_BYTES))
            continue;
        if (!lane->for_short_transfer || !link_gauge_one_stream_will_do(&gauge) ||
            waited_ms >= (gauge.times_round_trip ? FIRST_ANSWER_MS : SHORT_TRANSFER_MS))
            return;
        first = false;
    }
}

/* A lane that cannot be had is done without. */
static void *open_extra_lane(void *context)
{
    struct lane *lane = context;
    struct agent_endpoint *self = lane->owner;
    pthread_mutex_lock(&self->lock);
    await_need(lane);
    bool wanted = !self->narrowing;
    pthread_mutex_unlock(&self->lock);

    struct error err;
    struct frame reply = {0};
    bool ready = wanted && !error_latch_tripped(&self->failure) &&
                 !connect_lane(lane, &self->extra_greeting, &err) &&
                 !wire_read_header(&lane->wire, &reply, &err) &&
                 !wire_read_body(&lane->wire, &reply, SHORT_REPLY_MAX_BYTES, &err) &&
                 !unwrap_reply(&reply, &err) && sees_same_files(&self->base, &reply.body);
    buf_free(&reply.body);
    pthread_mutex_lock(&self->lock);
    lane->ready = ready;
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void agent_widen(struct endpoint *endpoint, int streams, uint64_t bytes)
{
    struct agent_endpoint *self = (struct agent_endpoint *)endpoint;
    struct error ignored;
    for (int i = 1; i < MIN_OF(streams, MAX_LANES); i++) {
        struct lane *lane = &self->lanes[i];
        if (lane->has_opener)
            continue;
        lane->for_short_transfer = bytes < SHORT_TRANSFER_BYTES;
        lane->has_opener = !thread_start(&lane->opener, open_extra_lane, lane, &ignored);
    }
}

static void close_lane(struct lane *lane)
{
    if (lane->connected)
        stream_close(&lane->stream);
    lane->connected = lane->ready = false;
}

static void close_extra_lanes(struct agent_endpoint *self)
{
    pthread_mutex_lock(&self->lock);
    self->narrowing = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 1; i < MAX_LANES; i++) {
        struct lane *lane = &self->lanes[i];
        if (lane->has_opener)
            pthread_join(lane->opener, NULL);
        lane->has_opener = false;
        close_lane(lane);
    }
    self->narrowing = false;
}

static void put_greeting(struct buf *out, const struct endpoint_root *root, unsigned most_threads)
{
    struct buf message = {0};
    protocol_put_open(&message, &(struct open_request){*root, most_threads});
    buf_clear(out);
    wire_put_frame(out, FRAME_OPEN, 0, &message);
    buf_free(&message);
}

static int request_opening(struct agent_endpoint *self, const struct endpoint_root *root,
                           struct error *err)
{
    struct lane *lane = &self->lanes[0];
    struct buf message = {0};
    self->opening = (struct call){.limit_bytes = SHORT_REPLY_MAX_BYTES};
    if (lane->connected) {
        protocol_put_open(&message, &(struct open_request){*root, ENDPOINT_MAX_THREADS});
        start_call(self, &self->opening, FRAME_OPEN, &message);
        return 0;
    }
    put_greeting(&message, root, ENDPOINT_MAX_THREADS);
    int rc = connect_lane(lane, &message, err);
    buf_free(&message);
    lane->ready = !rc;
    if (!rc)
        enlist(lane, &self->opening);
    return rc;
}

static int agent_open(struct endpoint *endpoint, const struct endpoint_root *root,
                      struct error *err)
{
    struct agent_endpoint *self = (struct agent_endpoint *)endpoint;
    close_extra_lanes(self);
    (void)finish_opening(self, err); /* of a sync that had nothing to ask */
    put_greeting(&self->extra_greeting, root, EXTRA_AGENT_THREADS);
    if (request_opening(self, root, err))
        return err->code;
    self->is_opening = true;
    free(endpoint->root);
    endpoint->root = root->assumed ? strdup(root->assumed) : NULL;
    endpoint->root_exists = true;
    endpoint->root_is_home = false;
    return endpoint->root ? 0 : finish_opening(self, err);
}

static int agent_scan(struct endpoint *endpoint, struct selection *selection,
                      const struct listing_digest *known, struct listing *out, struct error *err)
{
    struct agent_endpoint *self = (struct agent_endpoint *)endpoint;
    struct buf message = {0}, reply = {0};
    int rc = protocol_put_scan(&message, selection, known, err);
    if (!rc)
        rc = call_agent(self, FRAME_SCAN, &message, LISTING_MAX_BYTES, &reply, err);
    struct cursor in = cursor_over(reply.data, reply.len);
    if (!rc)
        rc = listing_decode(&in, out, err);
    buf_free(&message);
    buf_free(&reply);
    return rc;
}

static int agent_execute(struct endpoint *endpoint, struct batch *batch, struct error *err)
{
    struct agent_endpoint *self = (struct agent_endpoint *)endpoint;
    struct buf message = {0};
    protocol_put_ops(&message, batch);
    if (call_agent(self, FRAME_BATCH, &message, protocol_outcomes_limit(batch), &batch->reply, err))
        return err->code;
    struct cursor in = cursor_over(batch->reply.data, batch->reply.len);
    return protocol_get_outcomes(&in, batch, err);
}

static int agent_measure(struct endpoint *endpoint, const char *path, struct space_left *out,
                         struct error *err)
{
    struct buf message = {0}, reply = {0};
    buf_put_string(&message, path);
    int rc = call_agent((struct agent_endpoint *)endpoint, FRAME_MEASURE, &message,
                        SHORT_REPLY_MAX_BYTES, &reply, err);
    struct cursor in = cursor_over(reply.data, reply.len);
    if (!rc)
        rc = protocol_get_space(&in, out, err);
    buf_free(&reply);
    return rc;
}

/* The first agent alone has the login shell, and the folder that is yet to be submitted. */
static int agent_ask_jobs(struct endpoint *endpoint, const struct buf *request, struct buf *reply,
                          struct error *err)
{
    struct agent_endpoint *self = (struct agent_endpoint *)endpoint;
    struct buf message = {0};
    close_extra_lanes(self);
    buf_put(&message, request->data, request->len);
    return call_agent(self, FRAME_JOBS, &message, LISTING_MAX_BYTES, reply, err);
}

static void agent_free(struct endpoint *endpoint)
{
    struct agent_endpoint *self = (struct agent_endpoint *)endpoint;
    close_extra_lanes(self);
    close_lane(&self->lanes[0]);
    for (size_t i = 0; i < MAX_LANES; i++)
        pthread_mutex_destroy(&self->lanes[i].wire.write_lock);
    pthread_mutex_destroy(&self->lock);
    pthread_cond_destroy(&self->changed);
    compressors_free(self->compressors);
    buf_free(&self->extra_greeting);
    buf_free(&self->opening.reply.body);
    free(endpoint->root);
    free(self);
}

int agent_endpoint_new(struct transport *transport, int threads, struct meter *meter,
                       struct endpoint **out, struct error *err)
{
    static const struct endpoint_methods methods = {agent_open,    agent_scan, agent_execute,
                                                    agent_widen,   agent_free, agent_measure,
                                                    agent_ask_jobs};
    struct compressors *compressors;
    if (compressors_new(MIN_OF(threads, MAX_COMPRESSORS), false, &compressors, err))
        return err->code;
    struct agent_endpoint *self = malloc(sizeof *self);
    if (!self) {
        compressors_free(compressors);
        return error_set(err, ERR_NOMEM, "cannot start the agent");
    }
    *self = (struct agent_endpoint){
        .base = {&methods, .parallel = CALLS_IN_FLIGHT, .remote = true, .computes = true},
        .transport = transport,
        .meter = meter,
        .compressors = compressors,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    for (size_t i = 0; i < MAX_LANES; i++)
        self->lanes[i] = (struct lane){
            .owner = self,
            .wire = {.compressors = compressors,
                     .meter = meter,
                     .write_lock = PTHREAD_MUTEX_INITIALIZER},
        };
    *out = &self->base;
    return 0;
}
