#include "sync/project/sync_summary.h"

#include "base/text.h"
#include "sync/engine/advice.h"

#define CONFLICTS_SHOWN 100
#define OTHERS_SHOWN 20

static const struct {
    const char *key, *words;
} REASONS[REASON_COUNT] = {
    [REASON_FORCED] = {"forced", "by force"},
    [REASON_ONLY_COPY] = {"only-copy", "the old one may be the only copy"},
    [REASON_ONLY_NEAR] = {"only-local", "only local"},
    [REASON_ONLY_FAR] = {"only-remote", "only remote"},
    [REASON_CHANGED_NEAR] = {"changed-local", "changed locally"},
    [REASON_CHANGED_FAR] = {"changed-remote", "changed remotely"},
    [REASON_DELETED_NEAR] = {"deleted-local", "deleted locally"},
    [REASON_DELETED_FAR] = {"deleted-remote", "deleted remotely"},
    [REASON_CHANGED_BOTH] = {"changed-both", "changed on both"},
    [REASON_MODE_NEAR] = {"mode-local", "mode changed locally"},
    [REASON_MODE_FAR] = {"mode-remote", "mode changed remotely"},
    [REASON_MODE_BOTH] = {"mode-both", "mode changed on both"},
    [REASON_NO_RECORD] = {"no-record", "differs, never synced"},
    [REASON_CUT_NEAR] = {"cut-local", "cut short locally"},
    [REASON_CUT_FAR] = {"cut-remote", "cut short remotely"},
    [REASON_JOURNAL] = {"journal", "the journal beside it holds changes, or it is in use"},
    [REASON_DATABASE] = {"database", "the journal of a database that differs"},
    [REASON_VANISHED] = {"vanished", "removed there during the sync"},
    [REASON_TOO_LARGE] = {"too-large", "over --max-size"},
    [REASON_JOB_WAITS] = {"job-waits", "a job that waits in the queue will read the old one"},
    [REASON_NOT_OURS] = {"not-sent", "no sync put it there, so none removes it"},
    [REASON_LINK] =
        {"link",
         "a link on one side and a folder on the other: name it, unless the link is broken"},
    [REASON_FOLDER] = {"folder", "a folder with other files is in the way"},
    [REASON_COLLISION] = {"collision",
                          "its name collides with another by letter case or Unicode form"},
    [REASON_SPECIAL] = {"special", "not a file, folder or link"},
};

/* NULL for a row that is not worth a word. */
static const char *action_key(const struct summary *summary, const struct row *row)
{
    bool only_folders = !path_state_has_contents(&row->state[SIDE_NEAR]) &&
                        !path_state_has_contents(&row->state[SIDE_FAR]);
    static const char *const keys[ACTION_FAILED + 1] = {
        [ACTION_SEND] = "send",     [ACTION_RESTAMP] = "chmod",     [ACTION_MKDIR] = "mkdir",
        [ACTION_REMOVE] = "remove", [ACTION_CONFLICT] = "conflict", [ACTION_LEFTOVER] = "leftover",
    };
    if (row->action != ACTION_KEEP)
        return keys[row->action];
    if (only_folders && row->reason != REASON_SPECIAL)
        return NULL;
    return summary->mode >= SYNC_STATUS ? "differs" : "keep";
}

static void add_json_change(struct summary *summary, const struct row *row, const char *action,
                            uint64_t bytes)
{
    struct json *json = &summary->json_changes;
    json_open(json, NULL, JSON_OBJECT);
    json_text(json, "path", row->path);
    json_text(json, "action", action);
    if (row->action == ACTION_SEND)
        json_number(json, "bytes", bytes);
    if (row->action == ACTION_SEND && row->first_part)
        json_bool(json, "growing", true);
    if (REASONS[row->reason].key)
        json_text(json, "reason", REASONS[row->reason].key);
    json_close(json);
}

static void add_json_remark(struct json *json, const char *path, const char *message)
{
    json_open(json, NULL, JSON_OBJECT);
    json_text(json, "path", path);
    json_text(json, "message", message);
    json_close(json);
}

static void print_line(const struct summary *summary, int width, const char *label,
                       const char *path)
{
    struct buf line = {0};
    buf_printf(&line, "%-*s %s", width, label, path);
    const char *text = buf_text(&line);
    report_result(summary->args->cli.report, text ? text : path, '\n');
    buf_free(&line);
}

/* A push meets these as long as a job runs, or for ever after, so they get one line between them.
 */
static bool count_far_side_file(struct summary *summary, const struct row *row)
{
    summary->changed_there += row->reason == REASON_CHANGED_FAR;
    summary->gone_there += row->reason == REASON_DELETED_FAR;
    return row->reason == REASON_CHANGED_FAR || row->reason == REASON_DELETED_FAR;
}

/* What the user has to hear of, even without -v. Returns false for anything else. */
static bool say_problem(struct summary *summary, const struct row *row)
{
    struct report *report = summary->args->cli.report;
    const char *why = REASONS[row->reason].words;
    bool cut = row->reason == REASON_CUT_NEAR || row->reason == REASON_CUT_FAR;
    summary->saw_cut |= row->action == ACTION_CONFLICT && cut;
    summary->force_would_help |= row->action == ACTION_CONFLICT && row->reason < REASON_LINK &&
                                 !cut && row->reason != REASON_JOB_WAITS;
    if (row->action == ACTION_CONFLICT)
        report_say(report,
                   summary->totals.conflicts++ < CONFLICTS_SHOWN ? NOTICE_ERROR : NOTICE_DETAIL,
                   "conflict: %s (%s)", row->path, why);
    else if (row->action == ACTION_LEFTOVER)
        report_say(report, summary->leftovers++ < OTHERS_SHOWN ? NOTICE_INFO : NOTICE_DETAIL,
                   "not removed: %s", row->path);
    else if (row->action == ACTION_KEEP && row->reason == REASON_SPECIAL)
        report_say(report, NOTICE_WARNING, "skipped: %s (%s)", row->path, why);
    else if (row->action == ACTION_KEEP && row->reason == REASON_VANISHED)
        report_say(report, NOTICE_INFO, "skipped: %s (%s)", row->path, why);
    else if (row->action == ACTION_KEEP && row->reason == REASON_TOO_LARGE)
        report_say(
            report, summary->too_large++ < CONFLICTS_SHOWN ? NOTICE_WARNING : NOTICE_DETAIL,
            "left out: %s (%s, %s)", row->path,
            text_size(row->state[summary->mode == SYNC_PULL ? SIDE_FAR : SIDE_NEAR].size).text,
            why);
    else if (row->action == ACTION_SEND && row->first_part)
        report_say(report, NOTICE_INFO, "may still be growing: %s (took its first %s)", row->path,
                   text_size(row->base.size).text);
    else if (row->action == ACTION_KEEP && count_far_side_file(summary, row))
        report_say(report, NOTICE_DETAIL, "left: %s (%s)", row->path, why);
    else if (row->action == ACTION_KEEP)
        report_say(report, summary->kept++ < OTHERS_SHOWN ? NOTICE_INFO : NOTICE_DETAIL,
                   "kept: %s (%s)", row->path, why);
    else
        return false;
    return true;
}

static void add_row(struct summary *summary, const struct sync_job *job,
                    const struct sync_outcome *outcome, const struct row *row)
{
    const struct path_state *source = &row->state[side_other(job->to)];
    const struct cli_args *cli = &summary->args->cli;
    summary->unchanged += row->action == ACTION_SAME && path_state_has_contents(source);
    summary->totals.removed += row->removed;
    const char *action = action_key(summary, row);
    if (!action)
        return;
    if (row->action == ACTION_SEND) {
        summary->totals.files++;
        summary->totals.bytes += source->size;
    }
    summary->other_changes += row->action == ACTION_MKDIR || row->action == ACTION_RESTAMP ||
                              (row->action == ACTION_REMOVE && !row->removed);

    bool lists = !summary->no_output && !cli->json;
    if (cli->json)
        add_json_change(summary, row, action, source->size);
    if (summary->mode >= SYNC_STATUS) {
        summary->kept++;
        if (lists && summary->mode == SYNC_STATUS)
            print_line(summary, 21, REASONS[row->reason].words, row->path);
    } else if (say_problem(summary, row)) {
        return;
    } else if (job->dry_run && lists) {
        print_line(summary, 6, action, row->path);
    } else if (plan_keeps_replaced(row) && outcome->trash.text[0]) {
        report_say(cli->report, summary->replaced++ < OTHERS_SHOWN ? NOTICE_INFO : NOTICE_DETAIL,
                   "replaced: %s (the old one is in the trash)", row->path);
    } else {
        report_say(cli->report, job->dry_run ? NOTICE_INFO : NOTICE_DETAIL, "%s %s", action,
                   row->path);
    }
}

void summary_add(struct summary *summary, const struct sync_job *job, const char *far,
                 const struct sync_outcome *outcome)
{
    for (size_t i = 0; i < outcome->table.count; i++)
        if (outcome->table.rows[i].in_scope)
            add_row(summary, job, outcome, &outcome->table.rows[i]);

    if (job->to == SIDE_FAR)
        advice_on_named(job, outcome);
    else if (job->is_project && !job->leaves_out && (!job->named.count || job->named.root))
        advice_on_ignored(&outcome->notes[SIDE_FAR], job->progress);

    FOR_EACH_ROW (row, &outcome->table)
        if (row->in_scope && row->action == ACTION_CONFLICT && row->reason == REASON_JOB_WAITS &&
            !summary->waiting_jobs.len)
            buf_printf(&summary->waiting_jobs, "%s", (const char *)outcome->waiting_jobs.data);
    summary->totals.jobs_wait = summary->waiting_jobs.len;
    summary->totals.failures += outcome->failure_count;
    for (const struct failure *failure = outcome->failures; failure; failure = failure->next)
        add_json_remark(&summary->json_failures, failure->path, failure->message);
    for (const struct failure *warning = outcome->warnings; warning; warning = warning->next)
        add_json_remark(&summary->json_warnings, warning->path, warning->message);
    buf_clear(&summary->near);
    buf_clear(&summary->far);
    buf_puts(&summary->near, job->near->root);
    buf_puts(&summary->far, far);
    if (outcome->trash.text[0]) {
        buf_clear(&summary->trash);
        buf_printf(&summary->trash, "%s/" SELECTION_TRASH_NAME "/%s",
                   job->to == SIDE_FAR ? far : job->near->root, outcome->trash.text);
    }
}

void summary_add_failure(struct summary *summary, const struct error *why)
{
    summary->totals.failures++;
    add_json_remark(&summary->json_failures, "", why->message);
}

bool summary_is_idle(const struct summary *summary)
{
    const struct sync_totals *totals = &summary->totals;
    return !totals->files && !totals->removed && !totals->conflicts && !totals->failures &&
           !summary->other_changes;
}

static void put_transfer_line(const struct summary *summary, const char *far, const char *near,
                              struct buf *out)
{
    const struct sync_totals *totals = &summary->totals;
    bool push = summary->mode == SYNC_PUSH, dry_run = summary->args->dry_run;
    const char *verb = summary->is_copy ? (dry_run ? "would copy " : "copied ")
                       : push           ? (dry_run ? "would push " : "pushed ")
                                        : (dry_run ? "would pull " : "pulled ");
    uint64_t kept = summary->kept + summary->changed_there + summary->gone_there;
    if (summary_is_idle(summary) && !kept && !summary->too_large) {
        buf_printf(out, "%s is up to date", push ? far : near);
        if (!push)
            buf_printf(out, " with %s", far);
    } else {
        buf_printf(out, "%s%s", verb, text_count_of(totals->files, "file").text);
        buf_printf(out, " (%s)", text_size(totals->bytes).text);
        if (!push)
            buf_printf(out, " from %s", far);
        buf_printf(out, " to %s", push ? far : near);
    }
    if (summary->unchanged)
        buf_printf(out, ", %s unchanged", text_count(summary->unchanged).text);
    if (totals->removed)
        buf_printf(out, dry_run ? ", %s to remove" : ", %s removed",
                   text_count(totals->removed).text);
    if (kept)
        buf_printf(out, ", %s kept", text_count(kept).text);
    if (summary->too_large)
        buf_printf(out, ", %s too large", text_count(summary->too_large).text);
    if (totals->conflicts)
        buf_printf(out, ", %s", text_count_of(totals->conflicts, "conflict").text);
}

static void put_last_line(const struct summary *summary, const char *far, const char *near,
                          struct buf *out)
{
    if (summary->mode < SYNC_STATUS) {
        put_transfer_line(summary, far, near, out);
    } else {
        buf_printf(out, "%s", text_count_of(summary->kept, "difference").text);
        buf_printf(out, " from %s, %s unchanged", far, text_count(summary->unchanged).text);
    }
    if (summary->totals.failures)
        buf_printf(out, ", %s", text_count_of(summary->totals.failures, "failure").text);
    buf_printf(out, "; %s", text_duration(summary->elapsed_ms).text);
    if (summary->sent_bytes)
        buf_printf(out, ", %s on the wire",
                   text_size(summary->sent_bytes + summary->received_bytes).text);
}

static void print_json(const struct summary *summary, const char *far, const char *near,
                       const char *trash)
{
    static const char *const modes[] = {"push", "pull", "status", "diff"};
    struct json json = {0};
    json_open(&json, NULL, JSON_OBJECT);
    json_text(&json, "mode", modes[summary->mode]);
    json_bool(&json, "dry_run", summary->args->dry_run);
    json_text(&json, "local", near);
    json_text(&json, "remote", far);
    json_text(&json, "trash", *trash ? trash : NULL);
    json_number(&json, "files", summary->totals.files);
    json_number(&json, "bytes", summary->totals.bytes);
    json_number(&json, "unchanged", summary->unchanged);
    json_number(&json, "removed", summary->totals.removed);
    json_number(&json, "conflicts", summary->totals.conflicts);
    json_number(&json, "failed", summary->totals.failures);
    json_number(&json, "sent_bytes", summary->sent_bytes);
    json_number(&json, "received_bytes", summary->received_bytes);
    json_number(&json, "elapsed_ms", summary->elapsed_ms);
    json_array_of(&json, "changes", &summary->json_changes);
    json_array_of(&json, "failures", &summary->json_failures);
    json_array_of(&json, "warnings", &summary->json_warnings);
    if (summary->mode == SYNC_DIFF)
        json_text(&json, "diff", summary->diff.len ? (const char *)summary->diff.data : "");
    json_print(&json, summary->args->cli.report);
}

static void print_advice(const struct summary *summary, const char *trash)
{
    struct report *report = summary->args->cli.report;
    if (summary->mode >= SYNC_STATUS)
        return;
    if (summary->totals.conflicts > CONFLICTS_SHOWN || summary->too_large > CONFLICTS_SHOWN ||
        summary->leftovers > OTHERS_SHOWN || summary->kept > OTHERS_SHOWN ||
        summary->replaced > OTHERS_SHOWN)
        report_say(report, NOTICE_INFO, "there are more than are shown above: -v lists them all");
    if (summary->changed_there)
        report_say(report, NOTICE_INFO,
                   "came by a pull, and changed there since: %s (-v lists them); a pull "
                   "fetches them, and --force overwrites only one that is named as a PATH",
                   text_count_of(summary->changed_there, "file").text);
    if (summary->gone_there)
        report_say(report, NOTICE_INFO,
                   "came by a pull, and gone there since: %s (-v lists them); a push sends "
                   "them back if they or their folder are named as a PATH",
                   text_count_of(summary->gone_there, "file").text);
    if (summary->leftovers)
        report_say(report, NOTICE_INFO, "--delete removes what is gone from the source: %s",
                   text_count_of(summary->leftovers, "file").text);
    if (summary->force_would_help && !summary->args->force)
        report_say(report, NOTICE_INFO,
                   "files in conflict were left alone; --force overwrites them, and keeps the old "
                   "ones in " SELECTION_TRASH_NAME);
    if (summary->waiting_jobs.len)
        report_say(report, NOTICE_ERROR,
                   "still to start from the live folder: %.*s; hpcsync submit gives each job its "
                   "own files, and --force changes them under the waiting one",
                   (int)summary->waiting_jobs.len, (const char *)summary->waiting_jobs.data);
    if (summary->saw_cut)
        report_say(report, NOTICE_INFO,
                   "a file that is cut short and has its old mtime is what a power loss leaves: "
                   "name it, with --force, in a sync from the side that has it whole");
    if (*trash)
        report_say(report, NOTICE_INFO, "the old files are in %s for %d days", trash, TRASH_DAYS);
}

int summary_print(struct summary *summary, struct error *err)
{
    const struct cli_args *cli = &summary->args->cli;
    const char *far = buf_text(&summary->far), *near = buf_text(&summary->near);
    const char *trash = buf_text(&summary->trash);
    struct buf line = {0};
    bool ok = far && near && trash;
    if (ok)
        put_last_line(summary, far, near, &line);
    ok = ok && buf_text(&line);
    if (ok) {
        if (cli->json && !summary->no_output)
            print_json(summary, far, near, trash);
        report_flush(cli->report);
        print_advice(summary, trash);
        report_say(cli->report, NOTICE_INFO, "%s", (const char *)line.data);
    }
    buf_free(&line);
    return ok ? 0 : error_set(err, ERR_NOMEM, "cannot print the summary");
}

void summary_free(struct summary *summary)
{
    buf_free(&summary->near);
    buf_free(&summary->far);
    buf_free(&summary->trash);
    buf_free(&summary->waiting_jobs);
    buf_free(&summary->json_changes.text);
    buf_free(&summary->json_failures.text);
    buf_free(&summary->json_warnings.text);
    buf_free(&summary->diff);
}
