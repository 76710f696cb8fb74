/* A note is named "output." and the rest of its lease's name. Its mtime tells when that was taken.
 * It holds the folder as a string of base/buf.h, and then what the lease holds. */
#include "stage/scratch/output_notes.h"

#include "os/io.h"
#include "os/node/slurm.h"
#include "os/platform.h"
#include "stage/scratch/output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOTE_PREFIX "output."
#define FILE_LIMIT_BYTES (1 << 20)

struct output_note {
    const char *name;
    struct buf file;
    const char *folder; /* "" if the note is damaged */
    uint64_t job;
    bool by_extract;
    int64_t since_ns;
    bool leased;  /* its lease is still there */
    bool will_go; /* and its holder can be counted on to settle it */
    bool own, due;
};

struct output_notes {
    struct name_list names;
    struct output_note *items; /* the caller's own first, then the newest */
    size_t count;
};

int output_notes_add(const struct staged_copy *copy, const struct lease *lease,
                     const struct lease_name *name, const char *folder, struct error *err)
{
    struct buf holder = {0}, note = {0};
    lease_encode(lease, &holder);
    buf_put_string(&note, folder);
    buf_put(&note, holder.data, holder.len);
    note.failed |= holder.failed;

    /* Where no manifest has outwaited the last member's time, that could pass for output. */
    int64_t now_ns;
    int rc = access(copy->receipt_path.text, F_OK)
                 ? manifest_await_tick(copy->dir.text, &now_ns, err)
                 : 0;
    struct own_path file = own_path(NOTE_PREFIX "%s", name->text + strlen(LEASE_PREFIX));
    if (!rc)
        rc = publish_note(&copy->destination, file.text, &note, err);
    buf_free(&holder);
    buf_free(&note);
    return rc;
}

/* Whether the lease with this end of its name was taken under the token of `ended`, on any host. */
static bool has_token(const char *suffix, const struct lease_name *ended)
{
    return ended && !strncmp(suffix, ended->text + strlen(LEASE_PREFIX), strcspn(suffix, "-") + 1);
}

static int read_note(const struct staged_copy *copy, const char *name,
                     const struct settlement *settlement, struct output_note *note,
                     struct error *err)
{
    const char *suffix = name + strlen(NOTE_PREFIX);
    note->folder = "";
    note->name = name;
    struct own_path path = own_path_in(copy->dir.text, name);
    struct stat st;
    if (lstat(path.text, &st))
        return error_sys(err, errno, "cannot look at %s", path.text);
    int rc = io_read_file(AT_FDCWD, path.text, FILE_LIMIT_BYTES, &note->file, err);
    if (rc)
        return rc;

    struct cursor in = cursor_over(note->file.data, note->file.len);
    struct timespec since = platform_mtime(&st);
    struct lease lease;
    note->folder = cursor_string(&in);
    if (in.failed || lease_decode(in.at, in.left, &lease))
        lease = (struct lease){.kind = LEASE_RUN};
    note->job = lease.job;
    note->by_extract = lease.kind == LEASE_EXTRACT;
    note->since_ns = (int64_t)((uint64_t)since.tv_sec * 1000000000 + (uint64_t)since.tv_nsec);
    note->leased = !access(own_path("%s/" LEASE_PREFIX "%s", copy->dir.text, suffix).text, F_OK);

    bool sibling = has_token(suffix, settlement->ended);
    bool runs = lease.process_count && liveness_same_space(lease.space, liveness_space()) &&
                liveness_process_lives(lease.processes[0]);
    note->will_go = note->leased && note->job && (note->by_extract || sibling || runs);
    note->own = settlement->cleaning ? note->by_extract && note->job == slurm_job_id() : sibling;
    note->due = !settlement->shared || (note->own && !note->leased);
    return 0;
}

static int compare_notes(const void *a, const void *b)
{
    const struct output_note *x = a, *y = b;
    if (x->own != y->own)
        return y->own - x->own;
    return (x->since_ns < y->since_ns) - (x->since_ns > y->since_ns);
}

static int read_notes(const struct staged_copy *copy, const struct settlement *settlement,
                      struct output_notes *notes, struct error *err)
{
    *notes = (struct output_notes){0};
    int rc = name_list_read(copy->dir.text, NOTE_PREFIX, &notes->names, err);
    if (!rc && !(notes->items = calloc(notes->names.count + 1, sizeof *notes->items)))
        rc = error_set(err, ERR_NOMEM, "cannot read %s", copy->dir.text);
    for (size_t i = 0; !rc && i < notes->names.count; i++)
        if (lease_is_named(notes->names.items[i], NOTE_PREFIX))
            rc = read_note(copy, notes->names.items[i], settlement, &notes->items[notes->count++],
                           err);
    if (!rc)
        qsort(notes->items, notes->count, sizeof *notes->items, compare_notes);
    return rc;
}

static void free_notes(struct output_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        buf_free(&notes->items[i].file);
    name_list_free(&notes->names);
    free(notes->items);
}

/* Such notes get one delivery between them. */
static bool are_alike(const struct output_note *a, const struct output_note *b)
{
    return a->job == b->job && a->by_extract == b->by_extract && !strcmp(a->folder, b->folder);
}

/* The tasks of one job leave it to the last of them, or each would copy the files of all. */
static bool leave_to_siblings(struct output_notes *notes)
{
    bool any_due = false;
    for (struct output_note *note = notes->items; note < notes->items + notes->count; note++) {
        for (size_t i = 0; note->due && !note->leased && i < notes->count; i++)
            note->due = !notes->items[i].will_go || !are_alike(note, &notes->items[i]);
        any_due |= note->due;
    }
    return any_due;
}

static struct output_delivery plan_delivery(const struct output_notes *notes,
                                            const struct output_note *note,
                                            const struct settlement *settlement)
{
    struct output_delivery delivery = {note->folder, note->job, note->since_ns, settlement->shared,
                                       !settlement->shared && !settlement->stuck};
    for (size_t i = 0; i < notes->count; i++) {
        const struct output_note *other = &notes->items[i];
        if (other->due && are_alike(note, other))
            delivery.since_ns = MIN_OF(delivery.since_ns, other->since_ns);
        else if (other->due)
            delivery.last = false;
    }
    return delivery;
}

/* Returns whether the notes may go. */
static bool deliver(const struct staged_copy *copy, struct output_files *files,
                    const struct output_delivery *delivery, const struct staging *staging)
{
    struct error err;
    if (!staging)
        return !output_files_wait(files, delivery);
    if (!output_files_deliver(files, delivery, staging->progress, &err))
        return true;
    if (staging->force) {
        progress_notice(staging->progress, NOTICE_WARNING, "giving up the files written in %s: %s",
                        copy->dir.text, err.message);
        return true;
    }
    progress_notice(staging->progress, NOTICE_WARNING,
                    "cannot move the files written in %s/%s: %s; they stay there. `hpcstage clean` "
                    "on this node tries again, and with --force gives them up",
                    copy->dir.text, copy->destination.folder, err.message);
    return false;
}

static int settle_all(const struct staged_copy *copy, struct output_notes *notes,
                      struct output_files *files, struct settlement *settlement, struct error *err)
{
    struct output_note *end = notes->items + notes->count;
    for (const struct output_note *note = notes->items; note < end; note++) {
        if (!note->due)
            continue;
        struct output_delivery delivery = plan_delivery(notes, note, settlement);
        bool done = !files || deliver(copy, files, &delivery, settlement->staging);
        settlement->stuck |= !done;
        settlement->own_stuck |= !done && note->own;
        /* An older note's delivery would take these files too, to a folder that is not theirs. */
        if (!done && !settlement->shared)
            return 0;
        for (struct output_note *other = notes->items; other < end; other++) {
            if (!other->due || !are_alike(note, other))
                continue;
            other->due = false;
            struct own_path path = own_path_in(copy->dir.text, other->name);
            if (done && unlink(path.text) && errno != ENOENT)
                return error_sys(err, errno, "cannot remove %s", path.text);
        }
    }
    return 0;
}

/* A program may write beside its data, as in "{}.cache", which for a source without a top folder is
 * among our own files. This moves that in with the members, where it is found as output. */
static int gather_strays(const struct staged_copy *copy, struct error *err)
{
    struct name_list names;
    struct own_path data = own_path_in(copy->dir.text, copy->destination.folder);
    int rc = name_list_read(copy->dir.text, "", &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        const char *name = names.items[i];
        if (!strcmp(name, copy->destination.folder) || !strcmp(name, copy->destination.receipts) ||
            tree_is_temp_name(name) || lease_is_named(name, LEASE_PREFIX) ||
            lease_is_named(name, NOTE_PREFIX))
            continue;
        (void)mkdir(data.text, 0777); /* in case this is that folder, renamed */
        struct own_path from = own_path_in(copy->dir.text, name), to = own_path_in(data.text, name);
        for (int n = 2; !rc && platform_rename_new(AT_FDCWD, from.text, AT_FDCWD, to.text); n++) {
            if (errno != EEXIST)
                rc = error_sys(err, errno, "cannot move %s", from.text);
            to = own_path("%s/%s-%d", data.text, name, n);
        }
    }
    name_list_free(&names);
    return rc;
}

int output_notes_settle(const struct staged_copy *copy, struct settlement *settlement,
                        struct error *err)
{
    struct output_notes notes;
    struct output_files *files = NULL;
    int cpus = settlement->staging ? settlement->staging->options.jobs : 1;
    int rc = read_notes(copy, settlement, &notes, err);
    if (!rc && notes.count && !settlement->shared)
        rc = gather_strays(copy, err);
    if (!rc && (settlement->shared ? leave_to_siblings(&notes) : notes.count > 0) &&
        !(rc = output_files_find(copy, cpus, &files, err)))
        rc = settle_all(copy, &notes, files, settlement, err);
    output_files_free(files);
    free_notes(&notes);
    return rc;
}

bool output_notes_look_stuck(const struct staged_copy *copy)
{
    struct output_notes notes;
    struct error ignored;
    bool barred = read_notes(copy, &(struct settlement){0}, &notes, &ignored);
    for (size_t i = 0; !barred && i < notes.count; i++)
        barred = access(notes.items[i].folder, W_OK);
    free_notes(&notes);
    struct settlement look = {0};
    return barred && (output_notes_settle(copy, &look, &ignored) || look.stuck);
}
