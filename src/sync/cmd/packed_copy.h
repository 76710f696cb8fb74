/* hpcsync copy --pack: hpcstage's packer, writing into a transfer in place of a file. */
#pragma once

#include "sync/project/session_sync.h"

#define PACK_SUFFIX ".tar.zst"

/* Sends the local `path` into the request's far folder, under `new_name` if that is set. */
int packed_copy(struct session *session, struct copy_request request, const char *path,
                struct summary *summary, struct error *err);
