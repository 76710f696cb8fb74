/* Who may read a new pack: nobody who could not read all that is in it, or the file it replaces. */
#ifndef HPC_PACK_ACCESS_H
#define HPC_PACK_ACCESS_H

#include "source/source.h"

/* Opens up the private file `fd`, which holds all of `source`, as far as that and the umask allow,
 * and says so if that is less than a new file would get. `name` is for messages. */
int pack_access_grant(struct source *source, int fd, const char *name, struct error *err);

#endif
