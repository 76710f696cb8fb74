/* Getting many files to their storage at once, where an fsync for each would take too long. */
#ifndef HPC_FLUSH_H
#define HPC_FLUSH_H

#include "base/error.h"

/* Waits until all that this host has written to the file system of `dir` has arrived there. Only
 * Linux can do that for one file system; elsewhere this does nothing. */
int flush_file_system(const char *dir, struct error *err);

#endif
