/* What the test clients share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "api.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == SUCCESS)

enum { DEVICE, HOST, VIRTUAL };
enum { FLOAT32 = 0xa, SIZE = 4 * sizeof(float) };

/* A model with its input x and its output y. */
typedef struct {
    Model *model;
    Tensor *x, *y;
    Set *inputs, *outputs;
} Job;

/* Loads the first bytes of a file: as a rank or, if there are 0 ranks, with nrt_load. */
static Status load_as(const char *path, size_t most, int core, int rank, int ranks, Model **model) {
    FILE *file = fopen(path, "rb");
    char *bytes = malloc(most);
    CHECK(file && bytes);
    size_t size = fread(bytes, 1, most, file);
    Status status =
        ranks ? nrt_load_collectives(bytes, size, core, -1, rank, ranks, model) : nrt_load(bytes, size, core, 1, model);
    /* The library must have kept what it needs. */
    free(memset(bytes, 0xff, most));
    fclose(file);
    return status;
}

static Job job_for(Model *model, int core, const float *x, size_t output_size) {
    Job job = {.model = model};
    OK(nrt_tensor_allocate(DEVICE, core, SIZE, "x", &job.x));
    OK(nrt_tensor_allocate(DEVICE, core, output_size, NULL, &job.y));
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
    char bytes[size];
    OK(nrt_tensor_read(tensor, bytes, 0, size));
    return !memcmp(bytes, expected, size);
}

/* Waits for a request of the nrta_ functions. */
static void await(uint64_t number) {
    int event = eventfd(0, 0);
    eventfd_t count;
    bool is_completed;
    OK(nrta_event_register_seq_id_completion(number, event));
    CHECK(!eventfd_read(event, &count) && count == 1 && !close(event));
    CHECK(nrta_is_completed(number, &is_completed) == SUCCESS && is_completed);
}
