/* JPEG, through libjpeg-turbo, which never gets to print or exit. */
#pragma once

#include "load/image/codec/codec.h"

/* Each scan of a progressive file is a pass over the whole image. Encoders write about ten. */
#define JPEG_MAX_SCANS 500

/* A reader for jpeg_codec. `own_huffman` is faster, and needs the trial's consent. */
void *jpeg_reader_new(bool own_huffman);

/* The trial decides whether entropy.h may be used with the libjpeg that this process has loaded,
 * which need not be the one that it was built with. Each step is safe once those before it pass. */
enum jpeg_verdict {
    JPEG_TRUSTED,
    JPEG_OTHER_LAYOUT, /* found by reading alone: the member is not where we would write */
    JPEG_OTHER_CALL,   /* it is not called, or not with the arguments that we would write through */
    JPEG_OTHER_PIXELS, /* a crop comes out differently with our loop, or not at all */
};

enum jpeg_verdict jpeg_trial_run(void); /* on one thread at a time */
bool jpeg_trial_passed(void);           /* on any thread: it runs the trial once */
