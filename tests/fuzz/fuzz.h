/* What the libFuzzer targets share. A target defines the first two functions, and `./setup fuzz`
 * runs it in an empty folder of its own. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <stdint.h>
#include <stdlib.h>

/* Called once: builds the starting inputs, and hands each to fuzz_seed. */
void fuzz_start(void);
/* Feeds one input to the parser. */
void fuzz_one(const uint8_t *data, size_t bytes);

void fuzz_seed(const void *data, size_t bytes);
void fuzz_seed_text(const char *text);
void fuzz_seed_file(const char *path);

/* Writes the input to a file in the current folder, for a parser that wants one. */
void fuzz_write(const char *path, const void *data, size_t bytes);

/* Reports a broken promise as a crash. */
#define fuzz_assert(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
