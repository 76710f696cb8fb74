/* Tells from a file's metadata whether its pixels are stored turned or mirrored. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* For a JPEG, PNG or WebP, by EXIF or XMP. What it cannot read, such as compressed text, counts as
 * turned, so that a full reader gets to decide. */
bool orientation_may_turn(const void *data, size_t bytes);
