/* Which folders an sbatch command needs for its logs. */
#include "../../support/support.h"

#include "sync/jobs/sbatch.h"

static void count_notice(void *count, enum notice_level level, const char *message,
                         const char *hint)
{
    (void)level, (void)message, (void)hint;
    ++*(int *)count;
}

/* `expected` is the folders, each followed by '|', and a '!' for each warning. */
static void check(const char *directives, const char *const *argv, const char *expected)
{
    struct buf text = {0};
    buf_printf(&text, "#!/bin/bash\n%s\n", directives);
    write_text("root/jobs/train.sh", buf_text(&text));

    int warnings = 0;
    struct progress progress = {.notify = count_notice, .context = &warnings};
    struct log_dirs dirs;
    struct error err;
    assert_ok(sbatch_log_dirs(argv, "root", "", "ada", &progress, &dirs, &err));
    buf_clear(&text);
    for (size_t i = 0; i < dirs.count; i++)
        buf_printf(&text, "%s|", dirs.items[i]);
    while (warnings--)
        buf_puts(&text, "!");
    assert_string_equal(buf_text(&text), expected);
    sbatch_log_dirs_free(&dirs);
    buf_free(&text);
}

#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})
#define PLAIN WORDS("sbatch", "jobs/train.sh")

static void every_spelling_of_a_directive_counts(void **state)
{
    (void)state;
    check("#SBATCH --output=logs/a.out", PLAIN, "logs|");
    check("#SBATCH --output logs/a.out", PLAIN, "logs|");
    check("#SBATCH --out=logs/a.out\r", PLAIN, "logs|");
    check("#SBATCH -N 2 -ologs/a.out -e /scratch/errors/a", PLAIN, "logs|/scratch/errors|");
    check("#SBATCH\t-o 'my logs/#1/a' # -e other/a", PLAIN, "my logs/#1|");
    check("#SBATCH -o a/x\n\n# note\n#SBATCH -o b/x -e b/y", PLAIN, "b|");
}

static void what_sbatch_ignores_is_ignored(void **state)
{
    (void)state;
    check("#SBATCH -o a.out --overcommit --exclusive -e /a.err", PLAIN, "");
    check("##SBATCH -o logs/a\n# SBATCH -o logs/a", PLAIN, "");
    check("module load cuda\n#SBATCH -o logs/a", PLAIN, "");
    check("#SBATCH -o\n#SBATCH logs/a", PLAIN, "");
    check("#SBATCH -o logs/a", WORDS("bash", "jobs/train.sh"), "");
    check("", WORDS("sbatch", "jobs/train.sh", "--output", "checkpoints/a"), "");
    check("", WORDS("sbatch", "missing.sh"), "");
}

static void the_command_line_overrides_the_script(void **state)
{
    (void)state;
    check("#SBATCH -o a/x -e b/x",
          WORDS("/usr/bin/sbatch", "-p", "gpu", "-o", "c/x", "jobs/train.sh"), "c|b|");
    check("#SBATCH -o logs/%x-%j", WORDS("sbatch", "-J", "vit/lr1", "jobs/train.sh"), "logs/vit|");
    check("", WORDS("sbatch", "--wrap", "python train.py", "--error=logs/x"), "logs|");
    check("#SBATCH -o logs/x -e /var/x", WORDS("sbatch", "-D", "run1", "jobs/train.sh"),
          "run1/logs|/var|");
}

static void patterns_are_filled_in_as_far_as_they_are_known(void **state)
{
    (void)state;
    check("#SBATCH -o /scratch/%u/%x/100%%/%j.out", PLAIN, "/scratch/ada/train.sh/100%|");
    check("#SBATCH -o logs/%x/x --job-name=vit", PLAIN, "logs/vit|");
    check("#SBATCH -o logs/%A/%a/x -e %j/x", PLAIN, "logs|");
    check("#SBATCH -o logs/%", PLAIN, "logs|");
    check("#SBATCH -o ~/logs/x -e $SCRATCH/x", PLAIN, "!!");
}

static void sbatch_is_found_however_it_is_called(void **state)
{
    (void)state;
    const char *logs = "#SBATCH -o logs/x";
    check(logs, WORDS("env", "LR=1", "time", "sbatch", "jobs/train.sh"), "logs|");
    check(logs, WORDS("env", "SBATCH_OUTPUT=other/x", "sbatch", "jobs/train.sh"), "other|");
    check(logs, WORDS("sbatch", "/scratch/ada/vit/jobs/train.sh"), "logs|");
    check(logs, WORDS("bash", "-lc", "module load x&&sbatch <jobs/train.sh|tee id"), "logs|");
    check(logs, WORDS("sh", "-c", "cd jobs; id=\"$(sbatch --parsable train.sh)\""), "jobs/logs|");
    check(logs, WORDS("sh", "-c", "sbatch -o $HOME/x -e a/x $DIR/jobs/train.sh"), "a|");
    check("#SBATCH -o $HOME/x", WORDS("sh", "-c", "sbatch jobs/train.sh"), "!");

    write_text("root/sweep.sh",
               "# don't sbatch -o never/x; see sweep.sh\n"
               "for lr in 1 2; do sbatch \\\n -e errors/$lr.txt jobs/train.sh; done\n"
               "[ -z \"$1\" ] || ./sweep.sh\n");
    check(logs, WORDS("bash", "sweep.sh"), "logs|errors|");
    check(logs, WORDS("./sweep.sh"), "logs|errors|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_spelling_of_a_directive_counts),
        scratch_test(what_sbatch_ignores_is_ignored),
        scratch_test(the_command_line_overrides_the_script),
        scratch_test(sbatch_is_found_however_it_is_called),
        scratch_test(patterns_are_filled_in_as_far_as_they_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
