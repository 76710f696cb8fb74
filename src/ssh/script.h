/* Scripts for the far end's /bin/sh: how they get there through any login shell, and how their
 * reports are told from whatever that shell's start-up files print. */
#pragma once

#include "base/buf.h"
#include "ssh/transport.h"

#define SCRIPT_REPORT_BYTES 1024

/* Start it with script_begin, append to `text`, and free that. */
struct script {
    struct buf text;
    char mark[24]; /* starts each report */
};

void script_begin(struct script *script);
/* Appends a command that reports `words`, which are shell text. */
void script_put_report(const struct script *script, struct buf *out, const char *words);
/* Appends a command that runs the shell text `commands` in the user's login environment. */
void script_put_login(struct script *script, const char *commands);

/* A line that makes sh, bash, zsh, fish or tcsh run the script; to free. NULL without memory. */
char *script_command(struct script *script);

struct script_report {
    char text[SCRIPT_REPORT_BYTES]; /* cut short if need be */
    struct buf noise;               /* the start of what came before it; to free */
};

/* Reads exactly up to the end of the next report. Noise goes to `noise_fd` too, unless that is
 * negative. Returns false if the stream ends first, or stays silent for `timeout_ms`. */
bool script_read_report(const struct script *script, int fd, int noise_fd, int timeout_ms,
                        struct script_report *report);
