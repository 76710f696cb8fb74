/* A database and its journal are one thing in two files. Whoever opens the database replays the
 * journal beside it, and one from another moment damages it. So, a round for each step: the
 * destination's journal goes, the database arrives, and then the source's journal follows if the
 * database has not changed meanwhile. A sync that stops in between leaves a database that is whole,
 * though it may lack the latest transactions. */
#include "base/path.h"
#include "base/text.h"
#include "sync/engine/run.h"

#include <stdio.h>
#include <string.h>

/* SQLite's two, and DuckDB's. */
static const char *const JOURNAL_ENDS[] = {"-wal", "-journal", ".wal"};
/* The index of a write-ahead log, which SQLite makes anew for the first user. */
#define INDEX_END "-shm"
#define SMALLEST_PAGE_BYTES 512

static bool is_file(const struct row *row)
{
    return row->state[SIDE_NEAR].type == ENTRY_FILE || row->state[SIDE_FAR].type == ENTRY_FILE;
}

static bool has_database_name(const struct row *row)
{
    static const char *const ends[] = {".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb"};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (text_ends_with(row->path, ends[i]))
            return true;
    return false;
}

static bool has_whole_pages(const struct path_state *file)
{
    return file->size && file->size % SMALLEST_PAGE_BYTES == 0;
}

/* A database is known by its name or size, or by a write-ahead log that it has or had. */
static struct row *owner_of(const struct table *table, const struct row *row, const char *end)
{
    if (!text_ends_with(row->path, end) || !(is_file(row) || row->removed))
        return NULL;
    struct row *owner = table_find_prefix(table, row->path, strlen(row->path) - strlen(end));
    if (!owner || !is_file(owner))
        return NULL;
    char log[PATH_MAX_BYTES + 16];
    snprintf(log, sizeof log, "%s-wal", owner->path);
    bool paged =
        has_whole_pages(&owner->state[SIDE_NEAR]) || has_whole_pages(&owner->state[SIDE_FAR]);
    return paged || has_database_name(owner) || table_find(table, log) ? owner : NULL;
}

/* NULL unless the row is a journal. */
static struct row *database_of(const struct table *table, const struct row *row)
{
    struct row *database = NULL;
    for (size_t i = 0; !database && i < COUNT_OF(JOURNAL_ENDS); i++)
        database = owner_of(table, row, JOURNAL_ENDS[i]);
    return database;
}

/* Marks for a look a journal that the scan did not cover. Only `sorted` rows can be searched. */
static int want_journal(struct run *run, size_t sorted, const char *path, struct error *err)
{
    struct row *row = table_find(&(struct table){run->table->rows, sorted}, path);
    enum verdict verdict;
    if (selection_test(run->job->selection, path, false, &verdict, NULL, err))
        return err->code;
    if (row ? row->in_scope : verdict == VERDICT_SELECTED && !run->partial_scan)
        return 0;
    if (!row && !(row = table_append(run->table, path, strlen(path))))
        return error_set(err, ERR_NOMEM, "cannot look at %s", path);
    row->state[run->from] = (struct path_state){0};
    row->in_scope = row->retry = true;
    return 0;
}

int database_add_journals(struct run *run, struct error *err)
{
    struct table *table = run->table;
    size_t sorted = table->count;
    bool any = false;
    for (size_t i = 0; i < sorted; i++) {
        const struct row *row = &table->rows[i];
        if (!row_is_open(row) || row->state[run->from].type != ENTRY_FILE ||
            !has_database_name(row))
            continue;
        any = true;
        const char *name = row->path;
        for (size_t end = 0; end < COUNT_OF(JOURNAL_ENDS); end++) {
            char path[PATH_MAX_BYTES + 16];
            snprintf(path, sizeof path, "%s%s", name, JOURNAL_ENDS[end]);
            if (!path_fault(path) && want_journal(run, sorted, path, err))
                return err->code;
        }
    }
    if (table->count > sorted)
        table_sort(table);
    if (any && scan_again(run, err))
        return err->code;
    for (size_t i = 0; any && i < table->count; i++)
        table->rows[i].appeared = false; /* that was their first look */
    return 0;
}

static void decide(struct row *row, enum action action, enum reason reason)
{
    row->action = action;
    row->reason = reason;
}

/* Whether the destination's journal holds nothing that the source has not seen. */
static bool is_spent(const struct run *run, const struct row *journal)
{
    return !journal->state[run->to].size || run->rules.force ||
           (journal->action != ACTION_NONE && journal->action != ACTION_KEEP &&
            journal->action != ACTION_CONFLICT && journal->action != ACTION_FAILED);
}

static void plan_journal(const struct run *run, struct row *journal, struct row *database)
{
    bool replacing = row_is_open(database) &&
                     (database->action == ACTION_SEND || database->action == ACTION_WAIT);
    bool agreed = database->in_scope && !replacing &&
                  (database->action == ACTION_SEND || database->action == ACTION_SAME ||
                   database->action == ACTION_RESTAMP);
    if (replacing && journal->state[run->to].type) {
        if (!journal->done && is_spent(run, journal)) {
            decide(journal, ACTION_CLEAR, REASON_NONE);
            decide(database, ACTION_WAIT, REASON_NONE);
        } else {
            decide(database, ACTION_CONFLICT, REASON_JOURNAL);
            journal->action = journal->done ? journal->action : ACTION_NONE;
        }
    } else if (journal->done) {
        return;
    } else if (replacing) {
        decide(journal, ACTION_WAIT, REASON_NONE);
        /* What force put in the trash is of no use there without its database. */
        if (journal->removed && run->rules.force && database->state[run->to].type)
            database->reason = REASON_FORCED;
    } else if (agreed && journal->action == ACTION_LEFTOVER) {
        decide(journal, ACTION_CLEAR, REASON_NONE);
    } else if (!agreed && journal->action == ACTION_SEND) {
        decide(journal, ACTION_KEEP, REASON_DATABASE);
    }
}

void database_plan(struct run *run)
{
    struct table *table = run->table;
    for (struct row *row = table->rows; row < table->rows + table->count; row++) {
        if (!row->in_scope)
            continue;
        struct row *database = database_of(table, row);
        if (database && !run->rules.compare_only)
            plan_journal(run, row, database);
        else if (!row->done && row->action != ACTION_REMOVE && owner_of(table, row, INDEX_END))
            decide(row, ACTION_NONE, REASON_NONE);
    }
}

bool database_allows(struct run *run, struct row *row)
{
    /* The database is settled, so no other thread changes its states. */
    struct row *database = database_of(run->table, row);
    if (!database)
        return true;
    struct batch batch = {0};
    struct error err;
    const struct op *look = batch_add(&batch, OP_STAT, database->path, 0);
    bool failed = run_execute(run, run->from, &batch, &err);
    bool same =
        !failed && !look->error && path_state_unchanged(&look->seen, &database->state[run->from]);
    batch_free(&batch);
    if (failed)
        error_latch_trip(&run->fatal, &err);
    else if (!same)
        run_retry(run, row, 0);
    row->outdated = !failed && !same;
    return same;
}

void database_reopen(struct run *run)
{
    struct table *table = run->table;
    for (struct row *row = table->rows; row < table->rows + table->count; row++) {
        struct row *database = row->outdated ? database_of(table, row) : NULL;
        if (database) {
            database->done = false;
            database->retry = true;
        }
        row->outdated = false;
    }
}
