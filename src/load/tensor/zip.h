/* Finds the stored members of a zip in memory: as much of the format as torch.save uses. */
#ifndef HPC_ZIP_H
#define HPC_ZIP_H

#include "base/cursor.h"
#include "base/error.h"

struct zip {
    struct cursor file, directory;
};

int zip_open(struct zip *zip, const void *file, size_t bytes, struct error *err);

/* Finds `name` below the archive's top folder, whatever that is called, and checks its CRC.
 * Where there is none, it succeeds and `out->at` is NULL. */
int zip_find(const struct zip *zip, const char *name, struct cursor *out, struct error *err);

#endif
