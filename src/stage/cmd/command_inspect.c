/* hpcstage list, info, verify and cat */
#include "stage/cmd/stage_commands.h"

#include "archive/pack/pack_format.h"
#include "base/text.h"
#include "os/platform.h"
#include "source/contents.h"
#include "stage/job/stage_args.h"
#include "stage/publish/stage_summary.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef int inspection(const struct stage_args *args, struct source *source, struct error *err);

static int inspect(const struct stage_args *args, const struct source_options *options,
                   inspection *look, void (*too_damaged_to_open)(const struct stage_args *args))
{
    struct report *report = args->cli.report;
    struct source *source = NULL;
    struct error err;
    /* Nothing needs cleaning up, so `hpcstage list | head` may end as quietly as `ls | head`. */
    signal(SIGPIPE, SIG_DFL);
    int rc =
        source_open(args->cli.operands.items[0], options, report_progress(report), &source, &err);
    if (rc == ERR_DAMAGED && too_damaged_to_open)
        too_damaged_to_open(args);
    if (!rc)
        rc = look(args, source, &err);
    source_close(source);
    return rc ? report_error(report, &err) : EXIT_DONE;
}

/* For the commands that are about the archive itself, not about what would be extracted. */
static struct source_options whole_archive(const struct stage_args *args)
{
    struct source_options options = stage_source_options(args);
    options.keep_mac_files = true;
    return options;
}

static int read_source(const struct stage_args *args, struct source *source, struct sink *sink,
                       struct source_result *result, struct error *err)
{
    report_start(args->cli.report, sink ? "verifying" : "reading");
    int rc = source_transfer(source, sink, result, err);
    report_stop(args->cli.report);
    return rc;
}

static void put_member_json(struct json *json, const struct member *member, bool hashed)
{
    static const char *const types[] = {"file", "folder", "symlink", "hardlink"};
    char digits[24];
    json_open(json, NULL, JSON_OBJECT);
    json_text(json, "path", member->path);
    json_text(json, "type", types[member->type]);
    snprintf(digits, sizeof digits, "%04o", member->mode);
    json_text(json, "mode", digits);
    json_signed(json, "mtime", member->mtime_s);
    json_number(json, "size", member->size);
    if (member->target)
        json_text(json, "target", member->target);
    snprintf(digits, sizeof digits, "%016" PRIx64, member->hash);
    if (hashed && member->type == MEMBER_FILE)
        json_text(json, "hash", digits);
    json_close(json);
}

static void put_details(struct buf *out, const struct member *member)
{
    buf_put_u8(out, (uint8_t) "-dlh"[member->type]);
    for (int bit = 0; bit < 9; bit++)
        buf_put_u8(out, member->mode & 0400 >> bit ? (uint8_t) "rwx"[bit % 3] : '-');

    char date[48] = "?";
    struct tm local;
    if (localtime_r(&(time_t){(time_t)member->mtime_s}, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M", &local);
    buf_printf(out, " %12" PRIu64 " %s ", member->size, date);
}

static void put_member_line(struct buf *out, const struct member *member, bool verbose)
{
    if (verbose)
        put_details(out, member);
    buf_puts(out, member->path);
    if (member->type == MEMBER_DIR)
        buf_puts(out, "/");
    if (verbose && member->target)
        buf_printf(out, " %s %s", member->type == MEMBER_SYMLINK ? "->" : "link to",
                   member->target);
}

static bool print_lines(const struct stage_args *args, const struct member_rows *list)
{
    struct buf line = {0};
    for (size_t i = 0; i < list->count && !line.failed; i++) {
        if (list->rows[i]->state != ROW_WANTED)
            continue;
        buf_clear(&line);
        put_member_line(&line, &list->rows[i]->member, args->cli.verbose);
        if (buf_text(&line))
            report_result(args->cli.report, (char *)line.data, args->nul ? '\0' : '\n');
    }
    bool printed = !line.failed;
    buf_free(&line);
    return printed;
}

static void print_json(struct report *report, const struct member_rows *list, bool hashed)
{
    struct json json = {.spaced = true};
    json_open(&json, NULL, JSON_LINES);
    for (size_t i = 0; i < list->count; i++) {
        if (list->rows[i]->state != ROW_WANTED)
            continue;
        put_member_json(&json, &list->rows[i]->member, hashed);
        json_print_part(&json, report);
    }
    json_print(&json, report);
}

static int list(const struct stage_args *args, struct source *source, struct error *err)
{
    struct source_result result;
    bool is_stream;
    int rc = read_source(args, source, NULL, &result, err);
    if (rc || (rc = source_is_stream(source, &is_stream, err)))
        return rc;
    const struct member_rows *rows = &source_table(source)->list;
    if (args->cli.json)
        print_json(args->cli.report, rows, source_pack(source) && !is_stream);
    else if (!print_lines(args, rows))
        return error_set(err, ERR_NOMEM, "listing %s", source_settings(source)->name);
    summary_mac_files(args->cli.report, result.mac_files);
    if (result.damaged)
        return error_set(err, ERR_DAMAGED, "the list stops where the damage starts");
    return 0;
}

int hpcstage_list(struct cli_args *cli)
{
    const struct stage_args *args = (const struct stage_args *)cli;
    struct source_options options = stage_source_options(args);
    return inspect(args, &options, list, NULL);
}

static struct pack_totals totals_of(const struct member_rows *list)
{
    struct pack_totals totals = {0};
    for (size_t i = 0; i < list->count; i++)
        if (list->rows[i]->state == ROW_WANTED)
            pack_totals_add(&totals, &list->rows[i]->member);
    return totals;
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void put_info_text(struct buf *out, const char *kind, const char *top,
                          const struct pack_totals *totals, const struct pack_info *pack)
{
    buf_printf(out, "kind        %s\n", kind);
    buf_puts(out, "top folder  ");
    text_put_escaped(out, *top ? top : "(none)");
    buf_printf(out, "\nfiles       %s\n", text_count(totals->files).text);
    buf_printf(out, "folders     %s\n", text_count(totals->folders).text);
    buf_printf(out, "symlinks    %s\n", text_count(totals->symlinks).text);
    buf_printf(out, "hard links  %s\n", text_count(totals->hardlinks).text);
    buf_printf(out, "content     %s\n", text_size(totals->bytes).text);
    if (!pack)
        return;
    buf_printf(out, "packed      %s in %s, level %" PRIu32 "\n", text_size(pack->pack_bytes).text,
               text_count_of(pack->frame_count, "frame").text, pack->level);
    buf_printf(out, "stored raw  %.0f%%\n", percent(pack->stored_bytes, pack->tar_bytes));
    buf_printf(out, "format      %" PRIu32 "\n", pack->version);
    buf_printf(out, "identity    %s\n", summary_identity(pack->identity).text);
}

static int info(const struct stage_args *args, struct source *source, struct error *err)
{
    const struct pack_info *pack =
        source_pack(source) && !args->nested ? pack_info(source_pack(source)) : NULL;
    struct source_result result = {0};
    int rc = pack ? 0 : read_source(args, source, NULL, &result, err);
    if (rc)
        return rc;
    struct pack_totals totals = pack ? pack->totals : totals_of(&source_table(source)->list);
    const char *top = pack ? pack->top : source_table(source)->top;

    if (args->cli.json) {
        struct json json = {.spaced = true};
        summary_json(&json, args->cli.operands.items[0], source_kind(source), &totals, pack);
        json_text(&json, "top", top);
        json_print(&json, args->cli.report);
        return 0;
    }
    struct buf out = {0};
    put_info_text(&out, source_kind(source), top, &totals, pack);
    report_output(args->cli.report, &out);
    buf_free(&out);
    return 0;
}

int hpcstage_info(struct cli_args *cli)
{
    const struct stage_args *args = (const struct stage_args *)cli;
    struct source_options options = whole_archive(args);
    return inspect(args, &options, info, NULL);
}

/* The damaged members, as lines or within a JSON verdict. */
static void print_verdict(const struct stage_args *args, const struct member_rows *rows, bool sound)
{
    struct json json = {.spaced = true};
    json_open(&json, NULL, JSON_OBJECT);
    json_text(&json, "path", args->cli.operands.items[0]);
    json_bool(&json, "ok", sound);
    json_open(&json, "damaged", JSON_ARRAY);
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->rows[i]->state != ROW_DAMAGED)
            continue;
        if (!args->cli.json)
            report_result(args->cli.report, rows->rows[i]->member.path, '\n');
        json_text(&json, NULL, rows->rows[i]->member.path);
    }
    if (args->cli.json)
        json_print(&json, args->cli.report);
    buf_free(&json.text);
}

static void print_unreadable(const struct stage_args *args)
{
    print_verdict(args, &(struct member_rows){0}, false);
}

static bool has_checksums(const struct source *source)
{
    const char *kind = source_kind(source);
    return strcmp(kind, "tar") && strcmp(kind, "tar.Z") && strcmp(kind, "folder") &&
           strcmp(kind, "file");
}

static int verify(const struct stage_args *args, struct source *source, struct error *err)
{
    static const struct sink_methods discard;
    struct sink sink = {&discard, .keep_going = true};
    struct source_result result;
    const char *name = source_settings(source)->name;
    uint64_t start_ms = platform_now_ms();
    int rc = read_source(args, source, &sink, &result, err);
    if (!rc || rc == ERR_DAMAGED)
        print_verdict(args, &source_table(source)->list, !rc && !result.damaged);
    if (rc)
        return rc;

    if (result.damaged) {
        error_record(err, ERR_DAMAGED, 0, "%s is damaged; %s intact", name,
                     text_count_of(result.files, "file").text);
        return error_hint(
            err, "copy it again, or take what is intact with `hpcstage extract --salvage`");
    }
    report_say(args->cli.report, NOTICE_INFO, "%s is %s: %s, %s, read in %s", name,
               has_checksums(source) ? "intact" : "whole, but has no checksums of its content",
               text_count_of(result.files, "file").text, text_size(result.bytes).text,
               text_duration(platform_now_ms() - start_ms).text);
    return 0;
}

int hpcstage_verify(struct cli_args *cli)
{
    const struct stage_args *args = (const struct stage_args *)cli;
    struct source_options options = whole_archive(args);
    options.salvage = true;
    return inspect(args, &options, verify, print_unreadable);
}

static int cat(const struct stage_args *args, struct source *source, struct error *err)
{
    (void)args;
    return source_write_member(source, STDOUT_FILENO, err);
}

int hpcstage_cat(struct cli_args *cli)
{
    const struct stage_args *args = (const struct stage_args *)cli;
    struct source_options options = whole_archive(args);
    char path[2 * PATH_MAX_BYTES]; /* what is cut to fit is still too long for a member's name */
    snprintf(path, sizeof path, "%s", cli->operands.items[1]);
    path_tidy(path);
    options.only = path;
    return inspect(args, &options, cat, NULL);
}
