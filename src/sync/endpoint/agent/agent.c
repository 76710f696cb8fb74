/* hpcsync-agent: serves a local endpoint on stdin and stdout, until its input ends. */
#include "os/cpu.h"
#include "os/platform.h"
#include "os/thread.h"
#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"
#include "sync/endpoint/slurm/job_endpoint.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct agent {
    struct wire wire;
    struct endpoint *endpoint;
    unsigned most_threads;
    pthread_mutex_t read_lock; /* guards reading the wire, and `ended` */
    bool ended;
    pthread_rwlock_t root_lock; /* requests share it, and one that opens a folder has it alone */
    struct error_latch failure;
};

static int answer_open(struct agent *agent, struct cursor *in, struct buf *reply, struct error *err)
{
    struct arena memory = {0};
    struct open_request request;
    int rc = protocol_get_open(in, &memory, &request, err);
    if (!rc) {
        agent->most_threads = request.most_threads;
        rc = agent->endpoint->methods->open(agent->endpoint, &request.root, err);
    }
    if (!rc)
        protocol_put_facts(reply, agent->endpoint);
    arena_free(&memory);
    return rc;
}

static int answer_scan(struct agent *agent, struct cursor *in, struct buf *reply, struct error *err)
{
    struct selection *selection = NULL;
    struct listing_digest known;
    struct listing listing = {0};
    int rc = protocol_get_scan(in, &selection, &known, err);
    if (!rc)
        rc = agent->endpoint->methods->scan(agent->endpoint, selection, NULL, &listing, err);
    if (!rc) {
        listing_omit_known(&listing, &known);
        listing_encode(&listing, reply);
    }
    listing_free(&listing);
    selection_free(selection);
    return rc;
}

static int answer_batch(struct agent *agent, struct cursor *in, struct buf *reply,
                        struct error *err)
{
    struct batch batch = {0};
    int rc = protocol_get_ops(in, &batch, err);
    if (!rc)
        rc = agent->endpoint->methods->execute(agent->endpoint, &batch, err);
    if (!rc)
        protocol_put_outcomes(reply, &batch);
    batch_free(&batch);
    return rc;
}

static int answer_measure(struct agent *agent, struct cursor *in, struct buf *reply,
                          struct error *err)
{
    struct space_left left;
    if (agent->endpoint->methods->measure(agent->endpoint, cursor_string(in), &left, err))
        return err->code;
    protocol_put_space(reply, &left);
    return 0;
}

static int answer(struct agent *agent, struct frame *request, struct buf *reply, struct error *err)
{
    if (wire_unpack_frame(request, err))
        return err->code;
    struct cursor in = cursor_over(request->body.data, request->body.len);
    if (request->type == FRAME_OPEN)
        return answer_open(agent, &in, reply, err);
    if (!agent->endpoint->root)
        return error_set(err, ERR_DAMAGED, "a request came before any folder was opened");
    if (request->type == FRAME_SCAN)
        return answer_scan(agent, &in, reply, err);
    if (request->type == FRAME_BATCH)
        return answer_batch(agent, &in, reply, err);
    if (request->type == FRAME_JOBS)
        return agent->endpoint->methods->ask_jobs(agent->endpoint, &request->body, reply, err);
    if (request->type == FRAME_MEASURE)
        return answer_measure(agent, &in, reply, err);
    return error_set(err, ERR_DAMAGED, "a reply came in place of a request");
}

static bool receive(struct agent *agent, struct frame *request)
{
    struct error err;
    if (!agent->ended && (wire_read_header(&agent->wire, request, &err) ||
                          wire_read_body(&agent->wire, request, REQUEST_MAX_BYTES, &err))) {
        agent->ended = true;
        if (err.code != ERR_REMOTE)
            error_latch_trip(&agent->failure, &err);
    }
    return !agent->ended;
}

static bool serve_one(struct agent *agent)
{
    struct frame request = {0};
    struct buf reply = {0};
    struct error err;
    pthread_mutex_lock(&agent->read_lock);
    bool received = receive(agent, &request);
    /* What is sent right behind a request to open a folder is meant for that folder. */
    bool holds_back = received && request.type == FRAME_OPEN;
    if (received)
        (holds_back ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&agent->root_lock);
    pthread_mutex_unlock(&agent->read_lock);
    if (received) {
        enum frame_type type = FRAME_REPLY;
        if (answer(agent, &request, &reply, &err)) {
            type = FRAME_ERROR;
            buf_clear(&reply);
            protocol_put_error(&reply, &err);
        }
        pthread_rwlock_unlock(&agent->root_lock);
        buf_free(&request.body);
        if (wire_send(&agent->wire, type, request.id, &reply, &err)) {
            /* The other threads wait for input, and the laptop would wait for this reply. */
            fprintf(stderr, "hpcsync-agent: %s\n", err.message);
            _exit(EXIT_FAILURE);
        }
    }
    buf_free(&request.body);
    buf_free(&reply);
    return received;
}

static void serve(void *agent)
{
    while (serve_one(agent))
        ;
}

static int run_agent(struct error *err)
{
    int cpus = MIN_OF(cpu_count(), AGENT_MAX_CPUS);
    struct agent agent = {
        .wire = {STDIN_FILENO, STDOUT_FILENO, .write_lock = PTHREAD_MUTEX_INITIALIZER},
        .read_lock = PTHREAD_MUTEX_INITIALIZER,
        .root_lock = PTHREAD_RWLOCK_INITIALIZER,
    };
    int rc = compressors_new(cpus, true, &agent.wire.compressors, err);
    if (!rc)
        rc = job_endpoint_new(cpus, NULL, &agent.endpoint, err);
    /* The first request opens the folder, whose file system decides the number of threads. */
    if (!rc && serve_one(&agent)) {
        int threads = MAX_OF(agent.endpoint->parallel, AGENT_MAX_CPUS);
        thread_team_run(MAX_OF(MIN_OF(threads, (int)agent.most_threads), 1), serve, &agent);
    }
    if (agent.endpoint)
        agent.endpoint->methods->free(agent.endpoint);
    compressors_free(agent.wire.compressors);
    return rc ? rc : error_latch_take(&agent.failure, err);
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "--version"))
        return puts("hpcsync-agent " PACKAGE_VERSION) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    if (argc > 1 || isatty(STDIN_FILENO)) {
        fputs("hpcsync-agent is the far end of hpcsync, which starts it by itself.\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);          /* a file over `ulimit -f` is one file's error */
    platform_widen_pipe(STDIN_FILENO); /* or sshd and we would wake each other for every 64 kB */
    platform_widen_pipe(STDOUT_FILENO);
    struct error err;
    if (!run_agent(&err))
        return EXIT_SUCCESS;
    fprintf(stderr, "hpcsync-agent: %s\n", err.message);
    return EXIT_FAILURE;
}
