/* What is known of each path in a command's {out}: what stands there, how it was written, and which
 * version has been delivered. For one thread at a time. */
#pragma once

#include "base/strmap.h"
#include "stage/out/out_events.h"
#include "tree/entry.h"

/* What a file's own format says of it. */
enum out_form {
    OUT_FORM_SILENT,
    OUT_FORM_WHOLE,
    OUT_FORM_CUT,
};

enum out_fate {
    OUT_WAIT,
    OUT_SEND,
    OUT_SET_ASIDE, /* it may be half a file, so it must not take its name at the destination */
    OUT_REMOVE,
};

struct out_file {
    struct out_file *folder; /* NULL at the top */
    bool pending;            /* the destination may not have what stands here */
    bool stale;              /* there were events since the last look */
    bool dirty;              /* it was written, whatever `version` says */
    bool has_entries;        /* or once had: their records point to this one */
    bool log_name, checkpoint_name;
    bool table_name; /* a log's, but one that a result may have too */

    /* From a look. */
    uint8_t type;
    uint64_t bytes, version;
    size_t parts; /* the files below it, other than logs */

    /* From reading it, which only `examined` files have had. */
    bool examined, held, text, database;
    uint8_t form;
    uint32_t head_bytes;
    uint64_t head_hash, examined_bytes;
    char *names; /* a link's target, or a line or two of text; else NULL */

    /* When it became pending, and last changed. */
    uint64_t since_ms, changed_ms;
    /* The last writing under this name; all 0 if it came by a rename. `closed_ms` is 0 meanwhile.
     */
    uint64_t opened_ms, written_ms, closed_ms;
    uint64_t spells, spell_ms; /* how often it has gone on since it began, and when it last did */
    uint64_t
        replaced_bytes; /* unless 0: the size of an undelivered version that was written over */
    bool doubted;       /* a killed hpcstage may have seen it open */

    /* The version at the destination; `version` is 0 if there is none. */
    struct {
        uint64_t version, bytes, since_ms, arrived_bytes;
        bool shrank;
    } sent;

    /* out_delivery.h's. */
    bool counted;  /* among the delivered */
    bool diverted; /* a version of it has met a conflict */
    bool missed;   /* it changed before it could be put into the outbox */
    bool goes_first, goes_last;
    uint64_t dated_turn; /* of a folder: the last in which its mtime was to be carried over */

    /* out_choice.h's. Of a folder, the last two are about the pending files below it. */
    uint8_t fate;
    bool shrinks;  /* so much that the version at the destination is to be kept */
    bool trickles; /* it is written as a log is, whatever its name */
    bool cut;      /* by its own signs, and not only its folder's */
    bool lacking;  /* a new checkpoint folder, with fewer parts than each one beside it */
    bool busy;
    uint64_t latest_ms;
    char path[];
};

/* Set `root` and `home`, and zero the rest. */
struct out_table {
    const char *root;
    const char *home;  /* the destination, or NULL for a pack */
    bool sees_writers; /* the system tells whether a file is open for writing */
    bool one_of_many;  /* other tasks may write their parts of a checkpoint elsewhere */
    bool disowned;     /* the destination that it was a copy of has been removed */
    bool failed;       /* memory ran out, so it may lack something until the next listing */
    struct strmap files;
    struct out_file **pending;
    size_t pending_count, pending_cap, forgotten;

    uint64_t changed_ms;
    uint64_t arrived_bytes; /* of all that was delivered, other than logs */
    /* Files that were removed before they could be delivered. */
    struct out_losses {
        uint64_t bytes, last_ms; /* the size of the largest, and when the last one went */
        uint64_t folder_ms;      /* when the last checkpoint folder did */
        uint64_t since_ms;       /* when the first was begun, of those that nothing made up for */
        uint64_t made_up_ms;     /* when the last file like them that did arrive was begun */
    } lost;
};

void out_table_free(struct out_table *table);

out_event_fn out_table_hear;
/* Lists the folder, to find what had no event. */
int out_table_list(struct out_table *table, uint64_t now_ms, struct error *err);
/* Looks at what has changed, and examines what has been pending since `examine_ms`. */
int out_table_look(struct out_table *table, uint64_t now_ms, uint64_t examine_ms,
                   struct error *err);

struct out_file *out_table_find(const struct out_table *table, const char *path);
/* Whether a file of this size could stand for those that were lost. */
bool out_table_has_lost_like(const struct out_table *table, uint64_t bytes);
/* Records that the destination has what the last look saw. */
void out_table_settle(struct out_table *table, struct out_file *file);
/* Brings `pending` up to date after that, and frees what stands on neither side. */
void out_table_tidy(struct out_table *table);

/* Stands for one state of a path, whatever links are made to it. 0 for nothing. */
uint64_t out_version(const struct tree_entry *entry);
/* The outermost checkpoint folder that it lies in, or NULL. */
struct out_file *out_checkpoint_folder(const struct out_file *file);
/* Whether it is of use at any length. */
bool out_file_is_log(const struct out_file *file);

#define FOR_EACH_PENDING(each, table)                                          \
    for (struct out_file **each##_at = (table)->pending, *(each);              \
         each##_at && each##_at < (table)->pending + (table)->pending_count && \
         ((each) = *each##_at);                                                \
         each##_at++)
