#include "stage/out/out_node.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/liveness.h"
#include "os/node/slurm.h"
#include "os/platform.h"
#include "os/state_dir.h"
#include "os/ticker.h"
#include "stage/out/out_claim.h"
#include "stage/out/out_delivery.h"
#include "stage/out/out_lightning.h"
#include "stage/out/out_slot.h"
#include "stage/publish/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SETTLE_VARIABLE "HPCSTAGE_OUT_SETTLE_MS"
#define SETTLE_MS 10000
#define SETTLE_LEAST_MS 100
#define TICKS_IN_SETTLE 20
#define LISTING_SHARE 150 /* without events, listing takes one part in so many of the time */
#define LAST_TURNS 3
#define CLOSING_MS 2000 /* for what the command left running to close its files */
#define CLOCK_STEP_NS 20000000

struct out_node {
    struct out_settings settings;
    struct out_slot slot;
    struct out_note note;
    struct out_table table;
    struct out_delivery delivery;
    struct out_events *events;
    uint64_t settle_ms;

    struct ticker ticker; /* it has all of the above while it runs */
    bool needs_listing, noted_pending, failing;
    int64_t taken_ns; /* when the events last were, by the wall clock */
    uint64_t next_listing_ms, next_delivery_ms;
};

static int64_t wall_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static struct out_node *new_node(const struct out_settings *settings, const char *store,
                                 const char *name, struct error *err)
{
    struct out_node *node = calloc(1, sizeof *node);
    if (!node) {
        error_record(err, ERR_NOMEM, 0, "cannot open %s/%s", store, name);
        return NULL;
    }
    node->settings = *settings;
    node->settle_ms = MAX_OF(platform_env_number(SETTLE_VARIABLE, SETTLE_MS), SETTLE_LEAST_MS);
    out_slot_locate(&node->slot, store, name);
    node->table.root = node->slot.results.text;
    return node;
}

static void free_node(struct out_node *node)
{
    if (!node)
        return;
    ticker_stop(&node->ticker);
    out_events_stop(node->events);
    out_delivery_close(&node->delivery);
    out_table_free(&node->table);
    strmap_free(&node->note.doubted);
    out_slot_close(&node->slot);
    free(node);
}

static int open_delivery(struct out_node *node, struct error *err)
{
    const struct out_place *place = &node->note.place;
    node->table.home = place->is_pack ? NULL : place->path.text;
    node->delivery = (struct out_delivery){
        .table = &node->table,
        .dir = place->path,
        .shown = place->path.text,
        .work = node->slot.dir.text,
        .record = "sync",
        .label = node->note.label.text,
        .hideout = out_claim_hideout(place, node->note.label.text),
        .cpus = node->settings.cpus,
        .progress = node->settings.progress,
    };
    return out_delivery_open(&node->delivery, err);
}

/* ---- While the command runs ---- */

static struct out_moment moment_of(const struct out_node *node, struct out_ending ending)
{
    int signal = 0;
    uint64_t signal_ms = node->settings.signal_ms ? node->settings.signal_ms(&signal) : 0;
    ending.signal_ms = MAX_OF(ending.signal_ms, signal_ms);
    ending.urgent = signal == SIGTERM;
    return (struct out_moment){platform_now_ms(), node->settle_ms, ending};
}

static void take_events(struct out_node *node)
{
    node->taken_ns = wall_clock_ns() - CLOCK_STEP_NS;
    if (node->events && !out_events_take(node->events, out_table_hear, &node->table))
        node->needs_listing = true;
    node->needs_listing |= node->table.failed;
}

/* Brings the table up to date after that. What cannot be read does not hold up the rest. */
static int catch_up(struct out_node *node, bool last, struct error *err)
{
    struct out_moment moment = moment_of(node, (struct out_ending){0});
    uint64_t settle_ms = out_settle_ms(&moment);
    int rc = 0;
    if (last || (node->needs_listing &&
                 (moment.now_ms >= node->next_listing_ms || settle_ms < node->settle_ms))) {
        rc = out_table_list(&node->table, moment.now_ms, err);
        uint64_t pause_ms = (platform_now_ms() - moment.now_ms) * LISTING_SHARE;
        node->next_listing_ms =
            moment.now_ms + MIN_OF(MAX_OF(pause_ms, settle_ms / 10), settle_ms * 3 / 2);
        node->needs_listing = rc;
        rc = rc && err->sys != ENOENT ? rc : 0;
    }
    if (!node->needs_listing)
        node->note.looked_ns = node->taken_ns;
    uint64_t examine_ms = last ? UINT64_MAX : moment.now_ms - MIN_OF(settle_ms / 2, moment.now_ms);
    int look_rc =
        out_table_look(&node->table, moment.now_ms, examine_ms, rc ? &(struct error){0} : err);
    return rc ? rc : look_rc;
}

static int catch_up_wholly(struct out_node *node, struct error *err)
{
    take_events(node);
    return catch_up(node, true, err);
}

/* Tells whoever finds the slot after a SIGKILL what would have been set aside. */
static int write_note(struct out_node *node, struct out_ending ending, struct error *err)
{
    struct out_moment moment = moment_of(node, ending);
    (void)out_choose_files(&node->table, &moment);
    node->noted_pending = node->table.pending_count;
    return out_slot_write_note(&node->slot, &node->note, &node->table, err);
}

static struct out_ending killed_now(void)
{
    return (struct out_ending){
        .ended_ms = platform_now_ms(), .status = 128 + SIGKILL, .signal = SIGKILL};
}

static void tell_of_trouble(struct out_node *node, int rc, const struct error *err)
{
    if (rc && !node->failing)
        progress_notice(node->settings.progress, NOTICE_WARNING,
                        "%s; the results wait on the node, and will be tried again", err->message);
    else if (!rc && node->failing)
        progress_notice(node->settings.progress, NOTICE_INFO, "the results reach %s again",
                        node->note.place.path.text);
    node->failing = rc;
}

static void tick(void *context)
{
    struct out_node *node = context;
    struct error err, ignored;
    take_events(node);
    /* All that is meant for a pack stays pending, but needs no more thought once it has settled. */
    if (node->note.place.is_pack && !node->needs_listing &&
        platform_now_ms() > node->table.changed_ms + 2 * node->settle_ms)
        return;
    int rc = catch_up(node, false, &err);
    if (node->table.pending_count || node->noted_pending)
        (void)write_note(node, killed_now(), &ignored); /* an older one only doubts more */
    struct out_moment moment = moment_of(node, (struct out_ending){0});
    uint64_t settle_ms = out_settle_ms(&moment);
    if (node->note.place.is_pack || !node->table.pending_count ||
        (moment.now_ms < node->next_delivery_ms && (settle_ms == node->settle_ms || node->failing)))
        return;
    uint64_t turns = node->delivery.turns;
    int delivery_rc = out_delivery_run(&node->delivery, &moment, rc ? &ignored : &err);
    rc = rc ? rc : delivery_rc;
    if (!rc && turns == node->delivery.turns)
        return;
    tell_of_trouble(node, rc, &err);
    node->next_delivery_ms = rc ? platform_now_ms() + settle_ms : moment.now_ms + settle_ms / 4;
}

/* ---- When it has ended ---- */

static const struct out_file *any_left(const struct out_node *node, bool only_held)
{
    FOR_EACH_PENDING (file, &node->table)
        if (only_held ? file->held && !out_file_is_log(file) && !file->database : file->type)
            return file;
    return NULL;
}

static int deliver_rest(struct out_node *node, struct out_ending ending, struct error *err)
{
    int rc = 0;
    for (int turn = 0; !rc && (!turn || any_left(node, false)); turn++) {
        if (turn == LAST_TURNS)
            return error_set(err, ERR_CONFLICT, "%s/%s is still being written", node->table.root,
                             any_left(node, false)->path);
        if (turn && catch_up_wholly(node, err))
            return err->code;
        struct out_moment moment = moment_of(node, ending);
        rc = out_delivery_run(&node->delivery, &moment, err);
    }
    return rc;
}

/* A command may take {out} for the start of a name, or write in its parent. */
static int gather_strays(const struct out_node *node, struct error *err)
{
    struct own_path folder = own_path("output-%s", node->note.label.text);
    bool any = false;
    int rc = out_slot_gather_strays(&node->slot, folder.text, &any, err);
    if (any)
        progress_notice(node->settings.progress, NOTICE_WARNING,
                        "what the command wrote beside {out}, and not in it, goes to %s/%s",
                        node->note.place.path.text, folder.text);
    return rc;
}

/* Compares what an earlier process left with the destination. */
static int resume(struct out_node *node, struct error *err)
{
    int rc = out_delivery_resume(&node->delivery, err);
    FOR_EACH_PENDING (file, &node->table) {
        struct stat st;
        struct tree_entry entry = {.mtime_s = INT32_MAX};
        if (!lstat(own_path_in(node->table.root, file->path).text, &st))
            tree_entry_from_stat(&entry, &st);
        file->doubted = entry.mtime_s * 1000000000 + entry.mtime_ns >= node->note.looked_ns ||
                        strmap_find(&node->note.doubted, file->path, strlen(file->path));
    }
    return rc;
}

/* A pack is unpacked, delivered to like any folder, and packed again. That may fail at the last
 * step, so the record of what was fetched stays as it is. */
static int unpack_for_delivery(struct out_node *node, struct error *err)
{
    const char *work = node->slot.dir.text;
    struct name_list old;
    int rc = name_list_read(work, "gathering", &old, err);
    for (size_t i = 0; !rc && i < old.count; i++)
        rc = publish_remove(work, old.items[i], err);
    name_list_free(&old);
    node->delivery.record = "gathering";
    struct buf record = {0};
    if (!rc)
        rc = state_dir_read(own_path_in(work, "sync.record").text, SIZE_MAX / 2, &record, err);
    if (!rc)
        rc = io_replace_file(own_path_in(work, "gathering.record").text, record.data, record.len,
                             0600, err);
    buf_free(&record);
    return rc ? rc
              : out_place_unpack(&node->note.place, work, node->settings.cpus, &node->delivery.dir,
                                 err);
}

static int deliver_all(struct out_node *node, struct out_ending ending, bool resuming,
                       struct error *err)
{
    const struct out_place *place = &node->note.place;
    struct lock *turn = NULL;
    int rc = 0;
    if (place->is_pack && !resuming && !node->table.pending_count &&
        !access(place->path.text, F_OK))
        return 0;
    if (place->is_pack && !(rc = out_place_take_turn(place, node->settings.progress, &turn, err)))
        rc = unpack_for_delivery(node, err);
    if (!rc && resuming)
        rc = resume(node, err);
    if (!rc)
        rc = deliver_rest(node, ending, err);
    if (!rc && place->is_pack && !(rc = lock_confirm(turn, err)))
        rc = out_place_pack(place, node->delivery.dir.text, node->settings.cpus, err);
    lock_release(turn);
    if (rc && place->is_pack)
        (void)out_place_clear(node->slot.dir.text, &(struct error){0});
    return rc;
}

static void say_how_to_fetch(const struct out_node *node)
{
    char host[256];
    const char *name = getenv("SLURMD_NODENAME");
    struct buf command = {0};
    liveness_host_name(host, sizeof host);
    if (name) {
        buf_puts(&command, "srun --nodelist=");
        text_put_shell_word(&command, name);
        buf_puts(&command, " ");
    }
    buf_puts(&command, "env HPCSTAGE_SCRATCH=");
    text_put_shell_word(&command, own_path_parent(node->slot.store.text).text);
    progress_notice(node->settings.progress, NOTICE_WARNING,
                    "the results stay in %s on %s; unless the site empties that folder, this "
                    "fetches them: %s hpcstage clean",
                    node->table.root, host, buf_text(&command) ? buf_text(&command) : "");
    buf_free(&command);
}

static void remove_slot(const struct out_node *node)
{
    struct error err;
    if (out_slot_remove(&node->slot, &err))
        progress_notice(node->settings.progress, NOTICE_WARNING, "%s", err.message);
}

int out_node_finish(struct out_node *node, const struct out_ending *ending,
                    struct out_totals *totals, struct error *err)
{
    ticker_stop(&node->ticker);
    out_slot_free_reserve(&node->slot);
    struct error later, stray_err;
    int stray_rc = gather_strays(node, &stray_err);
    int unread_rc = catch_up_wholly(node, err);
    for (uint64_t until_ms = platform_now_ms() + CLOSING_MS;
         !unread_rc && any_left(node, true) && platform_now_ms() < until_ms;) {
        platform_sleep_ms(CLOSING_MS / 20);
        unread_rc = catch_up_wholly(node, err);
    }
    if (!node->needs_listing)
        node->note.looked_ns = wall_clock_ns();
    (void)write_note(node, *ending, &later);
    /* One file that cannot be read does not hold up the others. */
    int rc = deliver_all(node, *ending, false, unread_rc ? &later : err);
    rc = unread_rc ? unread_rc : rc;
    if (!rc && (rc = stray_rc))
        *err = stray_err;

    const struct out_delivery *delivery = &node->delivery;
    totals->files += delivery->files;
    totals->bytes += delivery->bytes;
    totals->conflicts += delivery->conflicts;
    totals->unfinished += delivery->unfinished;
    for (size_t i = 0; i < delivery->torn.count; i++)
        name_list_add(&totals->torn, delivery->torn.items[i]);
    if (rc)
        say_how_to_fetch(node);
    else
        remove_slot(node);
    free_node(node);
    return rc;
}

/* ---- What earlier runs left ---- */

static int recover(struct out_node *node, bool claimed, struct error *err)
{
    const struct out_place *place = &node->note.place;
    struct out_claim *claim = NULL;
    int rc = out_slot_read_note(&node->slot, &node->note, err);
    if (rc) /* without a note, no command has seen it */
        return err->sys == ENOENT ? out_slot_remove(&node->slot, err) : rc;
    out_slot_free_reserve(&node->slot);
    /* The other nodes of the job may be at it too. */
    struct lock_wait wait = {node->settings.cancel, node->settings.progress, place->path.text};
    if (!claimed && !(rc = out_claim_take(place, &wait, NULL, &claim, err)))
        out_claim_announce_end(claim);
    uint64_t identity = out_place_identity(place);
    node->table.disowned = identity && node->note.identity && identity != node->note.identity;
    if (!rc)
        rc = io_make_dirs(node->table.root, 0700, err);
    if (!rc)
        rc = gather_strays(node, err);
    if (!rc)
        rc = open_delivery(node, err);
    if (!rc)
        rc = deliver_all(node, (struct out_ending){.ended_ms = platform_now_ms()}, true, err);
    if (!rc && node->delivery.files)
        progress_notice(node->settings.progress, NOTICE_INFO,
                        "delivered %s (%s) that an earlier run left on this node to %s",
                        text_count_of(node->delivery.files, "file").text,
                        text_size(node->delivery.bytes).text, place->path.text);
    out_claim_release(claim);
    return rc ? rc : out_slot_remove(&node->slot, err);
}

/* A `place` is claimed, and then the first failure ends it. */
static int recover_all(const char *store, const struct out_place *place,
                       const struct out_settings *settings, bool force, uint64_t *kept,
                       struct error *err)
{
    struct name_list names;
    int rc = out_slot_list(store, place, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        struct out_node *node = new_node(settings, store, names.items[i], err);
        rc = node ? out_slot_lock(&node->slot, err) : ERR_NOMEM;
        if (!rc && node->slot.lock && (rc = recover(node, place, err))) {
            (void)error_prefix(err, "%s the results in %s", force ? "giving up" : "cannot deliver",
                               node->table.root);
            (void)error_hint(err, "hpcstage clean tries again, and with --force gives them up");
            if (!place && rc != ERR_CANCELLED) {
                progress_notice(settings->progress, NOTICE_WARNING, "%s%s%s", err->message,
                                force ? "" : "; ", force ? "" : err->hint);
                rc = force ? out_slot_remove(&node->slot, err) : 0;
                *kept += !force;
            }
        }
        free_node(node);
    }
    name_list_free(&names);
    return rc;
}

int out_node_clean(const struct name_list *stores, const struct out_settings *settings, bool force,
                   uint64_t *kept, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < stores->count; i++)
        rc = recover_all(stores->items[i], NULL, settings, force, kept, err);
    return rc;
}

int out_node_recover(const struct out_place *place, const struct name_list *stores,
                     const struct out_settings *settings, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < stores->count; i++)
        rc = recover_all(stores->items[i], place, settings, false, &(uint64_t){0}, err);
    return rc;
}

/* ---- Starting ---- */

static int take_slot(const struct out_place *place, const char *store, bool in_step,
                     const struct out_settings *settings, struct out_node **out, struct error *err)
{
    for (unsigned number = 0; !in_step || !number; number++) {
        struct out_node *node = *out =
            new_node(settings, store, out_slot_name(place, number).text, err);
        if (!node || out_slot_lock(&node->slot, err))
            return err->code;
        if (node->slot.lock && access(node->slot.dir.text, F_OK) && errno == ENOENT)
            return 0;
        free_node(node);
        *out = NULL;
    }
    return error_set(err, ERR_CONFLICT, "another command there has its results go to %s",
                     place->path.text);
}

static bool sees_writers(const struct out_slot *slot)
{
    struct own_path path = own_path_in(slot->dir.text, "probe");
    int writer = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int reader = open(path.text, O_RDONLY | O_CLOEXEC);
    bool sees = writer >= 0 && reader >= 0 && platform_has_writer(reader);
    io_close(&reader);
    io_close(&writer);
    return sees;
}

static struct own_path new_label(void)
{
    char host[256];
    liveness_host_name(host, sizeof host);
    struct own_path job =
        slurm_job_id() ? own_path("%" PRIu64 "-", slurm_job_id()) : own_path("%s", "");
    return own_path("%s%s-%06x", job.text, host, (unsigned)platform_random() & 0xffffff);
}

static int fill_slot(struct out_node *node, struct error *err)
{
    const struct out_place *place = &node->note.place;
    int rc = out_slot_make(&node->slot, err);
    node->table.sees_writers = !rc && sees_writers(&node->slot);
    if (!rc)
        rc = open_delivery(node, err);
    if (!rc && place->is_pack)
        rc = out_place_unpack(place, node->slot.dir.text, node->settings.cpus, &node->delivery.dir,
                              err);
    if (!rc && (rc = out_delivery_fetch(&node->delivery, err)))
        (void)error_prefix(err, "cannot copy %s to the node", place->path.text);
    if (!rc && place->is_pack)
        rc = out_place_clear(node->slot.dir.text, err);
    if (!rc)
        rc = out_lightning_check(&node->table, &node->slot, err);
    if (!rc)
        rc = out_events_start(node->table.root, node->settings.progress, &node->events, err);
    node->note.looked_ns = wall_clock_ns() - CLOCK_STEP_NS;
    if (!rc)
        rc = write_note(node, killed_now(), err);
    return rc ? rc
              : ticker_start(&node->ticker, tick, node, (long)node->settle_ms / TICKS_IN_SETTLE,
                             err);
}

int out_node_open(const struct out_place *place, const char *store, bool in_step,
                  const struct out_settings *settings, struct out_node **out, struct error *err)
{
    struct out_node *node = NULL;
    int rc = take_slot(place, store, in_step, settings, &node, err);
    if (!rc) {
        node->note = (struct out_note){*place, new_label(), .identity = out_place_identity(place)};
        node->table.one_of_many = in_step || platform_env_number("SLURM_STEP_NUM_TASKS", 1) > 1;
        if ((rc = fill_slot(node, err)))
            remove_slot(node);
    }
    if (rc)
        free_node(node);
    else
        *out = node;
    return rc;
}

int out_node_withdraw(const struct out_place *place, const struct name_list *torn,
                      struct progress *progress, struct error *err)
{
    struct own_path aside =
        own_path("%s/" OUT_UNFINISHED_NAME "/%s", place->path.text, new_label().text);
    for (size_t i = 0; !place->is_pack && i < torn->count; i++) {
        struct own_path from = own_path_in(place->path.text, torn->items[i]);
        struct own_path to = own_path_in(aside.text, torn->items[i]);
        if (path_fault(torn->items[i]) || access(from.text, F_OK))
            continue;
        if (io_make_dirs(own_path_parent(to.text).text, 0777, err))
            return err->code;
        if (rename(from.text, to.text))
            return error_sys(err, errno, "cannot set the incomplete %s aside", from.text);
        progress_notice(progress, NOTICE_WARNING,
                        "one node's part of %s was cut short, so the rest of it is in %s",
                        torn->items[i], aside.text);
    }
    return 0;
}

const char *out_node_path(const struct out_node *node)
{
    return node->table.root;
}

struct own_path out_node_usual_path(const struct out_place *place, const char *store)
{
    struct out_slot slot;
    out_slot_locate(&slot, store, out_slot_name(place, 0).text);
    return slot.results;
}
