/* hpcstage pack */
#include "stage/cmd/stage_commands.h"

#include "base/text.h"
#include "cli/report.h"
#include "os/io.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "source/contents.h"
#include "source/kinds/source_format.h"
#include "stage/job/interrupt.h"
#include "stage/job/stage_args.h"
#include "stage/publish/publish.h"
#include "stage/publish/stage_summary.h"

#include <fcntl.h>
#include <string.h>

static bool holds_pack(const char *path)
{
    struct input input;
    struct error ignored;
    bool is_pack = false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool read = fd >= 0 && !input_from_fd(fd, path, &input, &ignored) &&
                !pack_detect(&input, &is_pack, &ignored);
    io_close(&fd);
    return read && is_pack;
}

/* -o may name the pack, or a folder for it. */
static int choose_output(const struct stage_args *args, const struct source *source,
                         struct own_path *out, struct stat *existing, struct error *err)
{
    const char *given = args->output;
    if (given && !strcmp(given, "-"))
        return error_set(err, ERR_USAGE, "a pack cannot go to standard output: give -o a file");
    size_t suffix_len = given ? source_format_suffix(given) : 0;
    if (suffix_len && !strcasestr(given + strlen(given) - suffix_len, "zst")) {
        error_record(err, ERR_USAGE, 0, "a pack is always zstd, so the name %s would mislead",
                     given);
        error_hint(err, "end the name with .tar.zst; --level 0 does without compression");
        return ERR_USAGE;
    }
    struct own_path name = own_path("%s.tar.zst", source_name(source));
    if (!given)
        *out = name;
    else if (text_ends_with(given, "/") || (!stat(given, existing) && S_ISDIR(existing->st_mode)))
        *out = own_path_in(given, name.text);
    else
        *out = own_path("%s", given);

    if (stat(out->text, existing)) {
        *existing = (struct stat){0};
        return 0;
    }
    const char *what;
    if (!S_ISREG(existing->st_mode))
        what = "not a regular file";
    else if (io_is_same_file(args->cli.operands.items[0], existing))
        what = "the source";
    else if (!given && existing->st_size && !holds_pack(out->text))
        what = "no pack"; /* such as the download that the folder came from */
    else
        return 0;
    error_record(err, ERR_REFUSED, 0, "will not replace %s, which is %s", out->text, what);
    return error_hint(err, "name the pack with -o");
}

/* Packs of one name take turns, so that each can remove what a killed one has left. */
static int write_in_turn(const struct stage_args *args, struct source *source, const char *path,
                         struct source_result *result, struct pack_info *info, struct error *err)
{
    const char *name = path_base(path);
    struct own_path dir = own_path_parent(path);
    struct report *report = args->cli.report;
    struct pack_target target = {dir.text, name, publish_tag(name)};
    struct lock_wait wait = {source_settings(source)->options->cancel, report_progress(report),
                             path};
    struct lock *lock;
    int rc = publish_take_over(&(struct destination){dir.text, .tag = target.temp_tag}, &wait,
                               &lock, err);
    /* One that cannot be opened is damaged, and packing again is the remedy. */
    struct input input;
    struct pack *old = NULL;
    struct error ignored;
    int fd = rc || args->output ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && !input_from_fd(fd, path, &input, &ignored) &&
        !pack_open_input(&input, &old, &ignored))
        target.old = old;
    if (!rc) {
        report_start(report, "packing");
        rc = source_write_pack(source, &target, (int)args->level, result, info, err);
        report_stop(report);
    }
    pack_close(old);
    io_close(&fd);
    lock_release(lock);
    return rc;
}

static void announce(const struct stage_args *args, const char *path,
                     const struct source_result *result, const struct pack_info *info,
                     uint64_t elapsed_ms)
{
    struct report *report = args->cli.report;
    summary_mac_files(report, result->mac_files);
    report_say(report, NOTICE_INFO, "packed %s, %s, into %s in %s",
               text_count_of(result->files, "file").text, text_size(result->bytes).text,
               text_size(info->pack_bytes).text, text_duration(elapsed_ms).text);
    if (!args->cli.json) {
        report_result(report, path, '\n');
        return;
    }
    struct json json = {.spaced = true};
    summary_json(&json, path, "pack", &info->totals, info);
    json_number(&json, "mac_files", result->mac_files);
    json_print(&json, report);
}

int hpcstage_pack(struct cli_args *cli)
{
    const struct stage_args *args = (const struct stage_args *)cli;
    uint64_t start_ms = platform_now_ms();
    struct stat old_pack = {0};
    struct source_options options = stage_source_options(args);
    options.output = &old_pack;
    options.refuse_links_out = true;

    struct source *source = NULL;
    struct source_result result;
    struct pack_info info;
    struct error err;
    struct own_path path;
    int rc = stage_check_destination("-o", args->output, &err);
    if (!rc)
        rc = source_open(cli->operands.items[0], &options, report_progress(cli->report), &source,
                         &err);
    if (!rc)
        rc = choose_output(args, source, &path, &old_pack, &err);
    if (!rc) {
        /* So that the unfinished pack can be removed first. */
        options.cancel = interrupt_catch();
        rc = write_in_turn(args, source, path.text, &result, &info, &err);
    }
    source_close(source);
    if (!rc)
        announce(args, path.text, &result, &info, platform_now_ms() - start_ms);

    int status = rc ? report_error(cli->report, &err) : EXIT_DONE;
    if (rc && interrupt_pending())
        interrupt_die(interrupt_pending());
    return status;
}
