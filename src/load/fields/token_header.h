/* Where the tokens of a raw file start, and their type. */
#ifndef HPC_TOKEN_HEADER_H
#define HPC_TOKEN_HEADER_H

#include "load/tensor/tensor.h"

/* `head` is the start of a file of `file_bytes`: all of it, or at least 4 KiB. What the options
 * leave open comes from a known header. Any bytes would pass for tokens, so those that look like
 * something else are refused unless the options settle it. */
int token_header_view(const uint8_t *head, size_t head_bytes, uint64_t file_bytes,
                      const struct hpcload_field_options *options, struct tensor_view *out,
                      struct error *err);

#endif
