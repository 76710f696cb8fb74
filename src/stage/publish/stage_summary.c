#include "stage/publish/stage_summary.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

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
                   "left out %s (such as __MACOSX/ and ._*); --keep-mac-files keeps them",
                   text_count_of(count, "macOS metadata file").text);
}

void summary_json(struct json *json, const char *path, const char *kind,
                  const struct pack_totals *totals, const struct pack_info *pack)
{
    json_open(json, NULL, JSON_OBJECT);
    json_text(json, "path", path);
    json_text(json, "kind", kind);
    json_number(json, "files", totals->files);
    json_number(json, "folders", totals->folders);
    json_number(json, "symlinks", totals->symlinks);
    json_number(json, "hardlinks", totals->hardlinks);
    json_number(json, "bytes", totals->bytes);
    if (!pack)
        return;
    json_number(json, "format", pack->version);
    json_number(json, "level", pack->level);
    json_text(json, "identity", summary_identity(pack->identity).text);
    json_number(json, "frames", pack->frame_count);
    json_number(json, "pack_bytes", pack->pack_bytes);
    json_number(json, "tar_bytes", pack->tar_bytes);
    json_number(json, "stored_bytes", pack->stored_bytes);
}
