/* A local endpoint that also answers about the jobs of its root. */
#pragma once

#include "sync/endpoint/endpoint.h"

/* As local_endpoint_new. */
int job_endpoint_new(int threads, struct meter *meter, struct endpoint **out, struct error *err);
