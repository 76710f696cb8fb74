/* The hash by which a saved state knows its data. It is part of the state's format. */
#ifndef HPC_IDENTITY_H
#define HPC_IDENTITY_H

#include "load/dataset/dataset.h"

/* For a data set whose fields and subset are settled, as the state's `format` defines it. */
int identity_find(const struct dataset *dataset, unsigned format, uint64_t *out, struct error *err);

#endif
