/* What the laptop asks about jobs, and what it is told. One layout serves every request and reply.
 */
#pragma once

#include "base/cursor.h"
#include "sync/endpoint/op.h"
#include "sync/endpoint/slurm/job_record.h"

#define JOB_NOTES_NAME ".hpcjob" /* in a job's folder: all that is ours */
#define JOB_FROZEN_DAYS 14
#define JOB_SCRIPT_MAX_BYTES ((size_t)16 << 20)
#define JOB_MARK_OWN 1 /* in JOB_FREEZE: the job gets a copy of this file that it may write */

/* Beside each stand the members that it uses; then, after the arrow, those of its reply. Any reply
 * may have `text`: lines for the user. */
enum job_request {
    /* Makes a job's folder. files; jobs: the start of its record; text: the diff; dirs: outputs;
     * words: wildcards for its logs -> files: what it shares. Unless JOB_SUBMIT follows and
     * succeeds, the folder is removed again. */
    JOB_FREEZE = 1,
    /* words: sbatch's; folder: the tree path where it starts; dirs: for the logs; flag: the live
     * folder differs from the job's; files: the script if the laptop has it, with its word's index
     * as its mark -> jobs: the new one, or none if sbatch made none; flag: sbatch failed; folder:
     * as for JOB_LIST */
    JOB_SUBMIT,
    /* folder: unless "", the only job of interest; flag: try sacct again for unknown endings ->
     * jobs, oldest first; folder: the absolute one that holds theirs */
    JOB_LIST,
    JOB_LIST_STORED, /* the same, without asking Slurm */
    JOB_WAITING,     /* -> jobs: those that wait, and will read the live folder */
    JOB_CANCEL,      /* words: scancel's -> jobs */
    /* folder; words: the task's index or ""; files: how far each log has been read -> files: what
     * follows; flag: there is more */
    JOB_READ_LOGS,
    JOB_LIST_FROZEN, /* folder -> files */
    JOB_LIST_MADE,   /* the same */
    JOB_FETCHED,     /* folder; files, with a path_state's stamp as their mark */
    JOB_CLEAN,       /* flag: change nothing -> jobs: those removed */
};

enum job_file_kind {
    JOB_FILE,
    JOB_DIR,
    JOB_LINK,     /* `data` is its target */
    JOB_SHARED,   /* a link to the live folder's; `mode` is 0 unless that is a folder */
    JOB_GONE,     /* the laptop has deleted it */
    JOB_GONE_DIR, /* so of it, only what the laptop never had is shared */
    /* `path` is absolute, `size` is the offset after `data`, and `hash` is that of the last bytes
     * before it. `mode` is 1 for stderr, and `mark` 1 if the file has started anew. */
    JOB_LOG,
};

struct job_file {
    const char *path;
    struct bytes data; /* of a file: its contents, if the live folder lacks them */
    uint64_t size, hash;
    uint64_t mark; /* changes when the file does */
    uint16_t mode;
    uint8_t kind;
    bool has_data;
};

/* Zero-initialise it. */
struct job_files {
    struct job_file *items;
    size_t count, cap;
    struct arena memory;
    bool failed; /* memory ran out in job_files_add */
};

/* Copies the path and the data. */
void job_files_add(struct job_files *files, const struct job_file *file);
void job_files_sort(struct job_files *files);
struct job_file *job_files_find(const struct job_files *sorted, const char *path);
void job_files_free(struct job_files *files);
void job_files_encode(const struct job_files *files, struct buf *out);
/* Only a JOB_LOG may have anything but a tree path. */
void job_files_decode(struct cursor *in, struct job_files *out);

struct job_words {
    const char *const *items;
    size_t count;
};

/* Zero-initialise it. It owns `jobs`, `files`, `text` and `memory`. */
struct job_message {
    uint8_t kind; /* enum job_request */
    bool flag;
    bool login; /* Slurm's commands get a login's environment */
    const char *folder;
    struct job_words words, dirs;
    struct buf text;
    struct job_list jobs;
    struct job_files files;
    struct arena memory;
};

/* Both ends tell sbatch's script from its other words by this. */
bool job_message_is_script(const char *path);

void job_message_encode(const struct job_message *message, struct buf *out);
int job_message_decode(struct cursor *in, struct job_message *out, struct error *err);
void job_message_free(struct job_message *message);
