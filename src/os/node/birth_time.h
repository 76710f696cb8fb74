/* When a file or folder was made. */
#pragma once

#include <stdint.h>

/* 0 where the system or the file system does not tell. It follows links. */
uint64_t birth_time_ns(const char *path);
