/* Lists a source folder: what its .hpcignore and --exclude leave, and what becomes of its symlinks.
 * One that stays inside is kept. One that leads out would dangle in the copy, or send the job's
 * reads back to shared storage. */
#pragma once

#include "archive/member.h"
#include "archive/read_settings.h"
#include "base/strmap.h"
#include "tree/walk.h"

#include <pthread.h>

enum link_fate {
    LINK_KEPT,
    LINK_MADE_RELATIVE, /* it names something inside by a way that leads out */
    LINK_FOLLOWED,
    LINK_LEAVES, /* and was not followed */
    LINK_DANGLES,
};

struct folder_links {
    const char *root;
    char *real_root;
    bool follow, make_relative;
    pthread_mutex_t lock; /* guards `fates` during the walk */
    struct strmap fates;  /* by path; LINK_KEPT is left out */
};

/* As tree_walk, so the caller must look for faults. Free `links` after a failure too. */
int folder_walk(struct folder_links *links, const char *root, const struct read_settings *settings,
                struct walk_options walking, struct tree_list *out, struct error *err);
/* The entry as a member, under its path in the folder. */
struct member folder_walk_member(const struct tree_entry *entry);

enum link_fate folder_links_fate(const struct folder_links *links, const char *path);
void folder_links_free(struct folder_links *links);
