/* What source/source.h is built on, for the commands that do other things with a source than
 * extract it. */
#pragma once

#include "archive/member_table.h"
#include "archive/pack/pack_writer.h"
#include "source/source.h"
#include "source/transfer/sink.h"

/* "pack", "tar.gz", "zip", "folder", "file" and so on. */
const char *source_kind(const struct source *source);
/* NULL unless it is a pack whose index can be used. */
const struct pack *source_pack(const struct source *source);
const struct read_settings *source_settings(const struct source *source);
/* Whether members are checked only as a whole, once all have been read. */
int source_is_stream(struct source *source, bool *out, struct error *err);

/* Sends the wanted members to `sink`, or with NULL only lists them. Call it once for a stream. */
int source_transfer(struct source *source, struct sink *sink, struct source_result *out,
                    struct error *err);
/* What became of each member, after that. */
struct member_table *source_table(struct source *source);

struct pack_target {
    const char *dir, *name;
    uint32_t temp_tag;      /* as in tree/writer.h */
    const struct pack *old; /* unless NULL: it has that name, and gives way only to the same data */
};

/* Writes a pack, which appears under its name only once it is complete and on the disk. */
int source_write_pack(struct source *source, const struct pack_target *target, int level,
                      struct source_result *result, struct pack_info *info, struct error *err);

/* Gives the same bytes to `output`, for a pack that is written elsewhere. */
int source_stream_pack(struct source *source, pack_output *output, void *context, int level,
                       struct source_result *result, struct pack_info *info, struct error *err);
/* After that, the widest mode that it may have there. `name` is for saying so if that is narrow. */
mode_t source_pack_mode(const struct source *source, const char *name);

/* Writes the content of the member that the option `only` names. */
int source_write_member(struct source *source, int fd, struct error *err);
