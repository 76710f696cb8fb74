/* librsync over pieces of a file that are held in memory. Signatures and deltas come from a peer,
 * so each call works within an output buffer that the caller has sized. */
#pragma once

#include "sync/endpoint/op.h"

size_t delta_signature_limit(size_t window_bytes);
size_t delta_limit(size_t data_bytes);

/* `*bytes` is the room at `out`, and becomes what was used. */
int delta_sign(struct bytes window, uint8_t *out, size_t *bytes, struct error *err);
int delta_make(struct bytes signature, struct bytes data, uint8_t *out, size_t *bytes,
               struct error *err);
/* Anything but exactly `bytes` of output is ERR_DAMAGED. */
int delta_apply(struct bytes window, struct bytes delta, uint8_t *out, size_t bytes,
                struct error *err);
