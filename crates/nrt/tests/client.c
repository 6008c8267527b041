/* Uses the library as a program written for the chip would. It runs in a folder with the NEFFs of programs/. */
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == SUCCESS)

enum { DEVICE = 0, FLOAT32 = 0xa, SIZE = 4 * sizeof(float) };
static const float X[4] = {1, -2, 0.5f, 1000}, DOUBLED[4] = {2, -4, 1, 2000};

/* A model with its input x and its output y. */
typedef struct {
    Model *model;
    Tensor *x, *y;
    Set *inputs, *outputs;
} Job;

static Status load(const char *path, size_t most, int core, Model **model) {
    FILE *file = fopen(path, "rb");
    char *bytes = malloc(most);
    CHECK(file && bytes);
    Status status = nrt_load(bytes, fread(bytes, 1, most, file), core, 1, model);
    /* The library must have kept what it needs. */
    free(memset(bytes, 0xff, most));
    fclose(file);
    return status;
}

static Job open_job(const char *path, const float *x, size_t output_size) {
    Job job;
    OK(load(path, 1 << 16, -1, &job.model));
    OK(nrt_tensor_allocate(DEVICE, 0, SIZE, "x", &job.x));
    OK(nrt_tensor_allocate(DEVICE, 0, output_size, NULL, &job.y));
    OK(nrt_tensor_write(job.x, x, 0, SIZE));
    OK(nrt_allocate_tensor_set(&job.inputs));
    OK(nrt_allocate_tensor_set(&job.outputs));
    OK(nrt_add_tensor_to_tensor_set(job.inputs, "x", job.x));
    OK(nrt_add_tensor_to_tensor_set(job.outputs, "y", job.y));
    return job;
}

static void close_job(Job *job) {
    nrt_destroy_tensor_set(&job->inputs);
    nrt_destroy_tensor_set(&job->outputs);
    nrt_tensor_free(&job->x);
    nrt_tensor_free(&job->y);
    CHECK(!job->inputs && !job->x);
    OK(nrt_unload(job->model));
}

static bool holds(const Tensor *tensor, const void *expected, size_t size) {
    char bytes[SIZE];
    OK(nrt_tensor_read(tensor, bytes, 0, size));
    return !memcmp(bytes, expected, size);
}

static Status status_of(const char *path, const float *x) {
    Job job = open_job(path, x, SIZE);
    Status status = nrt_execute(job.model, job.inputs, job.outputs);
    close_job(&job);
    return status;
}

static void *doubles(void *count) {
    for (int turn = 0; turn < *(int *)count; turn++) {
        Job job = open_job("double.neff", X, SIZE);
        OK(nrt_execute(job.model, job.inputs, job.outputs));
        CHECK(holds(job.y, DOUBLED, SIZE) && holds(job.x, X, SIZE));
        close_job(&job);
    }
    return NULL;
}

static void describes_a_model(void) {
    Model *model;
    TensorInfo *info;
    OK(load("double.neff", 1 << 16, 0, &model));
    OK(nrt_get_model_tensor_info(model, &info));
    OK(nrt_unload(model));
    CHECK(info->count == 2 && !strcmp(info->tensors[0].name, "x") && info->tensors[0].usage == 0);
    CHECK(!strcmp(info->tensors[1].name, "y") && info->tensors[1].usage == 1 && info->tensors[1].size == SIZE);
    CHECK(info->tensors[1].dtype == FLOAT32 && info->tensors[1].axes == 2 && info->tensors[1].shape[1] == 4);
    OK(nrt_free_model_tensor_info(info));
}

static void tensors_share_and_copy_bytes(void) {
    Tensor *whole, *slice, *attached;
    float own[2] = {0, 0};
    OK(nrt_tensor_allocate(DEVICE, 1, SIZE, NULL, &whole));
    OK(nrt_tensor_allocate_slice(whole, 8, 8, NULL, &slice));
    OK(nrt_tensor_write(whole, X, 0, SIZE));
    CHECK(nrt_tensor_get_size(slice) == 8 && nrt_tensor_get_va(slice) == (char *)nrt_tensor_get_va(whole) + 8);
    nrt_tensor_free(&whole);
    OK(nrt_tensor_allocate_empty(NULL, &attached));
    OK(nrt_tensor_attach_buffer(attached, own, sizeof own));
    OK(nrt_tensor_copy(slice, 4, attached, 0, 4));
    CHECK(own[0] == X[3] && own[1] == 0);
    CHECK(nrt_tensor_read(slice, own, 4, 8) == INVALID && nrt_tensor_read(slice, own, SIZE_MAX, 2) == INVALID);
    CHECK(nrt_tensor_write(slice, NULL, 0, 4) == INVALID);
    CHECK(nrt_tensor_allocate_slice(slice, 4, 8, NULL, &whole) == INVALID);
    nrt_tensor_free(&slice);
    nrt_tensor_free(&attached);
}

static void repeats_in_place_and_asynchronously(void) {
    Job job = open_job("in_place.neff", X, SIZE);
    OK(nrt_add_tensor_to_tensor_set(job.outputs, "y", job.x));
    OK(nrt_execute_repeat(job.model, job.inputs, job.outputs, 3));
    Status status = FAILURE;
    uint64_t number;
    bool is_completed = false;
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &status, &number));
    OK(nrta_is_completed(number, &is_completed));
    CHECK(is_completed && status == SUCCESS && holds(job.x, (float[]){16, -32, 8, 16000}, SIZE));
    CHECK(nrta_is_completed(number + 1, &is_completed) == INVALID);
    close_job(&job);
}

static void a_tracker_keeps_the_failures(void) {
    Job job = open_job("hang.neff", X, SIZE);
    void *tracker;
    const uint64_t *list;
    uint64_t number;
    size_t count;
    OK(nrta_error_tracker_create(0, &tracker));
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, tracker, &number));
    OK(nrta_error_tracker_get_list(tracker, &list, &count));
    CHECK(count == 1 && list[0] == number && list[1] == TIMEOUT);
    nrta_error_tracker_destroy(tracker);
    close_job(&job);
}

static void failures_have_the_runtimes_statuses(void) {
    Model *model;
    CHECK(load("double.neff", 1100, 0, &model) == INVALID && nrt_load(NULL, 64, 0, 1, &model) == INVALID);
    CHECK(load("double.neff", 1 << 16, 2, &model) == NOT_ENOUGH_CORES);
    CHECK(status_of("double.neff", (float[]){1, NAN, 3, 4}) == NUMERIC_ERROR);
    CHECK(status_of("hang.neff", X) == TIMEOUT && status_of("outside.neff", X) == OUT_OF_BOUNDS);
    CHECK(status_of("narrow.neff", X) == BAD_INPUT);
    CHECK(nrt_profile_start(NULL, "trace") == FAILURE && nrt_build_global_comm(0, 0, 2) == FAILURE);
    CHECK(!strcmp(nrt_get_status_as_str(OUT_OF_BOUNDS), "NRT_EXEC_OOB"));
}

static void bad_handles_give_a_status(void) {
    Job job = open_job("double.neff", X, SIZE), stale = job;
    Tensor *found;
    char byte;
    CHECK(nrt_execute(job.model, job.outputs, job.outputs) == BAD_INPUT);
    CHECK(nrt_get_tensor_from_tensor_set(job.inputs, "y", &found) == FAILURE);
    CHECK(nrt_execute(NULL, job.inputs, job.outputs) == INVALID_HANDLE);
    CHECK(nrt_execute((Model *)job.x, job.inputs, job.outputs) == INVALID_HANDLE);
    close_job(&job);
    CHECK(nrt_unload(stale.model) == INVALID_HANDLE && nrt_tensor_read(stale.x, &byte, 0, 1) == INVALID_HANDLE);
    CHECK(nrt_add_tensor_to_tensor_set(stale.inputs, "x", stale.x) == INVALID_HANDLE);
    nrt_tensor_free(&stale.x);
    nrt_tensor_free(NULL);
}

static void the_check_variable_finds_a_race(void) {
    OK(status_of("race.neff", X));
    setenv("HADAL_CHECK", "1", 1);
    CHECK(status_of("race.neff", X) == COMPLETED_WITH_ERROR);
    OK(status_of("double.neff", X));
    unsetenv("HADAL_CHECK");
}

/* 1 + 2^-8 lies halfway between two bf16 values, and rounds to the even one. */
static bool rounds_up(int seed) {
    char text[16];
    sprintf(text, "%d", seed);
    setenv("NEURON_RT_STOCHASTIC_ROUNDING_SEED", text, 1);
    Job job = open_job("narrow.neff", (float[]){0x1.01p0f, 0, 0, 0}, SIZE / 2);
    OK(nrt_execute(job.model, job.inputs, job.outputs));
    bool is_up = holds(job.y, &(uint16_t){0x3f81}, 2);
    close_job(&job);
    return is_up;
}

static void the_rounding_variable_is_honoured(void) {
    int ups[2] = {0, 0};
    for (int turn = 0; turn < 40; turn++) {
        setenv("NEURON_RT_STOCHASTIC_ROUNDING_EN", turn % 2 ? "1" : "0", 1);
        ups[turn % 2] += rounds_up(turn);
    }
    unsetenv("NEURON_RT_STOCHASTIC_ROUNDING_EN");
    CHECK(ups[0] == 0 && 0 < ups[1] && ups[1] < 20);
}

static void threads_with_small_stacks_work_at_once(void) {
    pthread_t threads[4];
    pthread_attr_t small;
    int count = 10;
    CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 64 << 10));
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], &small, doubles, &count));
    for (int i = 0; i < 4; i++) CHECK(!pthread_join(threads[i], NULL));
}

static long mapped_pages(void) {
    FILE *file = fopen("/proc/self/statm", "r");
    long pages;
    CHECK(file && fscanf(file, "%ld", &pages) == 1);
    fclose(file);
    return pages;
}

static void a_thousand_runs_leak_nothing(void) {
    doubles(&(int){50});
    long pages = mapped_pages();
    size_t heap = mallinfo2().uordblks;
    doubles(&(int){1000});
    /* The smallest leak is 32 bytes, or a page, for each run. */
    CHECK(mallinfo2().uordblks < heap + 16 * 1000 && mapped_pages() < pages + 500);
}

int main(void) {
    Tensor *tensor;
    uint32_t cores;
    CHECK(nrt_tensor_allocate(DEVICE, 0, 4, NULL, &tensor) == UNINITIALIZED);
    setenv("NEURON_RT_VISIBLE_CORES", "4-5", 1);
    OK(nrt_init(1, "", ""));
    CHECK(nrt_get_visible_nc_count(&cores) == SUCCESS && cores == 2);

    describes_a_model();
    tensors_share_and_copy_bytes();
    repeats_in_place_and_asynchronously();
    a_tracker_keeps_the_failures();
    failures_have_the_runtimes_statuses();
    bad_handles_give_a_status();
    the_check_variable_finds_a_race();
    the_rounding_variable_is_honoured();
    threads_with_small_stacks_work_at_once();
    a_thousand_runs_leak_nothing();

    nrt_close();
    CHECK(nrt_tensor_allocate(DEVICE, 0, 4, NULL, &tensor) == CLOSED);
    return 0;
}
