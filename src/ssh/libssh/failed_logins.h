/* Remembers the hosts that libssh could not log in to but the system ssh could, so that later runs
 * do not start with a failed login. `key` stands for the host's settings and the user's keys. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* This only saves time, so neither reports a failure. */
bool failed_logins_has(uint64_t key);
void failed_logins_set(uint64_t key, bool failed);
