/* What to do about each path. These are the rules that keep work from being lost.
 *
 * Each row is a three-way comparison of the source, the destination and the base, which is what
 * both held when they last agreed. Contents decide, never clocks. A destination that still holds
 * the base may be replaced; one that does not is a conflict. Only what a sync put there may be
 * removed.
 *
 * There is no I/O: a row that needs an unknown hash asks for it, and is planned again. Once no row
 * asks, folders are decided from their contents, bottom up; and last, nothing below a path is
 * touched while the sides disagree on what that path is. */
#pragma once

#include "sync/plan/table.h"

enum action {
    ACTION_NONE,
    ACTION_HASH,    /* `reason` has a bit for each side to hash; then plan again */
    ACTION_SAME,    /* the sides agree */
    ACTION_SEND,    /* with a reason, what it replaces goes to the trash */
    ACTION_RESTAMP, /* only the mode differs */
    ACTION_MKDIR,
    ACTION_REMOVE,
    ACTION_CLEAR,    /* remove what is in the way; then plan again */
    ACTION_WAIT,     /* plan again after this round's work */
    ACTION_CONFLICT, /* it differs, and must not be overwritten */
    ACTION_KEEP,     /* it differs, and that is in order */
    ACTION_LEFTOVER, /* --delete would remove it */
    ACTION_FAILED,
};

enum reason {
    REASON_NONE,
    REASON_FORCED,
    REASON_ONLY_COPY, /* what is replaced may exist nowhere else */
    REASON_ONLY_NEAR,
    REASON_ONLY_FAR,
    REASON_CHANGED_NEAR,
    REASON_CHANGED_FAR,
    REASON_DELETED_NEAR,
    REASON_DELETED_FAR,
    REASON_CHANGED_BOTH,
    REASON_MODE_NEAR, /* the contents agree */
    REASON_MODE_FAR,
    REASON_MODE_BOTH,
    REASON_NO_RECORD,
    REASON_CUT_NEAR, /* the copy that a sync made has lost its end */
    REASON_CUT_FAR,
    REASON_JOURNAL,  /* the destination has a journal with changes of its own */
    REASON_DATABASE, /* a journal whose database the sides disagree on */
    REASON_VANISHED, /* the source lost it during the sync */
    REASON_TOO_LARGE,
    REASON_JOB_WAITS, /* a job in the queue will read it */
    REASON_NOT_OURS,  /* the source has lost it, but no sync put it at the destination */
                      /* No --force gets past the rest. */
    REASON_LINK,      /* one side has a folder where the other has a link */
    REASON_FOLDER,    /* the destination has a folder that holds files to be kept */
    REASON_COLLISION, /* the destination takes the name for another one */
    REASON_SPECIAL,   /* a device, FIFO or socket */
    REASON_COUNT,
};

struct plan_rules {
    enum side to;
    bool compare_only; /* for `status`: every difference is ACTION_KEEP, with its reason */
    bool force, delete_all;
    bool no_removals;   /* a scan was incomplete */
    uint64_t max_bytes; /* of a file that is sent; 0 for any */
    /* Unless ACTION_NONE: what becomes of a change to something that the destination has. */
    enum action while_jobs_wait;
};

/* Sets the action and reason of every row in scope that is not done. Returns how many rows ask
 * for a hash; while any does, the plan is not final. */
size_t plan_table(struct table *table, const struct plan_rules *rules);

/* Whether the row's send puts the destination's version in the trash. */
bool plan_keeps_replaced(const struct row *row);

/* If a pending write is known to have happened, makes it the base. Returns whether it did. */
bool plan_settle_pending(struct row *row);

/* collisions.c: holds back new names that the destination might take for other names. */
int collisions_hold(struct table *table, enum side to, struct error *err);

/* How many files the plan removes, other than moved ones; and how many stand at the destination. */
struct removal_count {
    uint64_t removed, present;
};

/* `max_delete` is -1 if the user set no limit. */
bool plan_allows_removals(struct removal_count count, int64_t max_delete);
