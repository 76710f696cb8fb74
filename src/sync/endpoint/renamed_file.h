/* One file of another endpoint, shown under a new name, so that a sync can make a copy that has
 * that name. It is only read. Its root is the file's own path, which gives it a record of its own.
 */
#pragma once

#include "sync/endpoint/endpoint.h"

typedef int endpoint_connector(void *context, const struct endpoint_root *root,
                               struct endpoint **out, struct error *err);

struct renamed_file {
    struct endpoint base;
    const char *real, *shown;
    endpoint_connector *connect; /* yields the endpoint that has the file */
    void *context;
    struct endpoint *inner;
};

struct renamed_file renamed_file_of(const char *real, const char *shown,
                                    endpoint_connector *connect, void *context);
/* Opens the renamed_file that `context` is. */
endpoint_connector renamed_file_connect;
