#include "sync/engine/send/made_file.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/liveness.h"
#include "os/state_dir.h"
#include "os/thread.h"
#include "sync/endpoint/trash_ops.h"
#include "sync/engine/send/chunk_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define WIDEN_FROM_BYTES (16 * CHUNK_BYTES)

/* What we last left there. It starts a file on the laptop, whose lock makes two sends of one name
 * take turns, and whose rest is the ledger. To lose it only makes the next send more careful. */
struct last_sent {
    uint64_t stamp, version, origin;
};

struct sending {
    const struct sync_job *job;
    const struct made_file *file;
    struct sync_outcome *outcome;
    struct endpoint *far;
    struct row *row;
    struct made_file_forecast forecast;
    struct error forecast_failure; /* its code is 0 if there was none */
    int notes_fd;
    struct last_sent last;
};

static int execute(struct sending *self, struct batch *batch, struct error *err)
{
    return batch->failed ? error_set(err, ERR_NOMEM, "cannot send %s", self->file->name)
                         : self->far->methods->execute(self->far, batch, err);
}

/* Gives `op` its outcome, other than a result. Its failure is an error. */
static int execute_one(struct sending *self, struct op *op, struct error *err)
{
    struct batch batch = {0};
    struct op *sent = batch_add(&batch, op->kind, NULL, 0);
    *sent = *op;
    sent->path = self->file->name;
    int rc = execute(self, &batch, err);
    if (!rc && sent->error) {
        *err = *sent->error;
        rc = error_prefix(err, "%s", self->job->far_name);
    }
    op->seen = sent->seen;
    op->fresh = sent->fresh;
    batch_free(&batch);
    return rc;
}

static int open_ends(struct sending *self, struct error *err)
{
    const struct sync_job *job = self->job;
    char *dir = state_dir();
    /* Whoever shares this key shares our locks too. */
    struct endpoint_root root = {
        job->near_dir,
        .resume_key = hash_pair(liveness_space().host, dir ? hash64(dir, strlen(dir)) : 0)};
    free(dir);
    if (job->near->methods->open(job->near, &root, err))
        return err->code;
    root.dir = job->far_dir;
    return job->connect(job->context, &root, &self->far, err);
}

static void *forecast(void *context)
{
    struct sending *self = context;
    struct error why;
    if (self->file->forecast(self->file->context, &self->forecast, &why))
        self->forecast_failure = why;
    return NULL;
}

/* The maker looks at its source while we log in. */
static int forecast_and_open(struct sending *self, struct error *err)
{
    pthread_t thread;
    bool threaded = !thread_start(&thread, forecast, self, err);
    int rc = open_ends(self, err);
    if (threaded)
        pthread_join(thread, NULL);
    else if (!rc)
        forecast(self);
    if (rc || !self->forecast_failure.code)
        return rc;
    *err = self->forecast_failure;
    return err->code;
}

static int open_notes(struct sending *self, struct error *err)
{
    const struct sync_job *job = self->job;
    char *place = text_format("%s:%s/%s", job->far_account, self->far->root, self->file->name);
    if (!place)
        return error_set(err, ERR_NOMEM, "cannot send %s", self->file->name);
    char name[32], *path = NULL, *dir = state_dir();
    snprintf(name, sizeof name, "%016" PRIx64 ".made", hash64(place, strlen(place)));
    int rc = state_dir_path(name, &path, err);
    if (!rc && dir && !job->dry_run)
        rc = io_make_dirs(dir, 0700, err);
    int flags = O_CLOEXEC | (job->dry_run ? O_RDONLY : O_RDWR | O_CREAT);
    if (!rc && (self->notes_fd = open(path, flags, 0600)) < 0 && !job->dry_run)
        rc = error_sys(err, errno, "cannot open %s", path);
    if (!rc && !job->dry_run && flock(self->notes_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        progress_notice(job->progress, NOTICE_INFO, "waiting for another copy of %s to end",
                        self->file->name);
        if (flock(self->notes_fd, LOCK_EX))
            rc = error_sys(err, errno, "cannot lock %s", path);
    }
    if (io_pread(self->notes_fd, &self->last, sizeof self->last, 0) != sizeof self->last)
        self->last = (struct last_sent){0};
    free(place);
    free(path);
    free(dir);
    return rc;
}

static uint64_t origin_of(const struct made_file *file)
{
    return hash64(file->origin, strlen(file->origin));
}

static int save_notes(struct sending *self, const struct path_state *there, struct error *err)
{
    struct last_sent last = {there->stamp, self->forecast.version, origin_of(self->file)};
    if (ftruncate(self->notes_fd, 0) || io_pwrite(self->notes_fd, &last, sizeof last, 0))
        return error_sys(err, errno, "cannot note that %s has arrived", self->file->name);
    return 0;
}

/* A scan that selects nothing still notes it. */
static int clear_old_trash(struct sending *self, struct error *err)
{
    struct selection *nothing = NULL;
    struct listing found = {0};
    struct batch purges = {0};
    int rc = selection_new(NULL, SELECTION_NO_FILES, NULL, &nothing, err);
    if (!rc)
        rc = selection_exclude(nothing, "*", err);
    if (!rc)
        rc = self->far->methods->scan(self->far, nothing, NULL, &found, err);
    for (size_t i = 0; i < found.note_count && purges.count < BATCH_MAX_OPS; i++)
        if (found.notes[i].kind == NOTE_STALE &&
            path_within(found.notes[i].path, SELECTION_TRASH_NAME))
            batch_add(&purges, OP_PURGE, found.notes[i].path, 0);
    if (!rc && purges.count)
        rc = execute(self, &purges, err);
    batch_free(&purges);
    listing_free(&found);
    selection_free(nothing);
    return rc;
}

/* Its size is known only at the end, so a lack of bytes can be no more than a warning. */
static int look_there(struct sending *self, struct error *err)
{
    struct op look = {OP_STAT};
    struct space_left left;
    int rc = execute_one(self, &look, err);
    if (!rc)
        rc = self->far->methods->measure(self->far, "", &left, err);
    self->row->state[SIDE_FAR] = look.seen;
    if (!rc && !look.seen.type && left.bytes < self->forecast.most_bytes)
        progress_notice(self->job->progress, NOTICE_WARNING,
                        "%s has %s free, so %s fits only if its %s shrink to that", self->far->root,
                        text_size(left.bytes).text, self->file->name,
                        text_size(self->forecast.most_bytes).text);
    return rc;
}

static int stream_to(struct sending *self, struct chunk_stream_target target,
                     struct chunk_stream_total *total, struct error *err)
{
    struct chunk_stream *stream;
    struct path_state *made = &self->row->state[SIDE_NEAR];
    struct error first;
    if (chunk_stream_new(&target, &stream, err))
        return err->code;
    int rc = self->file->make(self->file->context, chunk_stream_put, stream, &made->mode, err);
    /* The maker only echoes a failure to send. */
    if (chunk_stream_end(stream, !rc, total, &first)) {
        *err = first;
        rc = total->write_failed ? error_prefix(err, "%s", self->job->far_name) : err->code;
    }
    made->size = total->bytes;
    return rc;
}

/* For a file that no send of ours left there: it is adopted if it has our very bytes. */
static int compare(struct sending *self, struct error *err)
{
    struct row *row = self->row;
    struct chunk_stream_total total = {0};
    row->action = ACTION_CONFLICT;
    row->reason = self->last.stamp ? REASON_CHANGED_FAR : REASON_NO_RECORD;
    if (!self->far->computes || row->state[SIDE_FAR].type != ENTRY_FILE)
        return 0;
    struct chunk_stream_target target = {self->far, row->path, .only_compares = true};
    int rc = stream_to(self, target, &total, err);
    if (rc || total.bytes != row->state[SIDE_FAR].size)
        return rc == ERR_CONFLICT && total.differs ? 0 : rc;
    row->action = ACTION_SAME;
    row->reason = REASON_NONE;
    return self->job->dry_run ? 0 : save_notes(self, &row->state[SIDE_FAR], err);
}

static int make_trash(struct sending *self, struct error *err)
{
    if (clear_old_trash(self, err))
        return err->code;
    struct batch batch = {0};
    self->outcome->trash = trash_name_now();
    trash_ops_add_folder(&batch, &self->outcome->trash);
    int rc = execute(self, &batch, err);
    if (!rc && trash_ops_failure(&batch)) {
        *err = *trash_ops_failure(&batch);
        rc = error_hint(err, "--no-trash does without the trash");
    }
    batch_free(&batch);
    return rc;
}

/* The rules for what is kept, and for who may read the new file, are those of any sync. */
static int commit(struct sending *self, uint64_t hash, uint64_t written_hash, struct error *err)
{
    struct row *row = self->row;
    struct batch memory = {0};
    struct op op = {OP_COMMIT, .expected = row->state[SIDE_FAR], .wanted = row->state[SIDE_NEAR]};
    op_expect_contents(&op, hash, written_hash);
    op.wanted.mtime_s = time(NULL);
    if (op.expected.type == ENTRY_FILE)
        op.wanted.mode &= op.expected.mode | S_IRWXU;
    if (!row->reason && 2 * op.wanted.size < op.expected.size)
        row->reason = REASON_ONLY_COPY;
    bool keeps = row->reason && !self->job->no_trash;
    int rc = keeps ? make_trash(self, err) : 0;
    if (keeps && !(op.backup = trash_ops_path(&memory, &self->outcome->trash, row->path)))
        rc = error_set(err, ERR_NOMEM, "cannot send %s", row->path);
    if (!rc)
        rc = execute_one(self, &op, err);
    batch_free(&memory);
    return rc ? rc : save_notes(self, &op.seen, err);
}

static int send_whole(struct sending *self, struct error *err)
{
    struct endpoint *far = self->far;
    struct op begin = {OP_BEGIN};
    if (execute_one(self, &begin, err))
        return err->code;
    /* The ledger may vouch only for chunks that the partial file has, and that went by it. */
    uint64_t chunks = far->computes ? 0 : begin.seen.size / CHUNK_BYTES;
    if (ftruncate(self->notes_fd, (off_t)(sizeof self->last + chunks * sizeof(uint64_t))))
        return error_sys(err, errno, "cannot note what has arrived of %s", self->row->path);
    if (far->methods->widen && self->forecast.most_bytes >= WIDEN_FROM_BYTES)
        far->methods->widen(far, self->job->streams, self->forecast.most_bytes);

    struct chunk_stream_target target = {far, self->row->path, begin.seen.size, self->notes_fd,
                                         sizeof self->last};
    struct chunk_stream_total total = {0};
    int rc = stream_to(self, target, &total, err);
    if (!rc)
        rc = commit(self, total.hash, begin.fresh ? total.written_hash : 0, err);
    /* On a full disk, the partial file is what filled it. */
    struct error ignored;
    if (rc && (total.write_failed || (rc != ERR_REMOTE && !total.bytes && !begin.seen.size)))
        (void)execute_one(self, &(struct op){OP_DISCARD}, &ignored);
    return rc;
}

static int settle(struct sending *self, struct error *err)
{
    const struct sync_job *job = self->job;
    struct row *row = self->row;
    const struct path_state *old = &row->state[SIDE_FAR];
    if (self->last.origin != origin_of(self->file))
        self->last = (struct last_sent){0};
    bool ours = old->type == ENTRY_FILE && old->stamp == self->last.stamp;
    if (ours && self->last.version == self->forecast.version && !job->checksum) {
        row->action = ACTION_SAME;
        return 0;
    }
    if (old->type == ENTRY_DIR) {
        row->action = ACTION_CONFLICT;
        row->reason = REASON_FOLDER;
        return 0;
    }
    if (old->type && !ours && !job->force)
        return compare(self, err);
    row->action = ACTION_SEND;
    row->reason = old->type && !ours ? REASON_FORCED : REASON_NONE;
    return job->dry_run ? 0 : send_whole(self, err);
}

int made_file_send(const struct sync_job *job, const struct made_file *file,
                   struct sync_outcome *outcome, struct error *err)
{
    struct sending self = {job, file, outcome, .notes_fd = -1};
    self.row = table_append(&outcome->table, file->name, strlen(file->name));
    if (!self.row)
        return error_set(err, ERR_NOMEM, "cannot send %s", file->name);
    int rc = forecast_and_open(&self, err);
    if (!rc)
        rc = open_notes(&self, err);
    self.row->in_scope = true;
    self.row->state[SIDE_NEAR] = (struct path_state){self.forecast.most_bytes, .type = ENTRY_FILE};
    if (!rc)
        rc = look_there(&self, err);
    if (!rc)
        rc = settle(&self, err);
    io_close(&self.notes_fd);
    return rc;
}
