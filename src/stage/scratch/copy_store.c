#include "stage/scratch/copy_store.h"

#include "base/strmap.h"
#include "base/text.h"
#include "os/io.h"
#include "os/node/free_space.h"
#include "stage/scratch/output_notes.h"
#include "stage/scratch/staged_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define STORE_NAMES 10
#define LOCK_TURNS_MAX 3

enum standing {
    STANDING_OURS,
    STANDING_FREE,
    STANDING_TAKEN,
    STANDING_UNKNOWN, /* errno says why */
};

static enum standing standing_of(const char *store)
{
    struct stat st;
    if (lstat(store, &st))
        return errno == ENOENT ? STANDING_FREE : STANDING_UNKNOWN;
    bool private = S_ISDIR(st.st_mode) && st.st_uid == geteuid() && !(st.st_mode & 077);
    return private ? STANDING_OURS : STANDING_TAKEN;
}

int copy_store_find(const char *scratch, bool existing_only, struct name_list *out,
                    struct error *err)
{
    unsigned long uid = geteuid();
    struct name_list vacant = {0};
    int rc = 0;
    for (int i = 0; !rc && i < STORE_NAMES; i++) {
        struct own_path name =
            i ? own_path("hpcstage-%lu-%d", uid, i) : own_path("hpcstage-%lu", uid);
        struct own_path store = own_path_in(scratch, name.text);
        enum standing standing = standing_of(store.text);
        if (standing == STANDING_UNKNOWN && !existing_only)
            rc = error_sys(err, errno, "cannot look at %s", store.text);
        if (standing == STANDING_OURS && !name_list_has(out, store.text))
            name_list_add(out, store.text);
        if (standing == STANDING_FREE && !existing_only)
            name_list_add(&vacant, store.text);
    }
    for (size_t i = 0; i < vacant.count; i++)
        name_list_add(out, vacant.items[i]);
    out->failed |= vacant.failed;
    name_list_free(&vacant);
    return rc ? rc : name_list_check(out, err);
}

/* The store stays when it is empty: removing it would let another user slip in under its name
 * between this check and a task's use of it. */
int copy_store_make(const char *store, struct error *err)
{
    int rc = standing_of(store) == STANDING_FREE ? io_make_dirs(store, 0700, err) : 0;
    if (rc || standing_of(store) == STANDING_OURS)
        return rc;
    (void)error_set(err, ERR_REFUSED, "%s is not a private folder of yours", store);
    return error_hint(err, "run the command again, or set HPCSTAGE_SCRATCH to another folder");
}

bool copy_store_has(const char *store, const struct staged_source *staged)
{
    return !access(own_path_in(store, staged_copy_id(staged).text).text, F_OK);
}

/* One pass over the copies of a store, least recently used first. */
struct store_pass {
    const struct staged_source *spared; /* these are left out */
    size_t spared_count;
    int (*visit)(struct store_pass *pass, struct staged_copy *copy, struct error *err);
    void *context;
    bool over;
};

static int visit_copies(const char *store, struct store_pass *pass, struct error *err)
{
    struct name_list ids;
    struct strmap spared = {0};
    int rc = staged_copy_list(store, &ids, err);
    for (size_t i = 0; !rc && i < pass->spared_count; i++) {
        struct own_path id = staged_copy_id(&pass->spared[i]);
        if (!strmap_add(&spared, id.text, strlen(id.text)))
            rc = error_set(err, ERR_NOMEM, "cannot read %s", store);
    }
    for (size_t i = 0; !rc && !pass->over && i < ids.count; i++) {
        struct staged_copy copy;
        if (strmap_find(&spared, ids.items[i], strlen(ids.items[i])))
            continue;
        staged_copy_open(&copy, store, ids.items[i]);
        rc = pass->visit(pass, &copy, err);
        staged_copy_close(&copy);
    }
    strmap_free(&spared);
    name_list_free(&ids);
    return rc;
}

static int is_unheld(const struct staged_copy *copy, bool *unheld, struct error *err)
{
    struct lease_holder holder;
    int rc = copy->lock ? lease_find_live(copy->dir.text, 0, &holder, err) : 0;
    *unheld = !rc && copy->lock && !holder.text[0];
    return rc;
}

/* Delivers the output that is due. Afterwards the copy may go unless it is `shared` or `stuck`. */
static int settle(const struct staged_copy *copy, struct settlement *settlement, struct error *err)
{
    bool unheld;
    int rc = is_unheld(copy, &unheld, err);
    settlement->shared = !unheld;
    if (rc || (settlement->shared && !settlement->ended))
        return rc;
    return output_notes_settle(copy, settlement, err);
}

static int remove_if_free(struct staged_copy *copy, const struct staging *staging,
                          struct error *err)
{
    struct settlement settlement = {staging};
    int rc = settle(copy, &settlement, err);
    return rc || settlement.shared || settlement.stuck ? rc : staged_copy_remove(copy, err);
}

/* Tasks that start together must all come to the same sum, so a copy that one of them is looking at
 * is not passed over. It is waited for, unless it is unfinished. */
static int lock_unless_unfinished(struct staged_copy *copy, const struct staging *staging,
                                  struct error *err)
{
    struct lock_wait wait = {staging->cancel, staging->progress, copy->dir.text};
    return staged_copy_lock(copy, access(copy->receipt_path.text, F_OK) ? NULL : &wait, err);
}

static int add_if_unheld(struct store_pass *pass, struct staged_copy *copy, struct error *err)
{
    struct source_size *sum = pass->context;
    bool unheld = false;
    int rc = lock_unless_unfinished(copy, pass->spared->staging, err);
    if (!rc)
        rc = is_unheld(copy, &unheld, err);
    if (unheld && !output_notes_look_stuck(copy)) {
        struct source_size size = staged_copy_size(copy);
        sum->bytes += size.bytes;
        sum->inodes += size.inodes;
    }
    return rc;
}

int copy_store_reclaimable(const char *store, const struct staged_source *sources, size_t count,
                           struct source_size *out, struct error *err)
{
    *out = (struct source_size){0};
    return visit_copies(store, &(struct store_pass){sources, count, add_if_unheld, out}, err);
}

static int clear_one(struct store_pass *pass, struct staged_copy *copy, struct error *err)
{
    (void)pass;
    int rc = staged_copy_lock(copy, NULL, err);
    if (!rc && copy->lock)
        rc = publish_sweep(&copy->destination, err);
    return rc || !access(copy->receipt_path.text, F_OK) ? rc : remove_if_free(copy, NULL, err);
}

int copy_store_clear_leftovers(const char *store, struct error *err)
{
    return visit_copies(store, &(struct store_pass){.visit = clear_one}, err);
}

/* All that one command stages. */
struct request {
    const char *store;
    char *const *fallbacks;
    struct staged_source *sources;
    size_t count;
    struct lease lease;
    struct buf lease_file;
    struct lease_name lease_name;
    atomic_bool has_leases;
};

struct eviction {
    const struct source_size *need; /* NULL for as much as can be had */
    uint64_t count;
};

static int evict_one(struct store_pass *pass, struct staged_copy *copy, struct error *err)
{
    struct eviction *eviction = pass->context;
    struct free_space space;
    int rc = free_space_measure(copy->store, &space, err);
    if (rc)
        return rc;
    /* Memory is short for good: what other jobs left on a tmpfs was never charged to this one. */
    enum shortage shortage =
        eviction->need ? free_space_judge(&space, eviction->need) : SHORT_OF_BYTES;
    pass->over = shortage == SHORT_OF_NOTHING || shortage == SHORT_OF_MEMORY;
    if (pass->over)
        return 0;

    const struct staging *staging = pass->spared->staging;
    struct settlement settlement = {staging};
    rc = lock_unless_unfinished(copy, staging, err);
    if (!rc)
        rc = settle(copy, &settlement, err);
    if (rc || settlement.shared || settlement.stuck)
        return rc;
    progress_notice(staging->progress, NOTICE_INFO,
                    "making room: removing %s (%s), which no job holds", copy->dir.text,
                    text_size(staged_copy_size(copy).bytes).text);
    eviction->count++;
    return staged_copy_remove(copy, err);
}

static int evict(const struct request *request, struct eviction *eviction, struct error *err)
{
    /* Each of a thousand sources would otherwise list the copies of all the others. */
    struct free_space space;
    int rc = free_space_measure(request->store, &space, err);
    if (rc || (eviction->need && !free_space_judge(&space, eviction->need)))
        return rc;
    return visit_copies(request->store,
                        &(struct store_pass){request->sources, request->count, evict_one, eviction},
                        err);
}

static int make_folder(const struct staged_copy *copy, struct error *err)
{
    if (mkdir(copy->dir.text, 0700) && errno != EEXIST)
        return error_sys(err, errno, "cannot create %s", copy->dir.text);
    return publish_sweep(&copy->destination, err);
}

/* Spares each task and each later job from finding out for itself that the data does not fit. */
static int follow_others(const struct request *request, const struct staged_source *staged,
                         struct error *err)
{
    for (char *const *store = request->fallbacks; *store && !staged->size.exact; store++) {
        if (copy_store_has(*store, staged)) {
            (void)error_set(err, ERR_REFUSED, "%s has a copy elsewhere", staged->operand);
            err->sys = ENOSPC;
            return ERR_REFUSED;
        }
    }
    return 0;
}

/* A copy that nobody holds is replaced. One that is in use is mended file by file instead, so that
 * its path stays the same and its readers lose nothing. */
static int make_copy(const struct request *request, struct staged_copy *copy,
                     struct staged_source *staged, bool unheld, struct error *err)
{
    int rc = staged_source_measure(staged, err);
    if (!rc && unheld)
        rc = follow_others(request, staged, err);
    if (!rc && unheld)
        rc = staged_copy_empty(copy, err);
    /* Eviction waits only for copies with a receipt. Ours has none now, so no cycle can form. */
    if (!rc && unheld)
        rc = evict(request, &(struct eviction){.need = &staged->size}, err);
    return rc ? rc : publish(&copy->destination, copy->lock, staged, err);
}

static int refuse_altered(const struct staged_copy *copy, struct error *err)
{
    (void)error_set(err, ERR_CONFLICT, "%s was written in, and has to stay", copy->dir.text);
    err->sys = ETXTBSY;
    return ERR_CONFLICT;
}

bool copy_store_met_altered_copy(const struct error *err)
{
    return err->sys == ETXTBSY;
}

/* Makes the copy whole, and free of what those who have left wrote in it. */
static int prepare_copy(const struct request *request, struct staged_copy *copy,
                        struct staged_source *staged, struct error *err)
{
    unsigned findings;
    int rc = publish_find(&copy->destination, staged, &findings, err);
    if (rc || (staged->reused && !findings))
        return rc;

    struct settlement settlement = {staged->staging};
    if ((rc = settle(copy, &settlement, err)))
        return rc;
    /* Mending would undo a change under the job that made it. */
    if (settlement.stuck ||
        (settlement.shared && (findings & (MANIFEST_TOUCHED | MANIFEST_UNKNOWN))))
        return refuse_altered(copy, err);
    staged->reused &= !access(copy->receipt_path.text, F_OK);
    return staged->reused ? 0 : make_copy(request, copy, staged, !settlement.shared, err);
}

static int lease_copy(const struct request *request, struct staged_copy *copy,
                      struct staged_source *staged, struct error *err)
{
    const struct staging *staging = staged->staging;
    struct lock_wait wait = {staging->cancel, staging->progress, staged->name};
    struct error ignored;
    int rc = staged_copy_lock(copy, &wait, err);
    if (rc)
        return rc;
    rc = make_folder(copy, err);
    if (!rc)
        rc = prepare_copy(request, copy, staged, err);
    if (!rc)
        rc = output_notes_add(copy, &request->lease, &request->lease_name,
                              staging->folder ? staging->folder : "", err);
    if (!rc)
        rc = publish_note(&copy->destination, request->lease_name.text, &request->lease_file, err);
    if (!rc)
        rc = lock_confirm(copy->lock, err);

    if (!rc)
        (void)utimensat(AT_FDCWD, copy->receipt_path.text, NULL, 0); /* it only orders evictions */
    else if (!staged->reused && !copy_store_met_altered_copy(err) && !lock_was_lost(err))
        (void)remove_if_free(copy, staging, &ignored);
    return rc;
}

static int attempt(const struct request *request, struct staged_source *staged, struct error *err)
{
    const struct staging *staging = staged->staging;
    for (int turns = 1;;) {
        struct own_path id = staged_copy_id(staged);
        struct staged_copy copy;
        staged_copy_open(&copy, request->store, id.text);
        int rc = lease_copy(request, &copy, staged, err);
        staged_copy_close(&copy);
        if (rc && copy_store_met_altered_copy(err) && !staging->in_step && !*staging->cancel) {
            progress_notice(staging->progress, NOTICE_INFO, "%s; taking another copy",
                            err->message);
            staged->copies_passed++;
        } else if (!rc || !lock_was_lost(err) || !staged->repeatable || ++turns > LOCK_TURNS_MAX) {
            return rc;
        }
    }
}

static int stage_one(const struct request *request, struct staged_source *staged, struct error *err)
{
    int rc = attempt(request, staged, err);
    if (rc != ERR_IO || !free_space_ran_out(err) || !staged->repeatable)
        return rc;

    /* A compressed stream does not tell its size, and neighbours take room too. */
    struct eviction everything = {0};
    struct error ignored;
    if (evict(request, &everything, &ignored) || !everything.count)
        return rc;
    return attempt(request, staged, err);
}

static int stage_and_explain(void *context, struct staged_source *staged, struct error *err)
{
    struct request *request = context;
    int rc = stage_one(request, staged, err);
    staged_source_suspend(staged);
    if (rc)
        (void)staged_source_name_in_error(staged, err);
    else
        request->has_leases = true;
    if (rc == ERR_IO && err->sys == ENOSPC && !staged->size.exact)
        (void)error_hint(err,
                         "name a larger folder in HPCSTAGE_SCRATCH, or convert the source with "
                         "`hpcstage pack`: a pack tells its size, so a place is chosen that fits");
    return rc;
}

int copy_store_stage(char *const *stores, struct staged_source *sources, size_t count,
                     enum lease_kind kind, uint64_t token, struct error *err)
{
    const char *store = stores[0];
    struct request request = {store, stores + 1, sources, count, .lease_name = lease_name(token)};
    struct error ignored;
    lease_describe(kind, &request.lease);
    lease_encode(&request.lease, &request.lease_file);

    int rc = copy_store_make(store, err);
    if (!rc)
        rc = staged_source_each(sources, count, stage_and_explain, &request, err);
    if (rc && request.has_leases)
        (void)copy_store_release(store, sources->staging, token, false, &(bool){false}, &ignored);
    buf_free(&request.lease_file);
    return rc;
}

struct release {
    const struct staging *staging;
    struct lease_name name;
    bool keep, stuck;
};

static int release_one(struct store_pass *pass, struct staged_copy *copy, struct error *err)
{
    struct release *release = pass->context;
    struct settlement settlement = {release->staging, &release->name};
    struct own_path path = own_path_in(copy->dir.text, release->name.text);
    struct lock_wait wait = {NULL, release->staging->progress, copy->dir.text};
    if (access(path.text, F_OK))
        return 0;
    int rc = staged_copy_lock(copy, &wait, err);
    if (!rc && unlink(path.text) && errno != ENOENT)
        rc = error_sys(err, errno, "cannot remove %s", path.text);
    if (!rc)
        rc = settle(copy, &settlement, err);
    release->stuck |= settlement.own_stuck;
    return rc || release->keep || settlement.shared || settlement.stuck
               ? rc
               : staged_copy_remove(copy, err);
}

int copy_store_release(const char *store, const struct staging *staging, uint64_t token, bool keep,
                       bool *stuck, struct error *err)
{
    struct release release = {staging, lease_name(token), keep};
    int rc =
        visit_copies(store, &(struct store_pass){.visit = release_one, .context = &release}, err);
    *stuck |= release.stuck;
    return rc;
}

struct cleaner {
    const struct staging *staging;
    struct clean_totals *total;
    size_t reach; /* as in lease.h */
};

static int narrow_reach(struct store_pass *pass, struct staged_copy *copy, struct error *err)
{
    return lease_narrow_reach(copy->dir.text, &((struct cleaner *)pass->context)->reach, err);
}

static int clean_one(struct store_pass *pass, struct staged_copy *copy, struct error *err)
{
    const struct cleaner *cleaner = pass->context;
    struct progress *progress = cleaner->staging->progress;
    struct lease_holder holder = {"another hpcstage"};
    if (*cleaner->staging->cancel)
        return error_set(err, ERR_CANCELLED, "stopped");
    int rc = lock_unless_unfinished(copy, cleaner->staging, err);
    if (!rc && copy->lock)
        rc = lease_find_live(copy->dir.text, cleaner->reach, &holder, err);
    if (rc || access(copy->dir.text, F_OK))
        return rc;

    struct settlement settlement = {cleaner->staging, .cleaning = true, .shared = holder.text[0]};
    if (copy->lock && (rc = output_notes_settle(copy, &settlement, err)))
        return rc;
    if (settlement.shared || settlement.stuck) {
        if (settlement.shared && !cleaner->total->first_pass)
            progress_notice(progress, NOTICE_INFO, "kept %s: %s is using it", copy->dir.text,
                            holder.text);
        if (!cleaner->total->first_pass)
            ++*(settlement.stuck ? &cleaner->total->stuck : &cleaner->total->in_use);
        return copy->lock ? publish_sweep(&copy->destination, err) : 0;
    }
    progress_notice(progress, NOTICE_DETAIL, "removing %s", copy->dir.text);
    cleaner->total->removed++;
    cleaner->total->bytes += staged_copy_size(copy).bytes;
    return staged_copy_remove(copy, err);
}

int copy_store_clean(const struct name_list *stores, const struct staging *staging,
                     struct clean_totals *total, struct error *err)
{
    struct cleaner cleaner = {staging, total, LEASE_ANCESTORS_MAX};
    struct store_pass pass = {.visit = narrow_reach, .context = &cleaner};
    int rc = 0;
    for (size_t i = 0; !rc && i < stores->count; i++)
        rc = visit_copies(stores->items[i], &pass, err);
    pass.visit = clean_one;
    for (size_t i = 0; !rc && i < stores->count; i++)
        rc = visit_copies(stores->items[i], &pass, err);
    return rc;
}
