/* Errors as the caller sees them: a status, and the thread's hpcload_last_error. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Both set the thread's message, and return the status. */
int status_fail(const struct error *err);
int status_refuse(int status, const char *why);

/* Writes "text; hint" as valid UTF-8 that is safe to print, cut between characters to fit. */
void status_copy_escaped(char *out, size_t out_bytes, const char *text, const char *hint);
