/* "Did you mean": the known word nearest to a mistyped one. */
#include "cli/private.h"

#include "base/buf.h"

#include <string.h>

#define LONGEST_WORD 40

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            size_t best = MAX_OF(i, j);
            if (i && j) {
                best = (size_t)MIN_OF(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN_OF(best, (size_t)cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN_OF(best, (size_t)cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_len][b_len];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    size_t typed_len = strcspn(suggestion->typed, "="), len = strlen(word);
    if (typed_len > LONGEST_WORD || len > LONGEST_WORD)
        return;
    size_t distance = typed_len >= 2 && !strncmp(word, suggestion->typed, typed_len)
                          ? 1
                          : edit_distance(suggestion->typed, typed_len, word, len);
    if (distance <= (len > 4 ? 2 : 1) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
