/* Lists what a source holds: the files that `hpcstage extract` writes, with links followed. The
 * rules are those of archive/member_table.h and archive/folder_walk.h. */
#pragma once

#include "load/files/file_source.h"

/* Fills source->list with whole member paths. */
int file_listing_read(struct file_source *source, struct error *err);

/* The length of the name of the one folder that holds every item, or 0. */
size_t file_listing_top_len(const struct file_source *source);

/* Makes source->inner the root, after the top folder if `below_top`, and drops what lies outside.
 */
int file_listing_enter(struct file_source *source, bool below_top, struct error *err);

struct file_entry *file_listing_find(const struct file_source *source, const char *name);
