/* The folder .hpcjobs, and the files that we keep in each job's .hpcjob. */
#pragma once

#include "sync/endpoint/slurm/job_message.h"
#include "sync/endpoint/slurm/slurm_shell.h"
#include "tree/writer.h"

#define NOTE_RECORD "record"
#define NOTE_FROZEN "frozen"
#define NOTE_FETCHED "fetched"

/* It serves one request, on one thread. */
struct job_store {
    const char *root; /* the live folder */
    bool root_is_home;
    int threads;
    struct slurm_shell *shell;
    struct buf *said; /* lines for the user */

    const char *dir;            /* absolute, with links resolved */
    struct tree *tree;          /* of `dir`; NULL while that does not exist */
    struct tree_writer *writer; /* likewise */
    struct arena memory;
    bool failed; /* memory ran out in job_store_text */
};

/* Set the first five members, and zero the rest. Call it again to `create` the folder. */
int job_store_open(struct job_store *store, bool create, struct error *err);
void job_store_close(struct job_store *store);

/* A text that lasts as long as the store. Without memory it is a name that no file can have. */
const char *job_store_text(struct job_store *store, const char *format, ...) PRINTF_LIKE(2);
/* Whether the path exists and, with its links resolved, lies in a job's folder. */
bool job_store_is_frozen(const struct job_store *store, const char *path);
/* The absolute path of a note. */
const char *job_store_note(struct job_store *store, const char *folder, const char *name);
int job_store_put(struct job_store *store, const char *folder, const char *name,
                  const struct buf *contents, struct error *err);
void job_store_drop(struct job_store *store, const char *folder, const char *name);

/* Makes a job's folder, whose notes only its owner can read. */
int job_store_make(struct job_store *store, const char *folder, struct error *err);
/* The names of the folders, in order, each ended by a NUL. */
int job_store_list(struct job_store *store, struct buf *names, struct error *err);
int job_store_save(struct job_store *store, const struct job_record *job, struct error *err);

/* A list that is missing leaves err->sys at ENOENT. */
int job_store_load_files(struct job_store *store, const char *folder, const char *name,
                         struct job_files *sorted, struct error *err);
int job_store_save_files(struct job_store *store, const char *folder, const char *name,
                         const struct job_files *files, struct error *err);

/* A file says that a job of this user's may be about to read the live folder. This is 0 without it,
 * and changes whenever it is set anew. */
uint64_t job_store_live_mark(const char *root);
int job_store_set_live(struct job_store *store, bool live, struct error *err);
