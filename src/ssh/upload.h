/* Puts a program on the far end within the session that wants it. transport_open_agent is here. */
#pragma once

#include "ssh/builds.h"
#include "ssh/script.h"

struct installed {
    char path[SCRIPT_REPORT_BYTES]; /* absolute */
    uint64_t bytes;
    bool on_path; /* a login shell there finds it by its name */
};

/* Makes the right one of `builds` ~/.local/bin/NAME there, in one step and only if it runs. */
int upload_install(struct transport *transport, const struct builds *builds, const char *name,
                   struct installed *out, struct error *err);
