#include "source/transfer/transfer.h"

#include "os/thread.h"
#include "source/transfer/batch.h"

#include <stdlib.h>
#include <sys/resource.h>

enum {
    /* A folder and a file at each end, and a large file of its lane. */
    THREAD_DESCRIPTORS = 5,
    SPARE_DESCRIPTORS = 24,
};

static void worker_release(struct batch_worker *worker)
{
    const struct sink_methods *methods = worker->transfer->sink->methods;
    catalog_reader_free(worker->transfer->catalog, worker->reader);
    if (methods->worker_free)
        methods->worker_free(worker->sink_state);
    free(worker->loads);
    free(worker->buffer);
}

/* Each thread empties its own lane, then helps with the others. */
static void work(void *state)
{
    struct transfer *transfer = state;
    size_t number = transfer->workers_started++;
    struct batch_worker worker = {transfer, .buffer = malloc(BUFFER_BYTES)};
    struct error err;
    int rc = worker.buffer ? 0 : batch_out_of_memory(transfer, &err);
    for (size_t emptied = 0;
         !rc && emptied < transfer->lane_count && !error_latch_tripped(&transfer->failure);) {
        rc = batch_take(&worker, &transfer->lanes[(number + emptied) % transfer->lane_count], &err);
        if (!rc && worker.count)
            rc = batch_deliver(&worker, &err);
        else
            emptied++;
    }
    if (rc) {
        error_latch_trip(&transfer->failure, &err);
        if (transfer->sink->methods->abort)
            transfer->sink->methods->abort(transfer->sink);
    }
    worker_release(&worker);
}

/* Tells the progress display what is coming, and returns its cost. */
static uint64_t announce_work(const struct transfer *transfer, struct member_row **rows,
                              size_t count)
{
    uint64_t files = 0, bytes = 0;
    for (size_t i = 0; i < count; i++) {
        files += rows[i]->member.type == MEMBER_FILE;
        bytes += rows[i]->member.type == MEMBER_FILE ? rows[i]->member.size : 0;
    }
    progress_expect(transfer->settings->progress, files, bytes);
    return count * FILE_COST_BYTES + bytes;
}

static size_t team_size(const struct transfer *transfer, uint64_t cost)
{
    int source_threads =
        transfer->catalog ? transfer->catalog->threads : transfer->settings->options->jobs;
    uint64_t threads =
        transfer->sink->one_thread ? 1 : MAX_OF(source_threads, transfer->sink->threads);
    if (!transfer->stream)
        threads = MIN_OF(threads, cost / BATCH_BYTES + 1);
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur != RLIM_INFINITY)
        threads = MIN_OF(threads, (MAX_OF(limit.rlim_cur, SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS) /
                                      THREAD_DESCRIPTORS);
    return MAX_OF(threads, 1);
}

/* Gives the lanes about the same work each. */
static void divide(struct transfer *transfer, struct member_row **rows, size_t count, uint64_t cost)
{
    size_t at = 0;
    uint64_t given = 0;
    for (size_t i = 0; i < transfer->lane_count; i++) {
        struct batch_lane *lane = &transfer->lanes[i];
        *lane = (struct batch_lane){PTHREAD_MUTEX_INITIALIZER, .next = rows + at};
        if (i + 1 == transfer->lane_count)
            at = count;
        while (at < count && given < cost / transfer->lane_count * (i + 1))
            given += FILE_COST_BYTES + rows[at++]->member.size;
        lane->end = rows + at;
    }
}

struct transfer_team {
    struct transfer *transfer;
    int threads;
};

#ifdef __SANITIZE_THREAD__
static void *lead_team(void *context)
{
    const struct transfer_team *team = context;
    thread_team_run(team->threads, work, team->transfer);
    return NULL;
}

/* ThreadSanitizer cannot see libgomp's barriers. It also holds a signal back from a thread that
 * waits for a mutex, so the caller, which is the one that gets signals, takes no part. */
static void run_team(struct transfer_team *team)
{
    pthread_t leader;
    if (thread_start(&leader, lead_team, team, &(struct error){0}))
        lead_team(team);
    else
        pthread_join(leader, NULL);
}
#else
static void run_team(struct transfer_team *team)
{
#pragma omp parallel num_threads(thread_probe(team->threads))
    work(team->transfer);
}
#endif

static int run(struct transfer *transfer, struct member_row **rows, size_t count, struct error *err)
{
    uint64_t cost = announce_work(transfer, rows, count);
    size_t threads = team_size(transfer, cost);
    transfer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    transfer->idle = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    transfer->hashing =
        transfer->sink->tar_layout || (transfer->catalog && transfer->catalog->methods->hashed);
    bool in_order = transfer->stream || (transfer->catalog && transfer->catalog->one_reader);
    transfer->lane_count = in_order || transfer->sink->tar_layout ? 1 : threads;
    if (!(transfer->lanes = malloc(transfer->lane_count * sizeof *transfer->lanes)))
        return batch_out_of_memory(transfer, err);
    divide(transfer, rows, count, cost);

    run_team(&(struct transfer_team){transfer, (int)threads});

    struct batch_worker sweeper = {transfer};
    int rc = 0;
    for (struct large_member *large = transfer->large_files, *next; large; large = next) {
        next = large->next;
        rc |= batch_end_large(&sweeper, large, false, err);
    }
    worker_release(&sweeper);
    for (size_t i = 0; i < transfer->lane_count; i++)
        catalog_reader_free(transfer->catalog, transfer->lanes[i].reader);
    free(transfer->lanes);
    return error_latch_take(&transfer->failure, err) || rc ? err->code : 0;
}

int transfer_catalog(struct catalog *catalog, const struct member_table *table, struct sink *sink,
                     struct error *err)
{
    struct member_row **order;
    size_t count;
    int rc = catalog_reading_order(table, sink->tar_layout, &order, &count, err);
    if (rc)
        return rc;
    rc = run(&(struct transfer){catalog->settings, sink, catalog}, order, count, err);
    free(order);
    return rc;
}

int transfer_stream(struct member_stream *stream, struct member_table *table, struct sink *sink,
                    bool *cut, struct error *err)
{
    struct transfer transfer = {table->settings, sink, .stream = stream, .table = table};
    int rc = run(&transfer, (struct member_row *[]){NULL}, 0, err);
    *cut = transfer.cut;
    return rc;
}

int transfer_stand_ins(struct member_stream *stream, struct member_table *table, struct sink *sink,
                       struct error *err)
{
    struct transfer transfer = {table->settings, sink, .stream = stream, .table = table,
                                .second_pass = true};
    return run(&transfer, (struct member_row *[]){NULL}, 0, err);
}

int transfer_links(const struct member_table *table, struct sink *sink, struct error *err)
{
    struct member_row **links;
    size_t count, kept = 0;
    int rc = catalog_reading_order(table, true, &links, &count, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < count; i++)
        if (links[i]->member.type == MEMBER_HARDLINK)
            links[kept++] = links[i];
    rc = run(&(struct transfer){table->settings, sink}, links, kept, err);
    free(links);
    return rc;
}
