#include "stage/publish/stage_summary.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

struct summary_text summary_count(uint64_t count, const char *noun)
{
    struct summary_text out;
    snprintf(out.text, sizeof out.text, "%s %s%s", text_count(count).text, noun,
             count == 1 ? "" : "s");
    return out;
}

struct summary_text summary_identity(struct hash128 identity)
{
    struct summary_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64 "%016" PRIx64, identity.high, identity.low);
    return out;
}

void summary_mac_files(struct report *report, uint64_t count)
{
    if (count)
        report_say(report, NOTICE_INFO,
                   "left out %s (__MACOSX/ and ._*); --keep-mac-files keeps them",
                   summary_count(count, "macOS metadata file").text);
}

void summary_json(struct buf *out, const char *path, const char *kind,
                  const struct pack_totals *totals, const struct pack_info *pack)
{
    buf_puts(out, "{\"path\": ");
    text_put_json(out, path);
    buf_printf(out,
               ", \"kind\": \"%s\", \"files\": %" PRIu64 ", \"folders\": %" PRIu64
               ", \"symlinks\": %" PRIu64 ", \"hardlinks\": %" PRIu64 ", \"bytes\": %" PRIu64,
               kind, totals->files, totals->folders, totals->symlinks, totals->hardlinks,
               totals->bytes);
    if (pack)
        buf_printf(out,
                   ", \"format\": %" PRIu32 ", \"level\": %" PRIu32 ", \"identity\": \"%s\""
                   ", \"frames\": %zu, \"pack_bytes\": %" PRIu64 ", \"tar_bytes\": %" PRIu64
                   ", \"stored_bytes\": %" PRIu64,
                   pack->version, pack->level, summary_identity(pack->identity).text,
                   pack->frame_count, pack->pack_bytes, pack->tar_bytes, pack->stored_bytes);
}
