/* Uses the library as a client of several ranks would. It runs in a folder with the NEFFs of programs/. */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "harness.h"

enum { ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER };
enum { ADD, FMA, MAX };
enum { BFLOAT16 = 6, MOST_RANKS = 64 };

typedef struct {
    uint32_t core, rank, ranks;
} Rank;

typedef void Test(Rank);

static Test *test;

static void *run_rank(void *rank) {
    test(*(Rank *)rank);
    return NULL;
}

/* Runs a test on each rank, in fresh processes that hold so many ranks each, with a thread for each rank. */
static void run(Test *chosen, uint32_t ranks, uint32_t each) {
    test = chosen;
    for (uint32_t first = 0; first < ranks; first += each) {
        if (fork()) continue;
        char cores[32];
        Rank own[MOST_RANKS];
        pthread_t threads[MOST_RANKS];
        sprintf(cores, "%u-%u", first, first + each - 1);
        setenv("NEURON_RT_VISIBLE_CORES", cores, 1);
        OK(nrt_init(1, "", ""));
        for (uint32_t core = 0; core < each; core++) own[core] = (Rank){core, first + core, ranks};
        for (uint32_t core = 1; core < each; core++) CHECK(!pthread_create(&threads[core], NULL, run_rank, &own[core]));
        run_rank(&own[0]);
        for (uint32_t core = 1; core < each; core++) CHECK(!pthread_join(threads[core], NULL));
        nrt_close();
        exit(0);
    }
    for (int status; wait(&status) > 0;) CHECK(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

static void in_both_shapes(Test *test, uint32_t ranks) {
    run(test, ranks, ranks);
    run(test, ranks, 1);
}

/* Only a sum in the order of the ranks gives 0 for the last element: rank 1's part of it is lost in rank 0's. */
static Job open_rank(const char *path, Rank self) {
    Model *model;
    OK(load_as(path, 1 << 16, self.core, self.rank, self.ranks, &model));
    float last = self.rank == 0 ? 1e9f : self.rank == 1 ? 1 : self.rank == 2 ? -1e9f : 0;
    return job_for(model, self.core, (float[]){1, self.rank, 0, last}, SIZE);
}

static Status execute(Job job) {
    return nrt_execute(job.model, job.inputs, job.outputs);
}

static bool has_sum(Job job, uint32_t ranks) {
    return holds(job.y, (float[]){ranks, ranks * (ranks - 1) / 2, 0, ranks > 2 ? 0 : 1e9f}, SIZE);
}

static void sums(Rank self) {
    Job job = open_rank("sum.neff", self);
    OK(execute(job));
    CHECK(has_sum(job, self.ranks));
    close_job(&job);
}

static void models_take_turns(Rank self) {
    Job sum = open_rank("sum.neff", self), max = open_rank("max.neff", self), own = open_rank("double.neff", self);
    for (int turn = 0; turn < 3; turn++) {
        CHECK(execute(sum) == SUCCESS && has_sum(sum, 3));
        CHECK(execute(max) == SUCCESS && holds(max.y, (float[]){1, 2, 0, 1e9f}, SIZE));
        /* A program with no collectives waits for nobody. */
        if (self.rank == 1) OK(execute(own));
    }
}

static void pairs_work_within_a_larger_communicator(Rank self) {
    Model *model;
    OK(nrt_build_global_comm(self.core, self.rank, self.ranks));
    CHECK(nrt_build_global_comm(self.core, self.rank % 2, 2) == INVALID);
    CHECK(load_as("sum.neff", 1 << 16, self.core, self.rank, 8, &model) == INVALID);
    sums((Rank){self.core, self.rank % 2, 2});
    sums(self);
}

static void hosts_meet_and_gather(Rank self) {
    uint32_t all[3] = {0};
    all[self.rank] = 10 + self.rank;
    OK(nrt_barrier(self.core, self.rank, self.ranks));
    OK(nrt_all_gather(self.core, self.rank, self.ranks, sizeof *all, &all[self.rank], all));
    CHECK(all[0] == 10 && all[1] == 11 && all[2] == 12);
    CHECK((self.rank ? nrt_all_gather(self.core, self.rank, 3, 4, all, all) : nrt_barrier(self.core, 0, 3)) == INVALID);
    OK(nrt_barrier(self.core, self.rank, self.ranks));
}

static Tensor *tensor_of(Rank self, const void *values, size_t size) {
    Tensor *tensor;
    OK(nrt_tensor_allocate(DEVICE, self.core, size, NULL, &tensor));
    if (values) OK(nrt_tensor_write(tensor, values, 0, size));
    return tensor;
}

static Status collective(Group *group, List inputs, List outputs, int dtype, int operator, int kind) {
    void *context;
    uint64_t number;
    Status status = nrta_cc_prepare(group, &inputs, &outputs, dtype, operator, kind, &context);
    if (status != SUCCESS) return status;
    CHECK(nrta_cc_schedule(&context, 3, &status, &number) == INVALID);
    OK(nrta_cc_schedule(&context, 0, &status, &number));
    CHECK(nrta_cc_schedule(&context, 0, &status, &number) == INVALID_HANDLE);
    await(number);
    return status;
}

static void tensors_are_reduced_and_gathered(Rank self) {
    float rank = self.rank;
    Group group = {(uint32_t[]){2, 0, 1}, (self.rank + 1) % 3, 3, self.rank, 3, self.core};
    Tensor *whole = tensor_of(self, (float[]){rank, 10 + rank, 20 - rank}, 12), *blocks[3];
    for (int i = 0; i < 3; i++) blocks[i] = tensor_of(self, NULL, 4);
    List one = {&whole, 1}, first = {blocks, 1}, three = {blocks, 3};
    CHECK(collective(&group, one, one, FLOAT32, ADD, ALL_REDUCE) == INVALID);
    OK(nrt_cc_global_comm_init(self.core, self.rank, self.ranks));

    OK(collective(&group, one, first, FLOAT32, MAX, REDUCE_SCATTER));
    CHECK(holds(blocks[0], &(float[]){2, 12, 20}[group.position], 4));
    OK(collective(&group, first, one, FLOAT32, ADD, ALL_GATHER));
    CHECK(holds(whole, (float[]){2, 12, 20}, 12));
    OK(collective(&group, first, three, FLOAT32, ADD, ALL_GATHER));
    OK(collective(&group, three, three, FLOAT32, ADD, ALL_REDUCE));
    CHECK(holds(blocks[0], &(float){6}, 4) && holds(blocks[2], &(float){60}, 4));

    /* 256 + 1 + 1 is 258 only if the sum is rounded once. */
    Tensor *half = tensor_of(self, &(uint16_t){group.position ? 0x3f80 : 0x4380}, 2);
    OK(collective(&group, (List){&half, 1}, (List){&half, 1}, BFLOAT16, ADD, ALL_REDUCE));
    CHECK(holds(half, &(uint16_t){0x4381}, 2));

    CHECK(collective(&group, one, one, FLOAT32, self.rank ? ADD : MAX, ALL_REDUCE) == INVALID);
    CHECK(collective(&group, one, one, FLOAT32, ADD, ALL_GATHER) == INVALID);
    CHECK(collective(&group, one, one, FLOAT32, FMA, ALL_REDUCE) == FAILURE);
    Group pair = {(uint32_t[]){0, 2}, self.rank / 2, 2, self.rank, 3, self.core};
    CHECK(collective(&pair, one, one, FLOAT32, ADD, ALL_REDUCE) == (self.rank == 1 ? INVALID : SUCCESS));
    CHECK(self.rank == 1 || holds(whole, (float[]){4, 24, 40}, 12));
}

static void ranks_that_differ_all_fail_and_can_go_on(Rank self) {
    for (const char **odd = (const char *[]){"max.neff", "sum_twice.neff", NULL}; *odd; odd++)
        CHECK(execute(open_rank(self.rank == 1 ? *odd : "sum.neff", self)) == INVALID);
    sums(self);
}

static void a_new_model_on_one_rank_is_found(Rank self) {
    Job old = open_rank("sum.neff", self), new = open_rank("sum.neff", self);
    OK(execute(old));
    CHECK(execute(self.rank == 1 ? new : old) == INVALID);
    OK(execute(new));
    CHECK(execute(self.rank == 1 ? new : old) == INVALID);
}

static void a_rank_is_killed(Rank self) {
    Job job = open_rank("sum.neff", self);
    OK(execute(job));
    if (self.rank == 1) raise(SIGKILL);
    CHECK(execute(job) == COLLECTIVE_ERROR && nrt_barrier(self.core, self.rank, self.ranks) == COLLECTIVE_ERROR);
}

/* The second barrier keeps rank 1 alive for as long as rank 0 waits. */
static void a_rank_comes_too_late(Rank self) {
    setenv("NEURON_RT_EXEC_TIMEOUT", "1", 1);
    Job job = open_rank("sum.neff", self);
    unsetenv("NEURON_RT_EXEC_TIMEOUT");
    OK(nrt_barrier(self.core, self.rank, self.ranks));
    if (self.rank == 0) CHECK(execute(job) == TIMEOUT);
    OK(nrt_barrier(self.core, self.rank, self.ranks));
    if (self.rank == 1) CHECK(execute(job) == COLLECTIVE_ERROR);
    sums(self);
}

static void a_rank_never_joins(Rank self) {
    setenv("NEURON_RT_EXEC_TIMEOUT", "1", 1);
    CHECK(execute(open_rank("sum.neff", (Rank){self.core, 0, 2})) == TIMEOUT);
}

static void a_missing_wait_is_found(Rank self) {
    CHECK(execute(open_rank("sum_race.neff", self)) == COMPLETED_WITH_ERROR);
    sums(self);
}

static void a_trace_times_a_rank(Rank self) {
    char *json;
    size_t size;
    void *options;
    OK(nrt_sys_trace_fetch_options_allocate(&options));
    nrt_sys_trace_fetch_options_set_nc_idx(options, self.core);
    OK(nrt_sys_trace_start(NULL));
    sums(self);
    /* Rank 0's stop must not end rank 1's trace. */
    if (self.rank == 1) OK(nrt_barrier(self.core, self.rank, self.ranks));
    CHECK(nrt_sys_trace_fetch_events(&json, &size, options) == SUCCESS && strstr(json, "nc_exec_running"));
    OK(nrt_sys_trace_stop());
    if (self.rank == 0) OK(nrt_barrier(self.core, self.rank, self.ranks));
}

/* The rest have one thread, which holds two ranks. */
static void with_one_thread(void (*test)(Job, Job)) {
    int status;
    if (!fork()) {
        OK(nrt_init(1, "", ""));
        Job first = open_rank("sum.neff", (Rank){0, 0, 2});
        test(first, open_rank("sum.neff", (Rank){1, 1, 2}));
        nrt_close();
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void executing_both_ranks_fails(Job first, Job second) {
    CHECK(execute(first) == TIMEOUT && execute(second) == COLLECTIVE_ERROR);
}

static void scheduling_both_ranks_works(Job first, Job second) {
    Status status = FAILURE;
    uint64_t number;
    bool is_completed;
    OK(nrta_execute_schedule(first.model, first.inputs, first.outputs, 0, &status, &number));
    CHECK(nrta_is_completed(number, &is_completed) == SUCCESS && !is_completed);
    OK(execute(second));
    await(number);
    CHECK(status == SUCCESS && has_sum(first, 2) && has_sum(second, 2));

    OK(nrta_execute_schedule(first.model, first.inputs, first.outputs, 0, &status, &number));
    nrt_close();
    CHECK(status != SUCCESS);
}

static void wrong_arguments_are_refused(Job first, Job second) {
    Model *model;
    CHECK(nrt_execute(first.model, second.inputs, first.outputs) == INVALID);
    CHECK(load_as("sum.neff", 1 << 16, 2, 2, 2, &model) == INVALID);
    CHECK(load_as("max.neff", 1 << 16, 2, 0, 2, &model) == INVALID && load_as("max.neff", 1 << 16, 2, 0, 0, &model) == INVALID);
    OK(load_as("sum.neff", 1 << 16, 2, 0, 2, &model));
    CHECK(load_as("sum.neff", 1 << 16, 3, 0, 2, &model) == INVALID);
    setenv("NEURON_RT_ROOT_COMM_ID", "localhost", 1);
    CHECK(load_as("sum.neff", 1 << 16, 4, 0, 2, &model) == INVALID);
    unsetenv("NEURON_RT_ROOT_COMM_ID");
    CHECK(load_as("sum.neff", 1 << 16, 4, 0, 2, &model) == INVALID);
    /* One rank needs no root. */
    Job alone = open_rank("sum.neff", (Rank){4, 0, 1});
    CHECK(execute(alone) == SUCCESS && has_sum(alone, 1) && nrt_barrier(4, 0, 1) == SUCCESS);
}

int main(void) {
    setenv("NEURON_RT_ROOT_COMM_ID", "localhost:61239", 1);
    /* Ranks of one process need no files to reach each other. */
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}));
    in_both_shapes(sums, 4);
    run(sums, MOST_RANKS, MOST_RANKS / 2);
    in_both_shapes(models_take_turns, 3);
    in_both_shapes(pairs_work_within_a_larger_communicator, 4);
    in_both_shapes(hosts_meet_and_gather, 3);
    in_both_shapes(tensors_are_reduced_and_gathered, 3);
    in_both_shapes(ranks_that_differ_all_fail_and_can_go_on, 3);
    in_both_shapes(a_new_model_on_one_rank_is_found, 3);
    run(a_rank_is_killed, 3, 1);
    run(a_rank_comes_too_late, 2, 1);
    run(a_rank_never_joins, 1, 1);
    in_both_shapes(a_trace_times_a_rank, 2);
    with_one_thread(executing_both_ranks_fails);
    with_one_thread(scheduling_both_ranks_works);
    with_one_thread(wrong_arguments_are_refused);
    setenv("HADAL_CHECK", "1", 1);
    in_both_shapes(a_missing_wait_is_found, 2);
    return 0;
}
