/* The decisions of staging: which scratch, whether it fits, which nodes, and the command's words.
 */
#include "../../support/support.h"

#include "base/text.h"
#include "os/memory.h"
#include "os/node/site.h"
#include "os/node/slurm.h"
#include "stage/job/launch.h"

#include <errno.h>
#include <string.h>

#define MIB ((uint64_t)1 << 20)

extern char **environ;

static const char *first_slurm_setting(void)
{
    char **setting = environ;
    while (*setting && !text_starts_with(*setting, "SLURM"))
        setting++;
    return *setting;
}

/* Makes "A=1 B=2" all that the environment says about Slurm. */
static void set_environment(const char *settings)
{
    char *words = strdup(settings), *rest = words;
    assert_non_null(words);
    for (const char *setting; (setting = first_slurm_setting());) {
        char *name = strndup(setting, strcspn(setting, "="));
        assert_true(name && !unsetenv(name));
        free(name);
    }
    for (char *word; (word = strsep(&rest, " ")) && *word;) {
        const char *name = strsep(&word, "=");
        assert_int_equal(setenv(name, word ? word : "", 1), 0);
    }
    free(words);
}

static const struct site convention = {"/tmp", 0}, named = {"$HPCSTAGE_SCRATCH", SITE_NAMED};

static struct site_candidate usable(const struct site *site, enum fs_kind kind)
{
    static char dir[] = "/tmp";
    return (struct site_candidate){
        .site = site,
        .dir = dir,
        .space = {{kind, "some", 4096, 100 * MIB, 1000}, UINT64_MAX},
        .need = {true, 10 * MIB, 10},
    };
}

static void the_first_flawless_place_wins(void **state)
{
    (void)state;
    char relative[] = "tmp";
    struct site_candidate all[FLAW_SMALL + 3];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i] = usable(&convention, FS_DISK);
    all[FLAW_UNSET].dir = NULL;
    all[FLAW_RELATIVE].dir = relative;
    all[FLAW_UNUSABLE].sys = EACCES;
    all[FLAW_SHARED].space.fs.kind = FS_SHARED;
    all[FLAW_EXPOSED].exposed = relative;
    all[FLAW_TAKEN].taken = true;
    all[FLAW_SMALL].need.bytes = 100 * MIB + 1;

    for (int flaw = FLAW_NONE; flaw <= FLAW_SMALL; flaw++)
        assert_int_equal(site_judge(&all[flaw]), flaw);
    assert_ptr_equal(site_choose(all + 1, COUNT_OF(all) - 1), &all[FLAW_SMALL + 1]);
    assert_null(site_choose(all + 1, FLAW_SMALL));
}

static void only_the_user_chooses_storage_that_may_be_shared(void **state)
{
    (void)state;
    for (enum fs_kind kind = FS_UNKNOWN; kind <= FS_SHARED; kind++) {
        struct site_candidate ours = usable(&convention, kind), theirs = usable(&named, kind);
        bool local = kind == FS_DISK || kind == FS_MEMORY;
        assert_int_equal(site_judge(&ours), local ? FLAW_NONE : FLAW_SHARED);
        assert_int_equal(site_judge(&theirs), FLAW_NONE);
    }
}

static void only_a_tmpdir_with_the_jobs_number_counts_as_cleaned(void **state)
{
    (void)state;
    char own[] = "/tmp/4242";
    struct site_candidate candidate = usable(&(struct site){"$TMPDIR", 0}, FS_DISK);
    set_environment("SLURM_JOB_ID=4242");
    assert_false(site_is_cleaned(&candidate));
    candidate.dir = own;
    assert_true(site_is_cleaned(&candidate));
}

static void bytes_inodes_and_memory_each_limit(void **state)
{
    (void)state;
    struct free_space space = {{FS_MEMORY, "tmpfs", 4096, 100 * MIB, 1000}, 200 * MIB};
    assert_int_equal(free_space_judge(&space, &(struct source_size){true, 100 * MIB, 1000}), 0);
    assert_int_equal(free_space_judge(&space, &(struct source_size){true, 100 * MIB + 1, 0}),
                     SHORT_OF_BYTES);
    assert_int_equal(free_space_judge(&space, &(struct source_size){true, 0, 1001}),
                     SHORT_OF_INODES);

    space.fs.free_inodes = UINT64_MAX;
    assert_int_equal(free_space_judge(&space, &(struct source_size){true, 0, 300000}),
                     SHORT_OF_MEMORY);
    assert_int_equal(
        free_space_judge(&space, &(struct source_size){true, 1, UINT64_MAX / 1024 + 1}),
        SHORT_OF_MEMORY);
}

static void the_tightest_control_group_limits_memory(void **state)
{
    (void)state;
    assert_true(memory_available_bytes_in("proc", "cg") == UINT64_MAX);
    write_text("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    1000 kB\n");
    assert_int_equal(memory_available_bytes_in("proc", "cg"), 1024000);

    write_text("proc/self/cgroup", "0::/job/step/task\n");
    write_text("cg/job/step/task/memory.max", "max\n");
    write_text("cg/job/step/memory.max", "9000\n");
    write_text("cg/job/memory.max", "10000\n");
    write_text("cg/job/memory.stat", "anon 1000\nfile 8000\nanon_thp 5\nshmem 2000\n");
    assert_int_equal(memory_available_bytes_in("proc", "cg"), 7000);

    write_text("proc/self/cgroup", "5:cpu:/other\n4:memory:/slurm/job\n0::/\n");
    write_text("cg/memory/slurm/memory.limit_in_bytes", "9223372036854771712\n");
    write_text("cg/memory/slurm/job/memory.limit_in_bytes", "5000\n");
    write_text("cg/memory/slurm/job/memory.stat", "rss 1\ntotal_rss 300\ntotal_shmem 700\n");
    assert_int_equal(memory_available_bytes_in("proc", "cg"), 4000);
}

static void each_way_to_ask_slurm_for_memory_counts(void **state)
{
    (void)state;
    static const struct {
        const char *settings;
        uint64_t bytes;
    } cases[] = {
        {"", UINT64_MAX},
        {"SLURM_MEM_PER_NODE=0", UINT64_MAX},
        {"SLURM_MEM_PER_NODE=64", 64 * MIB},
        {"SLURM_MEM_PER_CPU=10 SLURM_CPUS_ON_NODE=4", 40 * MIB},
        {"SLURM_MEM_PER_GPU=10 SLURM_GPUS_ON_NODE=2 SLURM_CPUS_ON_NODE=4", 20 * MIB},
        {"SLURM_MEM_PER_NODE=64 SLURM_MEM_PER_CPU=10 SLURM_CPUS_ON_NODE=4", 40 * MIB},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_environment(cases[i].settings);
        assert_true(slurm_memory_bytes() == cases[i].bytes);
    }

    char answer[] = "JobId=70 Nodes=n1 CPU_IDs=0 Mem=1 GRES=\n"
                    "JobId=7 JobName=a Mem=2 Nodes=n1 CPU_IDs=0-3,8 Mem=800 GRES= "
                    "Nodes=n[2-3] CPU_IDs=0 Mem=200 GRES= MinMemoryCPU=200M\n";
    assert_int_equal(slurm_answer_memory_mib(7, answer), 200);
}

static void only_a_script_or_an_salloc_shell_speaks_for_other_nodes(void **state)
{
    (void)state;
#define JOB "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-4] "
    static const struct {
        const char *settings;
        uint64_t nodes;
    } cases[] = {
        {"", 0},
        {"SLURM_JOB_ID=7", 0},
        {"SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n1 SLURM_JOB_NUM_NODES=1 SLURMD_NODENAME=n1", 0},
        {"SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n2 SLURM_JOB_NUM_NODES=1 SLURMD_NODENAME=n1", 1},
        {JOB "SLURM_JOB_NUM_NODES=1", 1},
        {JOB "SLURM_JOB_NUM_NODES=4 SLURMD_NODENAME=n1 SLURM_PROCID=0", 4},
        {JOB "SLURM_JOB_NUM_NODES=4 SLURMD_NODENAME=n1 SLURM_STEP_ID=0", 0},
        {JOB "SLURM_JOB_NUM_NODES=4 SLURMD_NODENAME=n1 SLURM_STEP_ID=4294967290", 4},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_environment(cases[i].settings);
        assert_int_equal(slurm_nodes_to_reach(), cases[i].nodes);
    }
}

static void a_job_lives_unless_slurm_says_that_it_is_over(void **state)
{
    (void)state;
    static const struct {
        const char *output, *errors;
        int status;
        bool lives;
    } cases[] = {
        {"JobId=7 JobName=a JobState=RUNNING Reason=None\n", "", 0, true},
        {"JobId=7 JobName=a JobState=SUSPENDED Reason=None\n", "", 0, true},
        {"JobId=7 JobName=a JobState=COMPLETING Reason=None\n", "", 0, true},
        {"JobId=7 JobName=a JobState=TIMEOUT Reason=None\n", "", 0, false},
        {"JobId=70 JobState=FAILED R\nJobId=7 JobState=RUNNING R\n", "", 0, true},
        {"JobId=70 JobState=RUNNING R\nJobId=7 JobState=FAILED R\n", "", 0, false},
        {"JobId=7 JobName=a JobState=FAILED b JobState=RUNNING R\n", "", 0, true},
        {"", "slurm_load_jobs error: Invalid job id specified\n", 1, false},
        {"", "slurm_load_jobs error: Unable to contact slurm controller\n", 1, true},
        {"", "", 0, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *output = strdup(cases[i].output);
        assert_non_null(output);
        assert_int_equal(slurm_answer_shows_life(7, cases[i].status, output, cases[i].errors),
                         cases[i].lives);
        free(output);
    }
}

static void placeholders_are_replaced_once(void **state)
{
    (void)state;
    char first[] = "/a{2}", second[] = "/b";
    char *paths[] = {first, second};
    static const struct {
        size_t sources;
        const char *word, *expected; /* NULL if it is refused */
    } cases[] = {
        {1, "", ""},
        {1, "--data={}/train:{1}", "--data=/a{2}/train:/a{2}"},
        {1, "{{}} {{1}} {{{}}}", "{} {1} {{}}"},
        {1, "{ } {x} {0} [0-9]{4} {{4}} {1 {", "{ } {x} {0} [0-9]{4} {{4}} {1 {"},
        {1, "{\"data\": \"{}\"}", "{\"data\": \"/a{2}\"}"},
        {2, "{2}{1}{{2}}{{}}{{3}}", "/b/a{2}{2}{}{3}"},
        {2, "{99999999999999999999}", "{99999999999999999999}"},
        {2, "{}", NULL},
        {2, "{3}", NULL},
        {2, "${1} ${3} ${{1}} $ {2}", "${1} ${3} ${1} $ /b"},
        {1, "mkdir -p {out}/a", NULL},
        {1, "--out={out}", NULL},
        {1, "out = 1; print(f'{out}/a')", "out = 1; print(f'{out}/a')"},
        {1, "${out}/a {{out}}/a {out}", "${out}/a {{out}}/a {out}"},
        {1, "hpcstage run --out a -- ls {out}/b", "hpcstage run --out a -- ls {out}/b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct name_list words;
        struct error err;
        int rc = launch_expand((const char *[]){cases[i].word, NULL},
                               &(struct launch_paths){{paths, cases[i].sources}}, &words, &err);
        assert_int_equal(rc, cases[i].expected ? 0 : ERR_USAGE);
        if (!rc)
            assert_string_equal(words.items[0], cases[i].expected);
        name_list_free(&words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_tightest_control_group_limits_memory),
        cmocka_unit_test(the_first_flawless_place_wins),
        cmocka_unit_test(only_the_user_chooses_storage_that_may_be_shared),
        cmocka_unit_test(only_a_tmpdir_with_the_jobs_number_counts_as_cleaned),
        cmocka_unit_test(bytes_inodes_and_memory_each_limit),
        cmocka_unit_test(each_way_to_ask_slurm_for_memory_counts),
        cmocka_unit_test(only_a_script_or_an_salloc_shell_speaks_for_other_nodes),
        cmocka_unit_test(a_job_lives_unless_slurm_says_that_it_is_over),
        cmocka_unit_test(placeholders_are_replaced_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
