/* An open source, as the files behind source/source.h share it. */
#pragma once

#include "source/contents.h"
#include "source/kinds/container.h"
#include "source/kinds/split_parts.h"

struct source {
    struct read_settings settings;
    char *path;
    char base[PATH_NAME_MAX_BYTES + 1]; /* of a folder or a single file: its name in the result */
    char name[PATH_NAME_MAX_BYTES + 1];

    int fd;
    struct stat st;
    bool is_stdin;
    struct split_parts parts;
    struct input input; /* of a regular file */

    struct container container;
    bool prepared; /* the table is complete, or else `container.stream` is ready */
    bool ruin;     /* a pack that is being salvaged without its index */
    struct member_table table;
    struct member_table outer; /* under --nested: the catalog's own members */
};

/* Whether it can be read only once. */
bool source_is_pipe(const struct source *source);
/* Lists a catalog, or readies a stream, unless that has been done. */
int source_prepare(struct source *source, struct error *err);
/* Starts its stream again from the first member. */
int source_reopen_stream(struct source *source, struct error *err);
/* Passes on `rc`, with a better hint if there is one. */
int source_explain(const struct source *source, int rc, struct error *err);
/* Once the table is complete: refuses an --include that matches no member, or adds it to
 * *unmatched (see struct source_result) if it may be meant for another source. */
int source_match_includes(const struct source *source, uint64_t *unmatched, struct error *err);

/* Once the table is complete: ERR_REFUSED unless `old` may be an earlier pack of the same data. */
int replaced_pack_check(struct source *source, const struct pack *old, struct error *err);

/* Opens up the private file `fd`, which holds all of `source`, as far as that and the umask allow,
 * and says so if that is less than a new file would get. `name` is for messages. */
int pack_access_grant(struct source *source, int fd, const char *name, struct error *err);
