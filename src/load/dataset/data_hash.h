/* The hash by which a saved state knows its data. It is part of the state's format. */
#pragma once

#include "load/dataset/dataset.h"

/* For a data set whose fields and subset are settled, as the state's `format` defines it. */
int data_hash_compute(const struct dataset *dataset, unsigned format, uint64_t *out,
                      struct error *err);
