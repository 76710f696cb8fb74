/* Runs the ssh that logs in, and makes sense of what it says. */
#pragma once

#include "base/progress.h"

/* `argv` must send ssh into the background once it is logged in. It prompts on the terminal; its
 * other messages, such as a banner or the instructions for a second factor, become notices.
 * ERR_REMOTE: the network failed. ERR_REFUSED: anything else, which must not be tried again. */
int login_run(const char *const *argv, const char *host, struct progress *progress,
              struct error *err);

/* Advice for those two failures and for a changed host key, whichever way the login went. */
int login_hint(const char *host, struct error *err);
int login_key_changed(const char *host, struct error *err);
