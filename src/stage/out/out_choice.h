/* Which of a command's results may go to their destination now. There is no I/O here.
 *
 * A file goes once nobody has it open for writing and it has been left alone for a while; a log and
 * a database go as they are. A checkpoint that is a folder goes as one. What a signal or a crash
 * may have cut short never takes its name there, and a removal waits for what replaces it. */
#pragma once

#include "stage/out/out_table.h"

/* How the command has fared. Times are those of platform_now_ms, and 0 for what has not happened.
 */
struct out_ending {
    uint64_t signal_ms; /* when the last signal came */
    bool urgent;        /* it was one that SIGKILL follows */
    uint64_t ended_ms;
    int status; /* as a shell would give it */
    int signal; /* that killed it, or 0 */
};

struct out_moment {
    uint64_t now_ms;
    uint64_t settle_ms; /* how long a file has to be left alone */
    struct out_ending ending;
};

/* That, or less when time is running out. */
uint64_t out_settle_ms(const struct out_moment *moment);

/* Both set the fate of every pending file, and return how many are not to wait. Once the command
 * has ended, the first leaves only removals waiting. */
size_t out_choose_files(struct out_table *table, const struct out_moment *moment);
/* Call it when those have been delivered, or have failed to be. */
size_t out_choose_removals(struct out_table *table, const struct out_moment *moment);
