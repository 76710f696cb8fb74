/* Job scripts set OMP_* variables for their training, not for us. libgomp reads them before main,
 * and with OMP_PROC_BIND or OMP_PLACES it pins the process to one CPU, which every child would
 * inherit. So they are hidden before any library starts, and put back once the runtime has. */
#include "cli/private.h"

#include <omp.h>

#define MOST_HIDDEN 64

static struct {
    char **slot, *entry;
} hidden[MOST_HIDDEN];
static int hidden_count;

#ifdef __ELF__
/* It calls nothing, because the C library is not ready yet. */
static bool has_prefix(const char *text, const char *prefix)
{
    while (*prefix && *text == *prefix) {
        text++;
        prefix++;
    }
    return !*prefix;
}

static void hide_settings(int argc, char **argv, char **envp)
{
    static char placeholder[] = "HPCSTAGE_HIDDEN=";
    (void)argc;
    (void)argv;
    for (char **slot = envp; slot && *slot && hidden_count < MOST_HIDDEN; slot++) {
        if (has_prefix(*slot, "OMP_") || has_prefix(*slot, "GOMP_") || has_prefix(*slot, "KMP_")) {
            hidden[hidden_count].slot = slot;
            hidden[hidden_count++].entry = *slot;
            *slot = placeholder;
        }
    }
}

typedef void preinit_function(int, char **, char **);
__attribute__((section(".preinit_array"), used)) static preinit_function *const hook =
    hide_settings;
#endif

void openmp_settle(void)
{
    omp_set_dynamic(0); /* LLVM's runtime starts at its first call */
    for (int i = 0; i < hidden_count; i++)
        *hidden[i].slot = hidden[i].entry;
}
