/* Decides whether entropy.h may be used with the libjpeg that this process has loaded, which need
 * not be the one that it was built with. Where it may not, libjpeg does all the work. */
#ifndef HPC_JPEG_TRIAL_H
#define HPC_JPEG_TRIAL_H

/* That of libjpeg-turbo 3.2. Raise it once tests/load/image/libjpeg.heavy.bats passes with a later
 * one.
 */
#define JPEG_TRIAL_LAST_YEAR 2026

/* Each step is safe to try once those before it have passed. */
enum jpeg_verdict {
    JPEG_TRUSTED,
    JPEG_UNKNOWN_RELEASE, /* not libjpeg-turbo, or with a copyright after the last year */
    JPEG_OTHER_LAYOUT,    /* found by reading alone: the member is not where we would write */
    JPEG_OTHER_PIXELS,    /* a crop comes out differently with our loop, or not at all */
};

enum jpeg_verdict jpeg_trial_run(void);

#endif
