#include "tree/ignore/rules.h"

#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CHOICES 256
#define INDEX_LEAST_RULES 16

static void drop_index(struct rules *rules)
{
    strmap_free(&rules->literal_chains);
    rules->literal_chains = (struct strmap){0};
    rules->indexed = rules->other_chain = 0;
}

void rules_free(struct rules *rules)
{
    drop_index(rules);
    free(rules->items);
    arena_free(&rules->strings);
    rules->items = NULL;
    rules->count = rules->cap = 0;
}

void rules_fold_case(char *out, const char *text)
{
    while ((*out++ = (char)(*text >= 'A' && *text <= 'Z' ? *text | 0x20 : *text)))
        text++;
}

/* ---- Reading ---- */

static void fold_pattern(char *pattern)
{
    static const char upper[] = "[:upper:]", lower[] = "[:lower:]";
    rules_fold_case(pattern, pattern);
    for (char *at = pattern; (at = strstr(at, upper));)
        memcpy(at, lower, sizeof lower - 1);
}

static void cut_final_slash(struct rule *rule, char *pattern)
{
    rule->dirs_only = text_ends_with(pattern, "/");
    if (rule->dirs_only)
        pattern[strlen(pattern) - 1] = '\0';
}

static void cut_unescaped_final_spaces(char *text)
{
    char *end = text;
    for (char *at = text; *at; at++) {
        if (*at == '\\' && at[1])
            end = ++at + 1;
        else if (*at != ' ')
            end = at + 1;
    }
    *end = '\0';
}

static void parse_git(struct rule *rule, char *pattern)
{
    cut_unescaped_final_spaces(pattern);
    rule->takes = *pattern == '!';
    pattern += rule->takes;
    cut_final_slash(rule, pattern);
    rule->reach = strchr(pattern, '/') ? RULE_FROM_TOP : RULE_ON_LAST_NAMES;
    rule->pattern = pattern + (*pattern == '/');
    rule->literal = !strpbrk(pattern, "*?[\\");
}

static void parse_rsync(struct rule *rule, char *pattern)
{
    rule->takes = text_starts_with(pattern, "+ ");
    if (rule->takes || text_starts_with(pattern, "- "))
        pattern += 2;
    cut_final_slash(rule, pattern);
    rule->literal = !strpbrk(pattern, "*?["); /* a backslash escapes only beside a wildcard */
    rule->covers_dir = text_ends_with(pattern, "***");

    size_t stars = strspn(pattern, "*");
    rule->reach = strstr(pattern, "**") ? RULE_AT_ANY_DEPTH : RULE_ON_LAST_NAMES;
    for (const char *at = pattern; *at; at++)
        rule->slashes += *at == '/';
    if (*pattern == '/') {
        rule->reach = RULE_FROM_TOP;
        pattern++;
    } else if (stars >= 2 && pattern[stars] == '/') {
        pattern += stars + 1; /* at the start, these stars may also stand for no folder */
    }
    rule->pattern = pattern;
}

static bool has_windows_separator(const char *text)
{
    for (const char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2) {
        if ((at[1] | 0x20) >= 'a' && (at[1] | 0x20) <= 'z')
            return true;
    }
    return false;
}

/* Why a rule probably does not do what its author meant, or NULL. */
static const char *doubt_about(const struct rule *rule, enum glob_dialect dialect)
{
    const char *text = rule->text, *pattern = rule->pattern;
    const char *brace = strchr(pattern, '{'), *comma = brace ? strchr(brace, ',') : NULL;
    if (dialect == GLOB_RSYNC && *text == '!')
        return "brings nothing back in rsync's language; write '+ PATTERN' above the rule that "
               "excludes it";
    if (dialect == GLOB_GIT && (text_starts_with(text, "+ ") || text_starts_with(text, "- ")))
        return "is a literal name in git's language; write 'PATTERN' to ignore, and '!PATTERN' to "
               "bring back";
    if (text_starts_with(pattern, "./") || text_starts_with(pattern, "../"))
        return "matches nothing; write '/NAME' for a name beside the ignore file";
    if (strstr(pattern, " #") || strstr(pattern, "\t#"))
        return "includes its comment in the name; put the comment on a line of its own";
    if (comma && strchr(comma, '}'))
        return "has braces, which are not expanded; write one rule for each choice";
    if (*pattern == ' ' || *pattern == '\t')
        return "starts with a space, which is part of the name";
    if (text_ends_with(pattern, "\t") || (dialect == GLOB_RSYNC && text_ends_with(pattern, " ")))
        return "ends with a space, which is part of the name";
    if (has_windows_separator(pattern))
        return "has a backslash; separate folders with '/'";
    return NULL;
}

/* Some slips have two readings: "run #1" may be a name, and "+ x" stands in rsync's order. */
static bool is_mended(const struct rules *rules, const struct rule *rule)
{
    const char *hash = strchr(rule->text, '#');
    return rules->mends && doubt_about(rule, rules->dialect) &&
           (!hash || (rule->line && hash[1] == ' ')) && !text_starts_with(rule->text, "+ ") &&
           !text_starts_with(rule->pattern, "../");
}

static void warn_if_doubtful(const struct rules *rules, const struct rule *rule,
                             struct progress *progress)
{
    const char *doubt = is_mended(rules, rule) ? NULL : doubt_about(rule, rules->dialect);
    /* As in git, a rule is bytes. A CR at its end or in brackets is for macOS's "Icon\r". */
    const char *cr = strchr(rule->text, '\r');
    if (cr && !strchr("\r]", cr[1]))
        doubt = "has a CR, which ends no line here; save the file with LF or CRLF line ends";
    else if (!text_is_utf8(rule->text))
        doubt = "is not UTF-8, so it matches only names in the same encoding";
    if (doubt && rule->line)
        progress_notice(progress, NOTICE_WARNING, "%s:%u: '%s' %s", rules->origin, rule->line,
                        rule->text, doubt);
    else if (doubt)
        progress_notice(progress, NOTICE_WARNING, "%s: '%s' %s", rules->origin, rule->text, doubt);
}

static bool extend_index(struct rules *rules)
{
    for (; rules->count >= INDEX_LEAST_RULES && rules->indexed < rules->count; rules->indexed++) {
        struct rule *rule = &rules->items[rules->indexed];
        if (!rule->literal || (rule->reach != RULE_FROM_TOP && rule->slashes)) {
            rule->earlier = rules->other_chain;
            rules->other_chain = rules->indexed + 1;
            continue;
        }
        struct strmap_item *item =
            strmap_add(&rules->literal_chains, rule->pattern, rule->pattern_len);
        if (!item)
            return false;
        rule->earlier = item->number;
        item->number = rules->indexed + 1;
    }
    return true;
}

static int add_rule(struct rules *rules, const char *line, unsigned number,
                    struct progress *progress, struct error *err)
{
    bool rsync = rules->dialect == GLOB_RSYNC;
    struct rule rule = {.text = arena_strdup(&rules->strings, line), .line = number};
    char *pattern = arena_strdup(&rules->strings, line);
    struct rule *items = array_grow(rules->items, &rules->cap, rules->count + 1, sizeof *items);
    if (items)
        rules->items = items;
    if (!rule.text || !pattern || !items)
        return error_set(err, ERR_NOMEM, "cannot read the rules of %s", rules->origin);

    if (rules->folds_case)
        fold_pattern(pattern);
    (rsync ? parse_rsync : parse_git)(&rule, pattern);
    rule.pattern_len = strlen(rule.pattern);
    /* A slash ends the tail, because after two stars it may match nothing. */
    while (rule.tail_len < rule.pattern_len &&
           (rule.literal || !strchr("*?[]\\/", rule.pattern[rule.pattern_len - rule.tail_len - 1])))
        rule.tail_len++;
    if (line[strspn(line, " \t")])
        warn_if_doubtful(rules, &rule, progress);
    if (rules->indexed > rules->count) /* some have been taken out */
        drop_index(rules);
    if (rule.pattern_len)
        items[rules->count++] = rule;
    return extend_index(rules)
               ? 0
               : error_set(err, ERR_NOMEM, "cannot read the rules of %s", rules->origin);
}

/* Adds a rule for each choice of {a,b}, as long as *budget lasts. */
static int add_choices(struct rules *rules, const char *line, unsigned number, size_t *budget,
                       struct error *err)
{
    const char *close = strchr(line, '}'), *open = close;
    while (open && open > line && *open != '{')
        open--;
    if (!open || *open != '{' || !memchr(open, ',', (size_t)(close - open)))
        return add_rule(rules, line, number, NULL, err);
    int rc = 0;
    for (const char *choice = open + 1; !rc && choice <= close;) {
        if (!(*budget)--)
            return error_set(err, ERR_REFUSED, "%s:%u: the braces give over %d choices",
                             rules->origin, number, MAX_CHOICES);
        int len = (int)strcspn(choice, ",}");
        char *one = text_format("%.*s%.*s%s", (int)(open - line), line, len, choice, close + 1);
        rc = one ? add_choices(rules, one, number, budget, err)
                 : error_set(err, ERR_NOMEM, "cannot read the rules of %s", rules->origin);
        free(one);
        choice += len + 1;
    }
    return rc;
}

/* Undoes the slips that doubt_about knows, and adds the result beside the rule as written. */
static int add_mended(struct rules *rules, const char *line, unsigned number, struct error *err)
{
    char mended[RULES_MAX_LINE_BYTES + 1], *end = mended;
    const char *at = line + strspn(line, " \t");
    if (*at == '#')
        return 0;
    if (*at == '!')
        *end++ = *at++;
    else if (text_starts_with(at, "- "))
        at += 2;
    at += text_starts_with(at, "./") || text_starts_with(at, ".\\");
    bool windows = has_windows_separator(at);
    for (; *at && !((*at == ' ' || *at == '\t') && at[1] == '#'); at++)
        *end++ = (char)(windows && *at == '\\' ? '/' : *at);
    while (end > mended && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    return add_choices(rules, mended, number, &(size_t){MAX_CHOICES}, err);
}

int rules_add_line(struct rules *rules, const char *line, unsigned number,
                   struct progress *progress, struct error *err)
{
    bool rsync = rules->dialect == GLOB_RSYNC;
    if (number && (!*line || *line == '#' || (rsync && *line == ';')))
        return 0;
    if (rsync && !strcmp(line, "!")) {
        rules->count = 0;
        return 0;
    }
    if (strlen(line) > RULES_MAX_LINE_BYTES)
        return error_set(err, ERR_REFUSED, "%s:%u: the rule is over %d bytes long", rules->origin,
                         number, RULES_MAX_LINE_BYTES);
    size_t before = rules->count;
    int rc = add_rule(rules, line, number, progress, err);
    bool mends = !rc && rules->count > before && is_mended(rules, &rules->items[before]);
    return mends ? add_mended(rules, line, number, err) : rc;
}

int rules_add_file(struct rules *rules, struct buf *file, struct progress *progress,
                   struct error *err)
{
    int rc = text_decode(file, rules->origin, err);
    char *rest = (char *)file->data;
    unsigned number = 0;
    for (char *line; !rc && (line = text_next_line(&rest));)
        rc = rules_add_line(rules, line, ++number, progress, err);
    return rc;
}

/* ---- Matching ---- */

static bool matches_with_slash(const struct rule *rule, const char *text, size_t len)
{
    char slashed[PATH_MAX_BYTES];
    if (len >= sizeof slashed)
        return false;
    memcpy(slashed, text, len);
    slashed[len] = '/';
    return glob_match(rule->pattern, GLOB_RSYNC, slashed, len + 1,
                      rule->reach == RULE_AT_ANY_DEPTH);
}

/* Returns false if the path has too few. */
static bool keep_last_names(const char **path, size_t *len, size_t slashes)
{
    size_t start = *len;
    for (; start && ((*path)[start - 1] != '/' || slashes); start--)
        slashes -= (*path)[start - 1] == '/';
    *path += start;
    *len -= start;
    return !slashes;
}

static bool matches(const struct rule *rule, enum glob_dialect dialect, const char *text,
                    size_t len, bool is_dir)
{
    /* Nearly every rule fails on its tail, which spares the wildcard matcher. */
    size_t tail = rule->tail_len;
    if ((rule->dirs_only && !is_dir) || tail > len ||
        memcmp(text + len - tail, rule->pattern + rule->pattern_len - tail, tail))
        return false;
    if (rule->reach == RULE_ON_LAST_NAMES && !keep_last_names(&text, &len, rule->slashes))
        return false;
    if (rule->literal)
        return tail == len;
    if (rule->covers_dir && is_dir)
        return matches_with_slash(rule, text, len);
    return glob_match(rule->pattern, dialect, text, len, rule->reach == RULE_AT_ANY_DEPTH);
}

static size_t literal_chain(const struct rules *rules, const char *text)
{
    const struct strmap_item *item = strmap_find(&rules->literal_chains, text, strlen(text));
    return item ? item->number : 0;
}

static const struct rule *match_by_index(const struct rules *rules, const char *path, size_t len,
                                         bool is_dir)
{
    const char *name = path_base(path);
    const size_t chains[] = {literal_chain(rules, name),
                             name == path ? 0 : literal_chain(rules, path), rules->other_chain};
    bool last_wins = rules->dialect == GLOB_GIT;
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        for (size_t at = chains[i]; at > (last_wins ? best : 0); at = rules->items[at - 1].earlier)
            if ((last_wins || !best || at < best) &&
                matches(&rules->items[at - 1], rules->dialect, path, len, is_dir))
                best = at;
    return best ? &rules->items[best - 1] : NULL;
}

const struct rule *rules_match(const struct rules *rules, const char *path, bool is_dir)
{
    if (!rules->count)
        return NULL;
    size_t len = strlen(path);
    char folded[PATH_MAX_BYTES];
    if (rules->folds_case && len < sizeof folded) {
        rules_fold_case(folded, path);
        path = folded;
    }
    if (rules->indexed == rules->count)
        return match_by_index(rules, path, len, is_dir);
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule =
            &rules->items[rules->dialect == GLOB_GIT ? rules->count - 1 - i : i];
        if (matches(rule, rules->dialect, path, len, is_dir))
            return rule;
    }
    return NULL;
}

/* Whether the pattern's first names match the folder's, as far as both go before two stars. */
static bool aims_below(const struct rule *rule, const char *dir)
{
    char name[RULES_MAX_LINE_BYTES + 1];
    for (const char *pattern = rule->pattern;;) {
        size_t len = strcspn(pattern, "/"), dir_len = strcspn(dir, "/");
        memcpy(name, pattern, len);
        name[len] = '\0';
        if (!strcmp(name, "**"))
            return true;
        if (!pattern[len] || !glob_match(name, GLOB_GIT, dir, dir_len, false))
            return false;
        if (!dir[dir_len])
            return true;
        pattern += len + 1;
        dir += dir_len + 1;
    }
}

enum rules_aim rules_aim_at(const struct rules *rules, bool takes, const char *path, bool is_dir)
{
    enum rules_aim aim = AIM_NONE;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (rule->takes != takes || rule->reach != RULE_FROM_TOP ||
            text_starts_with(rule->pattern, "**"))
            continue;
        if (matches(rule, GLOB_GIT, path, strlen(path), is_dir))
            return AIM_HERE;
        if (is_dir && aims_below(rule, path))
            aim = AIM_BELOW;
    }
    return aim;
}

/* ---- Carrying ---- */

void rules_encode(const struct rules *rules, struct buf *out)
{
    buf_put_varint(out, rules->count);
    for (size_t i = 0; i < rules->count; i++)
        buf_put_string(out, rules->items[i].text);
}

int rules_decode(struct rules *rules, struct cursor *in, struct error *err)
{
    int rc = 0;
    rules->mends = false; /* the mended rules come with the rest */
    for (size_t left = cursor_count(in, 2); left && !rc; left--)
        rc = rules_add_line(rules, cursor_string(in), 0, NULL, err);
    return rc;
}
