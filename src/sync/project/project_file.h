/* The .hpcsync file at a project's root:
 *
 *     remote sunbird = sunbird:~/project
 *     default = sunbird
 *     outputs = runs/ wandb/
 *     persist = 600
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

#define PROJECT_FILE_NAME ".hpcsync"
#define PROJECT_FILE_MAX_BYTES ((size_t)1 << 20)
#define OUTPUTS_MAX 64
#define PERSIST_DEFAULT_S 600

struct named_remote {
    const char *name, *place;
    unsigned line;
    struct named_remote *next;
};

/* Zero-initialise it. */
struct project_file {
    struct named_remote *remotes;
    const char *default_name; /* NULL, or that of one of them */
    unsigned default_line;
    const char *outputs[OUTPUTS_MAX]; /* tree paths of the folders that jobs write and share */
    size_t output_count;
    unsigned persist_s;
    const char *text; /* all of it, as UTF-8 with \n line ends */
    struct arena memory;
};

/* Takes the file as an editor saved it, and uses the buffer up. `name` is for messages. */
int project_file_parse(struct buf *saved, const char *name, struct project_file *out,
                       struct error *err);
/* A missing file is an empty one. */
int project_file_load(const char *root, struct project_file *out, struct error *err);
void project_file_free(struct project_file *file);

/* Letter case does not count. */
const struct named_remote *project_file_find(const struct project_file *file, const char *name);
/* Writes the file anew, with this remote in place of any of the same name. */
int project_file_store(const struct project_file *file, const char *root, const char *name,
                       const char *place, struct error *err);
