/* The ops that ready the trash for what is about to be displaced. */
#pragma once

#include "sync/endpoint/listing.h"
#include "sync/endpoint/op.h"

/* The tree path under which that folder of the trash keeps `path`, in the batch's memory. */
const char *trash_ops_path(struct batch *batch, const struct trash_name *folder, const char *path);
/* Adds those that make the folder. */
void trash_ops_add_folder(struct batch *batch, const struct trash_name *folder);
/* Once such a batch has run: why the trash cannot be used, or NULL. */
const struct error *trash_ops_failure(const struct batch *batch);
