/* Answers the requests of job_message.h, on the machine that has the project's folder and Slurm. */
#pragma once

#include "sync/endpoint/endpoint.h"

struct job_service;

/* *service is made by the first call. One call at a time. */
int job_service_answer(struct job_service **service, const struct endpoint *folder,
                       struct cursor *request, struct buf *reply, struct error *err);
void job_service_free(struct job_service *service);
