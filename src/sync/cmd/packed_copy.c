#include "sync/cmd/packed_copy.h"

#include "base/text.h"
#include "source/contents.h"

#include <stdlib.h>

struct packing {
    struct source *source;
    struct report *report;
    const char *name;
    int level;
};

static int forecast(void *context, struct made_file_forecast *out, struct error *err)
{
    struct packing *packing = context;
    struct source_size size;
    struct hash128 fingerprint;
    bool known;
    if (source_fingerprint(packing->source, &fingerprint, &known, err) ||
        source_measure(packing->source, 1, &size, err))
        return err->code;
    if (!known)
        return error_set(err, ERR_USAGE, "--pack takes a folder or an archive, not a pipe");
    *out = (struct made_file_forecast){
        hash_pair(hash64(&fingerprint, sizeof fingerprint), (uint64_t)packing->level), size.bytes};
    return 0;
}

static int make(void *context, made_file_output *output, void *output_context, uint16_t *mode,
                struct error *err)
{
    struct packing *packing = context;
    struct source_result result;
    struct pack_info info;
    if (source_stream_pack(packing->source, output, output_context, packing->level, &result, &info,
                           err))
        return err->code;
    if (result.mac_files)
        report_say(packing->report, NOTICE_INFO, "left out %s of macOS metadata",
                   text_count_of(result.mac_files, "file").text);
    report_say(packing->report, NOTICE_INFO, "packed %s, %s, into %s",
               text_count_of(result.files, "file").text, text_size(result.bytes).text,
               packing->name);
    *mode = (uint16_t)source_pack_mode(packing->source, packing->name);
    return 0;
}

int packed_copy(struct session *session, struct copy_request request, const char *path,
                struct summary *summary, struct error *err)
{
    const struct sync_args *args = summary->args;
    struct stat old_pack = {0};
    struct source_options options = {
        .excludes = args->exclude.items,
        .keep_lfs_pointers = args->keep_lfs_pointers,
        .follow_links = args->follow_links,
        .keep_links = args->keep_links,
        .refuse_links_out = true,
        .output = &old_pack,
        .jobs = args->cli.jobs,
    };
    struct packing packing = {NULL, args->cli.report, request.new_name,
                              args->level < 0 ? PACK_LEVEL_DEFAULT : (int)args->level};
    if (source_open(path, &options, report_progress(packing.report), &packing.source, err))
        return err->code;
    char *own_name = text_format("%s" PACK_SUFFIX, source_name(packing.source));
    packing.name = packing.name ? packing.name : own_name;
    char *place = packing.name ? path_join(request.far_dir, packing.name) : NULL;
    /* A local destination may lie in the folder, and a pack must not hold its last self. */
    if (place && (session_transport(session) || stat(place, &old_pack)))
        old_pack = (struct stat){0};
    char *real = realpath(path, NULL);
    request.made = &(struct made_file){packing.name, real ? real : path, forecast, make, &packing};
    int rc = place ? session_copy(session, &request, summary, err)
                   : error_set(err, ERR_NOMEM, "cannot pack %s", path);
    source_close(packing.source);
    free(real);
    free(place);
    free(own_name);
    return rc;
}
