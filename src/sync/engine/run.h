/* The state of a sync under way, and the steps that engine.c puts together. */
#pragma once

#include "base/strmap.h"
#include "sync/engine/engine.h"
#include "sync/plan/record.h"

#include <pthread.h>

struct run {
    const struct sync_job *job;
    struct sync_outcome *outcome;
    struct table *table;
    struct endpoint *ends[2];
    struct record *record;
    struct plan_rules rules;
    enum side from, to;
    int64_t started_s;
    bool first_sync;
    bool near_faults;       /* the near scan could not read everything */
    bool partial_scan;      /* only the changed paths were looked at */
    struct strmap followed; /* links that an earlier sync named, so that this one follows them */

    /* Files that are gone from the source but still at the destination, by size and hash. */
    struct row **departed;
    size_t departed_count;

    struct error_latch fatal;
    pthread_mutex_t lock; /* guards the outcome's failures, and all below */
    struct failure **failures_end;
    long pause_ms; /* before the next round */
};

/* run.c. Any thread may call these, for a row that it alone is working on. */

/* Puts the side's name before the message, if the job has names. Returns err->code. */
int run_blame(const struct run *run, enum side side, struct error *err);
int run_execute(struct run *run, enum side side, struct batch *batch, struct error *err);
/* Reports a failure that does not stop the rest. `row` may be NULL. */
void run_fail_on(struct run *run, struct row *row, enum side side, const struct error *why);
void run_source_failed(struct run *run, struct row *row, const struct error *why);
/* A write that met something unexpected is planned anew; any other failure is final. */
void run_write_failed(struct run *run, struct row *row, const struct error *why);
void run_retry(struct run *run, struct row *row, long pause_ms);
/* Gives a guarded op the row's destination as `expected`, and with `keep` a place in the trash. */
void run_guard(struct run *run, struct batch *batch, struct op *op, const struct row *row,
               bool keep);
/* Adds the guarded op that gives the row the source's contents, whose hash this is. */
struct op *run_add_arrival(struct run *run, struct batch *batch, enum op_kind kind, struct row *row,
                           uint64_t hash, struct buf *journal);
/* Takes that op's outcome. */
void run_take_arrival(struct run *run, struct row *row, const struct op *op);

/* Ops of one kind for many rows, batched and on many threads. The callbacks run one at a time. */
struct pass {
    struct run *run;
    enum side side;
    bool (*wants)(const struct pass *pass, const struct row *row);
    /* Adds the row's op; NULL for an OP_STAT. An op that stops short of the end of its `expected`
     * file is followed by another, from `offset`. */
    void (*add)(const struct pass *pass, struct row *row, struct batch *batch);
    void (*take)(const struct pass *pass, struct row *row, const struct op *op);
    size_t number;   /* for the callbacks */
    uint64_t offset; /* for `add` */
};

int run_pass(struct pass pass, struct error *err);
/* How many of `count` small ops make a batch, so that every thread gets some. */
size_t run_batch_size(size_t count);
/* How many of `most` threads can find work, when that is `batches` and `bytes` of file data. */
int run_threads(int most, size_t batches, uint64_t bytes);

/* scope.c: refuses roots that must not be synced so; and, after the scan, settles which rows this
 * run may act on. */
int scope_check_roots(const struct run *run, struct error *err);
/* `far` names the far root as the record does, and is cut up. */
int scope_check_first_pull(const struct run *run, char *far, struct error *err);
int scope_finish(struct run *run, struct error *err);

/* scan.c: connects, loads the record, and fills the table with what stands on both sides. */
int scan_run(struct run *run, struct error *err);
/* Looks again at the rows marked `retry`. */
int scan_again(struct run *run, struct error *err);

/* links.c: settles the paths that are a link on one side and a folder on the other. With
 * *again, the scan has to be repeated. */
int links_settle(struct run *run, bool *again, struct error *err);
/* Warns of links that have arrived without what they lead to. */
int links_report_strays(struct run *run, struct error *err);

/* privacy.c. Whether a folder is shut to someone. */
bool privacy_is_private(uint16_t folder_mode);
/* Makes a missing destination as private as the source's root. */
int privacy_make_root(struct run *run, struct error *err);
/* Finds the rows that only their own mode can keep private at the destination. */
void privacy_mark(struct run *run);
/* The mode to give the row there, once it is marked. */
uint16_t privacy_mode(const struct run *run, const struct row *row);
void privacy_report(const struct run *run);

/* ignored_edits.c: fails the ignored files of which a job would read an older version. */
int ignored_edits_check(struct run *run, struct error *err);

/* destination_space.c: refuses a copy for which the destination lacks the bytes or the inodes. */
int destination_space_check(struct run *run, struct error *err);

/* hashing.c: gets the hashes that the plan asks for. */
int hashing_run(struct run *run, struct error *err);
/* Gets those of any rows. After an error they may be wrong. */
int hashing_pass(struct run *run, enum side side,
                 bool (*wants)(const struct pass *pass, const struct row *row), struct error *err);
/* Adds an op for as much of the file from `offset` on as one can take. */
struct op *hashing_add(const struct run *run, struct batch *batch, enum side side,
                       const struct row *row, uint64_t offset);

/* moves.c: finds files that are new at the source and that the destination has under another name.
 * It may set ACTION_HASH on rows, and returns how many in *asking. */
int moves_find(struct run *run, size_t *asking, struct error *err);
/* The row to copy from at the destination, or NULL. */
const struct row *moves_origin(const struct run *run, const struct row *row);

/* database.c: keeps a database and its journal together. Before the plan, the journals of the
 * selected databases join them; after it, the order of their steps is set. */
int database_add_journals(struct run *run, struct error *err);
void database_plan(struct run *run);
/* Whether what was just read of a row may be written. If not, the row is failed or tried again. */
bool database_allows(struct run *run, struct row *row);
/* After a round's work: a database that has changed under its journal is planned anew. */
void database_reopen(struct run *run);

/* send/send.c: carries out ACTION_SEND, ACTION_MKDIR and ACTION_RESTAMP. */
int send_run(struct run *run, struct error *err);

/* removal.c: makes the trash if the plan needs it; carries out ACTION_REMOVE
 * and ACTION_CLEAR. */
int removal_prepare(struct run *run, struct error *err);
int removal_run(struct run *run, struct error *err);
/* Clears stale files from the destination. Call it before the plan, which settles pending writes.
 */
int removal_clear_stale(struct run *run, struct error *err);
