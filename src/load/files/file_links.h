/* Follows the symlinks of a listing, as the system would in the extracted tree. */
#pragma once

#include "load/files/file_source.h"

/* In the sorted list, a link to a file becomes that file, in the link's own place in the archive's
 * order. A link to a folder becomes a copy of it. One that leads out of the source, to nothing or
 * round in a loop becomes EXTENT_LOST. */
int file_links_follow(struct file_source *source, struct error *err);
