/* The destination of results, for the sync engine: a local endpoint on which a new folder can be
 * filled under a hidden name, so that it appears whole. */
#pragma once

#include "sync/endpoint/endpoint.h"

struct out_endpoint;

/* `hideout` is the tree path of the folder for hidden work. It must outlive the endpoint. */
int out_endpoint_new(int cpus, const char *hideout, struct out_endpoint **out, struct error *err);
void out_endpoint_free(struct out_endpoint *self);
/* Opens it, as sync_job.connect does. */
int out_endpoint_connect(void *self, const struct endpoint_root *root, struct endpoint **far,
                         struct error *err);

/* In the next sync, all at and below `folder` goes to a hidden place that is empty. */
int out_endpoint_hide(struct out_endpoint *self, const char *folder, struct error *err);
/* The hidden folder that `path` is or lies in, or NULL. */
const char *out_endpoint_hidden(const struct out_endpoint *self, const char *path);
/* That folder is not to appear. */
void out_endpoint_spoil(struct out_endpoint *self, const char *path);
bool out_endpoint_is_spoiled(const struct out_endpoint *self, const char *path);
/* Gives the others their names. Where another node's has one already they are merged, and if both
 * have a file, ours is dropped and *collided is set. */
int out_endpoint_reveal(struct out_endpoint *self, bool *collided, struct error *err);
/* Removes what is still hidden, and hides nothing from now on. */
void out_endpoint_reset(struct out_endpoint *self);

/* Removes what an abandoned transfer of `path` has left. */
void out_endpoint_discard(struct out_endpoint *self, const char *path);
/* How many requests its file system likes at once, as of the last sync. */
int out_endpoint_threads(const struct out_endpoint *self);
/* Waits until what was written would outlast this node. */
int out_endpoint_flush(const struct out_endpoint *self, struct error *err);
