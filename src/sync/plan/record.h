/* The record of the last sync between two folders, kept on the laptop. docs/sync-protocol.md has
 * its format.
 *
 * It is the table, saved: each path's base, and each side's stamp with the hash that it stands for.
 * It is replaced whole, by a rename, when a sync ends. Meanwhile each write is first announced in a
 * journal. After a kill, the next run marks those rows as pending, and a file there that has the
 * announced hash is known to be ours. A lock on the journal keeps two syncs of one pair apart. */
#pragma once

#include "base/progress.h"
#include "sync/plan/table.h"

#define RECORD_VERSION 1

struct record;

/* Loads the record of the pair into the empty `table`. `far` names the account and the folder.
 * With `to_write` it first waits for any other sync of the pair to end. A damaged record is set
 * aside with a warning: without one, a sync only gets more careful. */
int record_open(const char *near, const char *far, bool to_write, struct progress *progress,
                struct table *table, struct record **out, struct error *err);
/* The same for one whose files are `stem` with a suffix: ".record" for the record itself. */
int record_open_at(const char *stem, bool to_write, struct progress *progress, struct table *table,
                   struct record **out, struct error *err);
int record_save(struct record *record, const struct table *table, struct error *err);
void record_close(struct record *record);

/* Notes that the pair has been synced as a whole, or as yet only in named parts, as by `copy`. */
void record_set_whole(const struct record *record, bool whole);
/* Whether `near` has been synced as a whole with `far`, or if that is NULL with any folder. */
bool record_has_whole_sync(const char *near, const char *far);

/* The journal says what is about to be written, so that after a kill our own writes are not taken
 * for someone else's. Collect entries in a buffer; any thread may then append it. */
void record_intend(struct buf *entries, const struct row *row, enum side side, uint64_t hash);
int record_journal(struct record *record, const struct buf *entries, struct error *err);

/* A path beside the record for notes about one file, to free. NULL without memory. */
char *record_side_path(const struct record *record, const char *path);

/* Hands the record to `take` in pieces, so that a large one is never in memory whole. Both return
 * as io_write does. */
int record_encode(const struct table *table,
                  int (*take)(void *context, const void *data, size_t bytes), void *context);
/* Uses the buffer up as the table grows, since a large record is a good part of its size. */
int record_decode(struct buf *file, struct table *table, struct error *err);
/* Marks rows as pending, up to the first entry that is cut or damaged. */
int record_replay(const void *data, size_t bytes, struct table *table, struct error *err);
