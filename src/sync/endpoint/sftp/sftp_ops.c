/* Each op is a chain of steps. A step reads the replies to the one before, asks the next questions
 * and names its successor, so all the ops of a batch share their round trips. */
#include "sync/endpoint/sftp/sftp_endpoint.h"

#include "ssh/link/packet.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    /* An op holds a handle for two rounds. With eight batches at once, this keeps the server well
     * under the usual 1024 descriptors. */
    STARTS_PER_ROUND = 40,
    SMALLEST_PIECE_BYTES = 1024,
    SHORT_READS_MAX = 16,
    RECENT_S = 2,
    USUAL_UMASK = 022,
};

struct task;
typedef void step(struct task *task, const struct sftp_reply *replies);

struct task {
    struct sftp_endpoint *endpoint;
    struct batch *batch;
    struct op *op;
    struct sftp_round *round; /* the one being put together */
    size_t first_reply, reply_count;
    step *next; /* NULL once the op has its outcome */

    const char *partial, *temporary;
    const char *lock_name; /* unless NULL: the name that the temporary file takes on its way */
    const char *aside;     /* where the old file has moved: to its backup, or a temporary name */
    bool linked;           /* its backup is a second name of it instead */
    uint8_t *result;
    size_t piece_bytes;
    unsigned short_reads;
};

/* ---- What steps are made of ---- */

static void ask(struct task *task, enum sftp_request request, const char *path)
{
    sftp_ask_path(task->round, request, task->endpoint->base.root, path);
}

static void ask_open(struct task *task, const char *path, enum sftp_purpose purpose, int mode)
{
    sftp_ask_open(task->round, task->endpoint->base.root, path, purpose, mode);
}

static struct sftp_features features(const struct task *task)
{
    return sftp_client_features(task->endpoint->client);
}

/* Gives `from` the name `to`: by an extension, or with NULL by a rename that replaces nothing. */
static void ask_rename(struct task *task, const char *from, const char *to, const char *extension)
{
    sftp_ask(task->round, extension ? SFTP_EXTENDED : SFTP_RENAME);
    if (extension)
        packet_put_string(&task->round->requests, extension, strlen(extension));
    sftp_put_path(task->round, task->endpoint->base.root, from);
    sftp_put_path(task->round, task->endpoint->base.root, to);
}

static void ask_writes(struct task *task, struct cursor handle, uint64_t offset)
{
    struct bytes data = task->op->data;
    for (size_t at = 0; at < data.len; at += SFTP_PIECE_BYTES) {
        sftp_ask_handle(task->round, SFTP_WRITE, handle);
        packet_put_u64(&task->round->requests, offset + at);
        packet_put_string(&task->round->requests, data.data + at,
                          MIN_OF(data.len - at, SFTP_PIECE_BYTES));
    }
}

/* Gives `path` the wanted mode and mtime, and unless it is negative a size. */
static void ask_stamp(struct task *task, const char *path, int64_t size)
{
    const struct path_state *wanted = &task->op->wanted;
    int mask = task->endpoint->umask < 0 ? USUAL_UMASK : task->endpoint->umask;
    ask(task, SFTP_SETSTAT, path);
    sftp_put_attributes(task->round, (struct sftp_attributes){size, wanted->mode & 0777 & ~mask,
                                                              MAX_OF(wanted->mtime_s, 0)});
}

/* A failed op takes its temporary file with it. A partial file stays for the next attempt. */
static void fail(struct task *task, const struct error *why)
{
    op_fail(task->batch, task->op, why);
    if (task->temporary)
        ask(task, SFTP_REMOVE, task->temporary);
}

static void refuse(struct task *task, int code, const char *reason)
{
    struct error why;
    error_record(&why, code, 0, "%s %s", task->op->path, reason);
    fail(task, &why);
}

/* Fails the op, and returns true, if one of `count` replies is a failure. */
static bool failed(struct task *task, const struct sftp_reply *replies, size_t count,
                   const char *action)
{
    for (const struct sftp_reply *reply = replies; reply < replies + count; reply++) {
        struct error why;
        if (reply->status && !(reply->request == SFTP_READ && reply->status == SFTP_END)) {
            sftp_failure(reply, action, task->op->path, &why);
            fail(task, &why);
            return true;
        }
    }
    return false;
}

/* The same for the guard: a look at the op's path, which must show what is expected. */
static bool conflicts(struct task *task, const struct sftp_reply *look)
{
    if (look->status != SFTP_MISSING && failed(task, look, 1, "look at"))
        return true;
    if (path_state_unchanged(&look->state, &task->op->expected))
        return false;
    refuse(task, ERR_CONFLICT, "changed during the sync");
    return true;
}

/* We cannot see the server's clock. If it is ahead of ours, every later mtime may be its "now". */
static void report(struct op *op, const struct path_state *state)
{
    int64_t age_s = time(NULL) - state->mtime_s;
    op->seen = *state;
    op->racy = age_s <= RECENT_S;
    op->fresh = op->racy && age_s >= -RECENT_S;
}

static bool name_hidden(struct task *task, const char **name, bool partial)
{
    *name = sftp_hidden_path(task->endpoint, &task->batch->memory, task->op->path, partial);
    if (!*name)
        refuse(task, ERR_NOMEM, "cannot be written");
    return *name;
}

/* ---- Looking and reading ---- */

static bool is_trusted(const struct task *task)
{
    return strmap_find(&task->endpoint->trusted, task->op->path, strlen(task->op->path));
}

static void stat_followed(struct task *task, const struct sftp_reply *replies)
{
    if (sftp_follows(task->endpoint, replies))
        report(task->op, &replies->state);
}

static void stat_looked(struct task *task, const struct sftp_reply *replies)
{
    struct op *op = task->op;
    if (replies->status == SFTP_MISSING || failed(task, replies, 1, "look at"))
        return;
    report(op, &replies->state);
    if (op->seen.type == ENTRY_SYMLINK && is_trusted(task)) {
        ask(task, SFTP_STAT, op->path);
        task->next = stat_followed;
    }
}

static void link_read(struct task *task, const struct sftp_reply *replies)
{
    if (failed(task, replies, 2, "read the link"))
        return;
    struct cursor names = replies[0].body;
    struct sftp_name target;
    if (!sftp_next_name(&names, &target) || target.text.left > LINK_MAX_BYTES) {
        refuse(task, ERR_REFUSED, "is a link with too long a target");
        return;
    }
    memcpy(task->result, target.text.at, target.text.left);
    task->op->result.len = target.text.left;
    report(task->op, &replies[1].state);
}

static step file_opened;

/* The replies are to the reads, a stat and the close. */
static void file_read(struct task *task, const struct sftp_reply *replies)
{
    struct op *op = task->op;
    const struct sftp_reply *look = replies + task->reply_count - 2;
    if (failed(task, replies, task->reply_count - 1, "read"))
        return;
    report(op, &look->state);
    size_t got = task->piece_bytes;
    for (; replies < look && got == task->piece_bytes; replies++) {
        got = replies->status ? 0 : replies->body.left;
        memcpy(task->result + op->result.len, replies->body.at, got);
        op->result.len += got;
    }
    if (!got || op->result.len == op->length || op->offset + op->result.len >= op->seen.size)
        return;
    /* A server may give less than it is asked for, and a file may grow. */
    if (++task->short_reads > SHORT_READS_MAX) {
        refuse(task, ERR_IO, "arrives from the SFTP server in ever smaller pieces");
        return;
    }
    task->piece_bytes = MAX_OF(got, SMALLEST_PIECE_BYTES);
    ask_open(task, op->path, SFTP_FOR_READING, -1);
    task->next = file_opened;
}

static void file_opened(struct task *task, const struct sftp_reply *replies)
{
    const struct op *op = task->op;
    if (failed(task, replies, 1, "read"))
        return;
    for (uint64_t at = op->result.len; at < op->length; at += task->piece_bytes)
        sftp_ask_read(task->round, replies->body, op->offset + at,
                      MIN_OF(op->length - at, task->piece_bytes));
    sftp_ask_handle(task->round, SFTP_FSTAT, replies->body);
    sftp_ask_handle(task->round, SFTP_CLOSE, replies->body);
    task->next = file_read;
}

/* Opening would follow a link, and would hang the server on a FIFO. */
static void file_looked(struct task *task, const struct sftp_reply *replies)
{
    if (failed(task, replies, 1, "read"))
        return;
    if (replies->state.type != ENTRY_FILE) {
        refuse(task, ERR_REFUSED, "is not a regular file");
        return;
    }
    ask_open(task, task->op->path, SFTP_FOR_READING, -1);
    task->next = file_opened;
}

static void start_read(struct task *task)
{
    struct op *op = task->op;
    bool is_link = op->expected.type == ENTRY_SYMLINK;
    task->result = arena_alloc(&task->batch->memory, (is_link ? LINK_MAX_BYTES : op->length) + 1);
    task->piece_bytes = SFTP_PIECE_BYTES;
    op->result = (struct bytes){task->result, 0};
    if (!task->result) {
        refuse(task, ERR_NOMEM, "cannot be read");
        return;
    }
    if (is_link)
        ask(task, SFTP_READLINK, op->path);
    bool follow = !is_link && task->endpoint->follows_files && is_trusted(task);
    ask(task, follow ? SFTP_STAT : SFTP_LSTAT, op->path);
    task->next = is_link ? link_read : file_looked;
}

/* ---- Giving a temporary file its name ---- */

/* The replies are to the rename, and to a look at the path for telling what came of it. */
static void renamed(struct task *task, const struct sftp_reply *replies)
{
    const struct op *op = task->op;
    bool vacant = task->aside || op->expected.type == ENTRY_NONE;
    if (!replies[0].status) {
        if (task->aside && !op->backup)
            ask(task, SFTP_REMOVE, task->aside);
        /* Our lock may have been taken for abandoned, and have become someone else's. */
        task->temporary = NULL;
        if (task->lock_name && !replies[1].status &&
            !path_state_unchanged(&replies[1].state, &op->seen))
            refuse(task, ERR_CONFLICT, "changed during the sync");
    } else if (vacant && !replies[1].status) {
        refuse(task, ERR_CONFLICT, "changed during the sync");
    } else if (failed(task, replies, 1, "put in place") && task->aside) {
        ask_rename(task, task->aside, op->path, NULL);
    } else if (task->linked && path_state_unchanged(&replies[1].state, &op->expected)) {
        ask(task, SFTP_REMOVE, op->backup);
    }
}

static void ask_final_rename(struct task *task, bool replace)
{
    ask_rename(task, task->temporary, task->op->path, replace ? SFTP_POSIX_RENAME : NULL);
    ask(task, SFTP_LSTAT, task->op->path);
    task->next = renamed;
}

static void moved_aside(struct task *task, const struct sftp_reply *replies)
{
    if (!failed(task, replies, 1, "set aside"))
        ask_final_rename(task, false);
}

/* Until the next round trip, nothing has the op's name. So this is the last resort. */
static void move_aside(struct task *task)
{
    if ((task->aside = task->op->backup) || name_hidden(task, &task->aside, false)) {
        ask_rename(task, task->op->path, task->aside, NULL);
        task->next = moved_aside;
    }
}

static void backup_linked(struct task *task, const struct sftp_reply *replies)
{
    task->linked = !replies->status;
    if (task->linked)
        ask_final_rename(task, true);
    else
        move_aside(task);
}

/* The replies are to the rename, and to a look at the lock. */
static bool lock_failed(struct task *task, const struct sftp_reply *replies)
{
    if (!replies[0].status || replies[1].status)
        return failed(task, replies, 1, "put in place");
    struct error why;
    error_record(&why, ERR_CONFLICT, EBUSY, "cannot replace %s", task->op->path);
    fail(task, &why);
    return true;
}

/* The last replies are to what ask_last_looks asked. */
static void temporary_finished(struct task *task, const struct sftp_reply *replies)
{
    struct op *op = task->op;
    const struct sftp_reply *look = replies + task->reply_count - 1;
    const struct sftp_reply *finished = look - (task->lock_name ? 3 : 1);
    if (task->lock_name && !finished[1].status)
        task->temporary = task->lock_name;
    if (failed(task, replies, finished + 1 - replies, "write") || conflicts(task, look) ||
        (task->lock_name && lock_failed(task, finished + 1)))
        return;
    uint64_t size = op->kind == OP_COMMIT ? op->wanted.size : op->data.len;
    bool is_link = op->kind == OP_PUT && op->wanted.type == ENTRY_SYMLINK;
    if (!is_link && (finished->state.type != ENTRY_FILE || finished->state.size != size)) {
        refuse(task, ERR_DAMAGED, "arrived with the wrong size");
        return;
    }
    if (op->expected.type == ENTRY_DIR) {
        refuse(task, ERR_CONFLICT, "is a folder");
        return;
    }
    report(op, &finished->state);
    bool occupied = op->expected.type != ENTRY_NONE;
    if (!occupied || (!op->backup && features(task).posix_rename)) {
        ask_final_rename(task, occupied);
    } else if (features(task).posix_rename && features(task).hard_links) {
        ask_rename(task, op->path, op->backup, SFTP_HARD_LINK);
        task->next = backup_linked;
    } else {
        move_aside(task);
    }
}

/* The lock costs no round trip of its own, since a server takes requests in their order. */
static void ask_last_looks(struct task *task)
{
    ask(task, SFTP_LSTAT, task->temporary);
    if (task->lock_name) {
        ask_rename(task, task->temporary, task->lock_name, NULL);
        ask(task, SFTP_LSTAT, task->lock_name);
    }
    ask(task, SFTP_LSTAT, task->op->path);
    task->next = temporary_finished;
}

/* The mtime is set after the close, because a late write on Lustre would reset it. */
static void temporary_opened(struct task *task, const struct sftp_reply *replies)
{
    if (failed(task, replies, 1, "write"))
        return;
    ask_writes(task, replies->body, 0);
    sftp_ask_handle(task->round, SFTP_CLOSE, replies->body);
    ask(task, SFTP_SETSTAT, task->temporary);
    sftp_put_attributes(task->round,
                        (struct sftp_attributes){-1, -1, MAX_OF(task->op->wanted.mtime_s, 0)});
    ask_last_looks(task);
}

static void start_link(struct task *task)
{
    struct bytes target = task->op->data;
    if (!target.len || target.len > LINK_MAX_BYTES || memchr(target.data, 0, target.len)) {
        refuse(task, ERR_REFUSED, "is a link with no valid target");
    } else if (!features(task).symlinks) {
        refuse(task, ERR_UNSUPPORTED, "is a link, which this SFTP server cannot make safely");
    } else if (name_hidden(task, &task->temporary, false)) {
        sftp_ask(task->round, SFTP_SYMLINK);
        packet_put_string(&task->round->requests, target.data, target.len);
        sftp_put_path(task->round, task->endpoint->base.root, task->temporary);
        ask_last_looks(task);
    }
}

static void start_put(struct task *task)
{
    if (task->op->wanted.type == ENTRY_SYMLINK) {
        start_link(task);
    } else if (name_hidden(task, &task->temporary, false)) {
        ask_open(task, task->temporary, SFTP_FOR_CREATING, task->op->wanted.mode & 0777);
        task->next = temporary_opened;
    }
}

/* ---- Partial files ---- */

static void written(struct task *task, const struct sftp_reply *replies)
{
    failed(task, replies, task->reply_count, "write");
}

static void partial_opened(struct task *task, const struct sftp_reply *replies)
{
    if (failed(task, replies, 1, "write"))
        return;
    if (task->op->kind == OP_WRITE)
        ask_writes(task, replies->body, task->op->offset);
    sftp_ask_handle(task->round, SFTP_CLOSE, replies->body);
    task->next = written;
}

/* Its name can be foreseen, so somebody else may have put a link there. */
static void partial_looked(struct task *task, const struct sftp_reply *replies)
{
    struct op *op = task->op;
    if (op->kind == OP_BEGIN && replies->status == SFTP_MISSING) {
        ask_open(task, task->partial, SFTP_FOR_CREATING, 0600);
        task->next = partial_opened;
    } else if (failed(task, replies, 1, "write")) {
        return;
    } else if (replies->state.type != ENTRY_FILE) {
        refuse(task, ERR_REFUSED, "has something else in the place of its partial file");
    } else if (op->kind == OP_BEGIN) {
        op->seen = replies->state;
    } else if (replies->state.size < op->wanted.size) {
        refuse(task, ERR_DAMAGED, "arrived cut short");
    } else if (name_hidden(task, &task->temporary, false)) {
        /* OpenSSH's plain rename links and then unlinks. Were it stopped between the two, the next
         * transfer would take the finished file for its partial one, and write into it. */
        ask_rename(task, task->partial, task->temporary,
                   features(task).posix_rename ? SFTP_POSIX_RENAME : NULL);
        ask_stamp(task, task->temporary,
                  replies->state.size > op->wanted.size ? (int64_t)op->wanted.size : -1);
        ask_last_looks(task);
    }
}

static void removed(struct task *task, const struct sftp_reply *replies)
{
    struct error why;
    if (replies->request == SFTP_RMDIR && replies->status == SFTP_FAILED) {
        error_record(&why, ERR_IO, ENOTEMPTY, "cannot remove %s", task->op->path);
        fail(task, &why);
    } else if (replies->status != SFTP_MISSING) {
        failed(task, replies, 1, "remove");
    }
}

static void start_on_partial(struct task *task)
{
    if (!name_hidden(task, &task->partial, true))
        return;
    if (task->op->kind == OP_WRITE) {
        ask_open(task, task->partial, SFTP_FOR_WRITING, -1);
        task->next = partial_opened;
    } else if (task->op->kind == OP_DISCARD) {
        ask(task, SFTP_REMOVE, task->partial);
        task->next = removed;
    } else {
        ask(task, SFTP_LSTAT, task->partial);
        task->next = partial_looked;
    }
}

/* ---- Changing what is there ---- */

static void restamped(struct task *task, const struct sftp_reply *replies)
{
    if (!failed(task, replies, 2, "set the mode and time of"))
        report(task->op, &replies[1].state);
}

static void restamp_looked(struct task *task, const struct sftp_reply *replies)
{
    if (conflicts(task, replies))
        return;
    if (replies->state.type != ENTRY_FILE) {
        refuse(task, ERR_CONFLICT, "is not a regular file");
        return;
    }
    ask_stamp(task, task->op->path, -1);
    ask(task, SFTP_LSTAT, task->op->path);
    task->next = restamped;
}

static void open_folder_looked(struct task *task, const struct sftp_reply *replies)
{
    if (conflicts(task, replies))
        return;
    int mode = (replies->state.mode & task->op->wanted.mode) | replies->special_bits;
    ask(task, SFTP_SETSTAT, task->op->path);
    sftp_put_attributes(task->round, (struct sftp_attributes){-1, mode, -1});
    ask(task, SFTP_STAT, task->op->path);
    task->next = restamped;
}

static void put_back(struct task *task, const struct sftp_reply *replies)
{
    if (!failed(task, replies, 1, "take back from the trash"))
        refuse(task, ERR_CONFLICT, "changed during the sync");
}

/* The replies are to the rename, which took whatever had the name by then, and to a look at that.
 */
static void backed_up(struct task *task, const struct sftp_reply *replies)
{
    const struct op *op = task->op;
    if (failed(task, replies, 2, "remove") ||
        path_state_unchanged(&replies[1].state, &op->expected))
        return;
    ask_rename(task, op->backup, op->path, NULL);
    task->next = put_back;
}

static void removal_looked(struct task *task, const struct sftp_reply *replies)
{
    const struct op *op = task->op;
    if (replies->status == SFTP_MISSING || conflicts(task, replies))
        return;
    if (replies->state.type != ENTRY_DIR && op->backup) {
        ask_rename(task, op->path, op->backup, NULL);
        ask(task, SFTP_LSTAT, op->backup);
        task->next = backed_up;
    } else {
        ask(task, replies->state.type == ENTRY_DIR ? SFTP_RMDIR : SFTP_REMOVE, op->path);
        task->next = removed;
    }
}

/* ---- The batch ---- */

static void start(struct task *task, const struct sftp_reply *replies)
{
    (void)replies;
    enum op_kind kind = task->op->kind;
    bool replaces = (kind == OP_PUT || kind == OP_COMMIT) && task->op->expected.type != ENTRY_NONE;
    if (kind >= OP_HASH || task->op->basis) {
        refuse(task, ERR_UNSUPPORTED, "needs a computation that SFTP cannot do");
    } else if (replaces && !(task->lock_name = op_lock_path(task->batch, task->op->path))) {
        refuse(task, ERR_NOMEM, "cannot be written");
    } else if (kind == OP_READ) {
        start_read(task);
    } else if (kind == OP_PUT) {
        start_put(task);
    } else if (kind == OP_RESTAMP && task->op->expected.type == ENTRY_DIR) {
        ask(task, is_trusted(task) ? SFTP_STAT : SFTP_LSTAT, task->op->path);
        task->next = open_folder_looked;
    } else if (kind >= OP_BEGIN) {
        start_on_partial(task);
    } else {
        ask(task, SFTP_LSTAT, task->op->path);
        task->next = kind == OP_STAT      ? stat_looked
                     : kind == OP_RESTAMP ? restamp_looked
                                          : removal_looked;
    }
}

/* Takes every task that is under way one step further, and starts some more. */
static void advance(struct task *tasks, size_t count, const struct sftp_round *answered,
                    struct sftp_round *round)
{
    size_t starts = 0;
    for (struct task *task = tasks; task < tasks + count; task++) {
        step *now = task->next;
        if (!now || (now == start && starts == STARTS_PER_ROUND))
            continue;
        const struct sftp_reply *replies =
            now == start ? NULL : answered->replies + task->first_reply;
        task->next = NULL;
        task->round = round;
        task->first_reply = round->count;
        now(task, replies);
        task->reply_count = round->count - task->first_reply;
        starts += now == start && task->next && task->next != stat_looked &&
                  task->next != removal_looked; /* those two never hold a handle */
    }
}

int sftp_run_ops(struct sftp_endpoint *self, struct batch *batch, const bool *settled,
                 struct sftp_round *first, struct error *err)
{
    struct task *tasks = calloc(batch->count + 1, sizeof *tasks);
    if (!tasks)
        return error_set(err, ERR_NOMEM, "cannot ask the SFTP server");
    for (size_t i = 0; i < batch->count; i++)
        tasks[i] = (struct task){self, batch, &batch->ops[i], .next = settled[i] ? NULL : start};

    struct sftp_round second = {0}, *rounds[2] = {first, &second};
    int rc = 0;
    for (int now = 0; !rc; now = !now) {
        advance(tasks, batch->count, rounds[!now], rounds[now]);
        if (!rounds[now]->count)
            break;
        rc = sftp_client_exchange(self->client, rounds[now], err);
        sftp_round_clear(rounds[!now]);
    }
    sftp_round_free(&second);
    free(tasks);
    return rc;
}
