/* The folder on the laptop where hpcsync keeps what it knows between runs. */
#pragma once

#include "base/buf.h"

/* $XDG_STATE_HOME/hpcsync, to free. NULL with ENOMEM, or with ENOENT for want of a home. */
char *state_dir(void);
/* The path of `name` there, to free. */
int state_dir_path(const char *name, char **out, struct error *err);
/* Reads a file there. A missing one is empty. */
int state_dir_read(const char *path, size_t limit_bytes, struct buf *out, struct error *err);
