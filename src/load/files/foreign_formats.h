/* What to do with data in a format that the library does not read. */
#pragma once

#include "base/error.h"

/* The remedy for the format of a file or folder with this name, or NULL. */
const char *foreign_formats_remedy(const char *name);

/* Makes that the hint, if there is one. Returns err->code. */
int foreign_formats_hint(const char *name, struct error *err);
