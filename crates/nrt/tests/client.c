/* Uses the library as a program written for the chip would. It runs in a folder with the NEFFs of programs/. */
#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>

#include "harness.h"

static const float X[4] = {1, -2, 0.5f, 1000}, DOUBLED[4] = {2, -4, 1, 2000};

static Status load(const char *path, size_t most, int core, Model **model) {
    return load_as(path, most, core, 0, 0, model);
}

static Job open_job(const char *path, const float *x, size_t output_size) {
    Model *model;
    OK(load(path, 1 << 16, 0, &model));
    return job_for(model, 0, x, output_size);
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
    bool is_completed;
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &status, &number));
    await(number);
    CHECK(status == SUCCESS && holds(job.x, (float[]){16, -32, 8, 16000}, SIZE));
    CHECK(nrta_is_completed(number + 1, &is_completed) == INVALID);
    close_job(&job);
}

static uint64_t last_completed(int kind, int queue) {
    uint64_t number;
    OK(nrta_get_sequence(0, kind, queue, &number));
    return number;
}

static void a_tracker_keeps_the_failures(void) {
    Job job = open_job("hang.neff", X, SIZE);
    void *tracker;
    const uint64_t *list;
    uint64_t number;
    size_t count;
    OK(nrta_error_tracker_create(0, &tracker));
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, tracker, &number));
    await(number);
    OK(nrta_error_tracker_get_list(tracker, &list, &count));
    CHECK(count == 1 && list[0] == number && list[1] == TIMEOUT);
    /* The headers that have trackers give reads and writes units of their own. */
    enum { READS, WRITES, COPIES, COMPUTE };
    CHECK(last_completed(COMPUTE, 0) == number);
    OK(nrta_tensor_write(job.x, X, 0, SIZE, 0, tracker, &number));
    await(number);
    CHECK(last_completed(WRITES, 0) == number && last_completed(READS, 0) << 16 == 0);
    nrta_error_tracker_destroy(tracker);
    close_job(&job);
}

static void each_unit_counts_its_own_requests(void) {
    enum { TENSORS, COMPUTE, COLLECTIVES };
    Job job = open_job("double.neff", X, SIZE);
    Status status;
    uint64_t first, written, executed, read, second;
    float y[4];
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &status, &first));
    await(first);
    OK(nrta_tensor_write(job.x, X, 0, SIZE, 1, &status, &written));
    await(written);
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &status, &executed));
    await(executed);
    OK(nrta_tensor_copy(job.y, 0, job.x, 0, SIZE, 0, &status, &second));
    await(second);
    OK(nrta_tensor_read(y, job.x, 0, SIZE, 1, &status, &read));
    await(read);
    CHECK(status == SUCCESS && !memcmp(y, DOUBLED, SIZE) && executed == first + 1 && read == written + 1);
    CHECK(read >> 48 != executed >> 48 && read >> 48 != second >> 48 && second << 16 == 1 << 16);
    CHECK(last_completed(TENSORS, 1) == read && last_completed(TENSORS, 0) == second);
    CHECK(last_completed(COMPUTE, 0) == executed && last_completed(COLLECTIVES, 2) << 16 == 0);
    CHECK(nrta_tensor_write(job.x, X, 0, SIZE, 2, &status, &written) == INVALID);
    CHECK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 1, &status, &executed) == INVALID);
    close_job(&job);
}

static void a_queue_keeps_its_order_and_tells_of_each_request(void) {
    enum { COMPUTE = 1, COUNT = 5 };
    Job job = open_job("in_place.neff", (float[]){1, 2, 3, 4}, SIZE);
    Status statuses[COUNT];
    uint64_t number;
    eventfd_t told;
    int event = eventfd(0, 0), handle;
    OK(nrt_add_tensor_to_tensor_set(job.outputs, "y", job.x));
    OK(nrta_event_register_xu_completion(0, COMPUTE, 0, event));
    for (int i = 0; i < COUNT; i++) OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &statuses[i], &number));
    /* A handle that is closed early must raise no signal. */
    CHECK(nrta_get_completion_handle(number, &handle) == SUCCESS && !close(handle));
    OK(nrta_get_completion_handle(number, &handle));
    OK(nrt_execute(job.model, job.inputs, job.outputs));
    CHECK(holds(job.x, (float[]){64, 128, 192, 256}, SIZE) && last_completed(COMPUTE, 0) == number);
    CHECK(poll(&(struct pollfd){.fd = handle, .events = POLLIN}, 1, 0) == 1 && !eventfd_read(event, &told) && told == COUNT);
    OK(nrta_event_register_xu_completion(0, COMPUTE, 0, -1));
    CHECK(!close(event) && !close(handle));
    close_job(&job);
}

static void closing_ends_the_requests_that_other_units_have_passed(void) {
    Job job = open_job("endless.neff", X, SIZE);
    Status running = FAILURE, queued = FAILURE, status;
    uint64_t first, second, read;
    float x[4];
    bool is_completed;
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &running, &first));
    OK(nrta_execute_schedule(job.model, job.inputs, job.outputs, 0, &queued, &second));
    OK(nrta_tensor_read(x, job.x, 0, SIZE, 0, &status, &read));
    await(read);
    CHECK(!memcmp(x, X, SIZE) && nrta_is_completed(first, &is_completed) == SUCCESS && !is_completed);
    nrt_close();
    CHECK(running == CLOSED && queued == CLOSED);
}

/* The weights are the caller's own pages, of which only the last exists. To copy or convert them would read all. */
static void weights_are_used_where_they_lie(void) {
    enum { WEIGHTS = 1 << 30 };
    char *weights = mmap(NULL, WEIGHTS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(weights != MAP_FAILED && !mprotect(weights + WEIGHTS - (1 << 16), 1 << 16, PROT_READ | PROT_WRITE));
    Job job = open_job("last_weights.neff", X, SIZE);
    OK(nrt_tensor_attach_buffer(job.x, weights, WEIGHTS));
    for (const float **last = (const float *[]){X, DOUBLED, NULL}; *last; last++) {
        memcpy(weights + WEIGHTS - SIZE, *last, SIZE);
        OK(nrt_execute(job.model, job.inputs, job.outputs));
        CHECK(holds(job.y, *last, SIZE));
    }
    close_job(&job);
    CHECK(!munmap(weights, WEIGHTS));
}

static void a_repeat_takes_the_last_outputs_as_inputs(void) {
    const char *paths[] = {"double.neff", "in_place.neff"};
    for (int i = 0; i < 2; i++) {
        Job job = open_job(paths[i], X, SIZE);
        OK(nrt_execute_repeat(job.model, job.inputs, job.outputs, 3));
        CHECK(holds(job.y, (float[]){8, -16, 4, 8000}, SIZE) && holds(job.x, X, SIZE));
        close_job(&job);
    }
    Job job = open_job("narrow.neff", X, SIZE / 2);
    OK(nrt_execute_repeat(job.model, job.inputs, job.outputs, 1));
    CHECK(nrt_execute_repeat(job.model, job.inputs, job.outputs, 2) == INVALID);
    close_job(&job);
}

static uint32_t core_of_a_new_model(Model **model) {
    uint32_t core;
    size_t written;
    OK(load("double.neff", 1 << 16, -1, model));
    OK(nrt_get_model_info(*model, &core, sizeof core, &written));
    return core;
}

static void a_model_goes_to_the_first_free_core(void) {
    Model *models[3];
    CHECK(core_of_a_new_model(&models[0]) == 0 && core_of_a_new_model(&models[1]) == 1);
    OK(nrt_unload(models[1]));
    CHECK(core_of_a_new_model(&models[1]) == 1 && core_of_a_new_model(&models[2]) == 0);
    for (int i = 0; i < 3; i++) OK(nrt_unload(models[i]));
}

static void tensors_obey_their_placement(void) {
    Tensor *on[2], *host, *large;
    Status status;
    uint64_t number;
    for (int core = 0; core < 2; core++) OK(nrt_tensor_allocate(DEVICE, core, SIZE, NULL, &on[core]));
    CHECK(nrt_tensor_allocate(HOST, -1, (4 << 20) + 1, NULL, &host) == INVALID);
    OK(nrt_tensor_allocate(HOST, -1, 4 << 20, NULL, &host));
    OK(nrt_tensor_allocate(VIRTUAL, -1, 8 << 20, NULL, &large));
    CHECK(nrt_tensor_copy(on[0], 0, on[1], 0, SIZE) == INVALID);
    CHECK(nrta_tensor_copy(on[0], 0, on[1], 0, SIZE, 0, &status, &number) == INVALID);
    OK(nrt_tensor_copy(on[1], 0, host, 0, SIZE));
    for (Tensor ***each = (Tensor **[]){&on[0], &on[1], &host, &large, NULL}; *each; each++) nrt_tensor_free(*each);
}

static size_t bytes_used(int core) {
    size_t statistics[2], written;
    OK(nrt_get_vnc_memory_stats(core, statistics, sizeof statistics, &written));
    CHECK(written == sizeof statistics && statistics[1] == 24ull << 30);
    return statistics[0];
}

static void memory_is_counted_for_each_core(void) {
    Tensor *tensor, *slice;
    Model *model;
    OK(nrt_tensor_allocate(DEVICE, 1, 1 << 20, NULL, &tensor));
    OK(nrt_tensor_allocate_slice(tensor, 0, 8, NULL, &slice));
    nrt_tensor_free(&tensor);
    CHECK(bytes_used(0) == 0 && bytes_used(1) == 1 << 20);
    CHECK(nrt_tensor_allocate(DEVICE, 1, 24ull << 30, NULL, &tensor) == RESOURCE);
    nrt_tensor_free(&slice);
    OK(load("double.neff", 1 << 16, 1, &model));
    /* Its four instructions. */
    CHECK(bytes_used(1) >= 4 * 64);
    OK(nrt_unload(model));
    CHECK(bytes_used(1) == 0 && nrt_get_vnc_memory_stats(2, (size_t[2]){0}, 16, NULL) == INVALID);
}

/* Loads double.neff with one bit of its header changed. */
static Status load_altered(size_t offset) {
    static char bytes[1 << 16];
    FILE *file = fopen("double.neff", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    bytes[offset] ^= 8;
    Model *model;
    Status status = nrt_load(bytes, size, 0, 1, &model);
    return status == SUCCESS ? nrt_unload(model) : status;
}

static void headers_are_checked(void) {
    enum { PACKAGING = 0, MAJOR = 0x18, HASH = 0xac, NAME = 0xdc };
    CHECK(load_altered(PACKAGING) == UNSUPPORTED_VERSION && load_altered(MAJOR) == UNSUPPORTED_VERSION);
    OK(load_altered(HASH));
    setenv("NEURON_RT_VALIDATE_HASH", "TRUE", 1);
    CHECK(load_altered(HASH) == INVALID && load_altered(NAME) == SUCCESS);
    unsetenv("NEURON_RT_VALIDATE_HASH");
}

static void only_a_computed_nan_is_an_error(void) {
    CHECK(status_of("hidden_nan.neff", (float[]){1, INFINITY, 3, 4}) == NUMERIC_ERROR);
    OK(status_of("hidden_nan.neff", X));
    CHECK(status_of("double.neff", (float[]){1, NAN, 3, 4}) == NUMERIC_ERROR);
    OK(status_of("half.neff", (float[]){NAN, 2, 3, 4}));
}

/* The program writes the first element of y from x, the second from unwritten SBUF, and leaves the others. */
static void run_half(float *y, const float *before) {
    Job job = open_job("half.neff", X, SIZE);
    if (before) OK(nrt_tensor_write(job.y, before, 8, 4));
    OK(nrt_execute(job.model, job.inputs, job.outputs));
    OK(nrt_tensor_read(job.y, y, 0, SIZE));
    close_job(&job);
}

static void unwritten_memory_is_loud(void) {
    float y[4];
    run_half(y, NULL);
    CHECK(y[0] == X[0] && isnan(y[1]) && isnan(y[2]) && isnan(y[3]));
    run_half(y, &(float){7});
    CHECK(y[2] == 7 && isnan(y[3]));
    setenv("HADAL_UNWRITTEN", "zeros", 1);
    run_half(y, NULL);
    CHECK(y[0] == X[0] && y[1] == 0 && y[2] == 0 && y[3] == 0);
    unsetenv("HADAL_UNWRITTEN");
}

/* Each half is rounded at random. If all executions drew the same bits, an element would always go one way. */
static void generators_go_on_between_executions(void) {
    enum { FP16_1024 = 0x6400, FP16_1536 = 0x6600 };
    uint16_t values[SIZE / 2];
    for (int i = 0; i < SIZE / 2; i++) values[i] = FP16_1024;
    setenv("NEURON_RT_STOCHASTIC_ROUNDING_EN", "1", 1);
    Job job = open_job("add_half.neff", (float *)values, SIZE);
    unsetenv("NEURON_RT_STOCHASTIC_ROUNDING_EN");
    OK(nrt_execute_repeat(job.model, job.inputs, job.outputs, 1024));
    OK(nrt_tensor_read(job.y, values, 0, SIZE));
    /* Five standard deviations. */
    for (int i = 0; i < SIZE / 2; i++) CHECK(abs(values[i] - FP16_1536) < 80);
    close_job(&job);
}

static void a_timeout_that_is_set_applies(void) {
    setenv("NEURON_RT_EXEC_TIMEOUT", "1", 1);
    OK(status_of("double.neff", X));
    CHECK(status_of("endless.neff", X) == TIMEOUT);
    unsetenv("NEURON_RT_EXEC_TIMEOUT");
}

/* Fetches the trace of a core. Returns how many events it had, and their times. */
static int fetch(int core, long long *times) {
    const char *key = "\"nc_timestamp_ns\":";
    void *options;
    char *json;
    size_t size;
    int count = 0;
    OK(nrt_sys_trace_fetch_options_allocate(&options));
    nrt_sys_trace_fetch_options_set_nc_idx(options, core);
    OK(nrt_sys_trace_fetch_events(&json, &size, options));
    CHECK(strlen(json) == size);
    for (char *at = json; (at = strstr(at, key));) times[count++] = atoll(at += strlen(key));
    nrt_sys_trace_buffer_free(json);
    nrt_sys_trace_fetch_options_free(options);
    return count;
}

static void a_trace_has_the_profilers_times(long long predicted_ns) {
    Job job = open_job("double.neff", X, SIZE);
    void *config;
    const char **types;
    size_t count;
    long long times[6];
    OK(nrt_sys_trace_get_event_types(&types, &count));
    CHECK(count == 1 && !strcmp(types[0], "nc_exec_running"));
    nrt_sys_trace_free_event_types(types, count);
    OK(nrt_sys_trace_config_allocate(&config));
    nrt_sys_trace_config_set_max_events_per_nc(config, 4);
    OK(nrt_sys_trace_start(config));
    OK(nrt_execute_repeat(job.model, job.inputs, job.outputs, 3));
    CHECK(fetch(1, times) == 0 && fetch(0, times) == 4 && fetch(0, times) == 0);
    CHECK(times[1] - times[0] == predicted_ns && times[2] >= times[1] && times[3] - times[2] == predicted_ns);
    OK(nrt_sys_trace_stop());
    nrt_sys_trace_config_set_capture_enabled_for_nc(config, 0, false);
    OK(nrt_sys_trace_start(config));
    OK(nrt_execute(job.model, job.inputs, job.outputs));
    CHECK(fetch(0, times) == 0);
    OK(nrt_sys_trace_stop());
    nrt_sys_trace_config_free(config);
    close_job(&job);
}

static void newer_functions_are_there(void) {
    int ids[3] = {-1, -1, -1};
    uint32_t size;
    CHECK(nec_get_device_count(ids, 2) == 16 && ids[1] == 1 && ids[2] == -1);
    CHECK(nec_get_virtual_core_size(&size) == SUCCESS && size == 2 && nec_mla_idx_to_rid(0, 0) == -1);
    CHECK(nrt_cc_create_stream() == FAILURE);
    /* The script looks for this refusal in the log, and must not find it. */
    setenv("NEURON_RT_LOG_LEVEL", "QUIET", 1);
    CHECK(nrta_cc_prepare_coalesced() == FAILURE);
    unsetenv("NEURON_RT_LOG_LEVEL");
}

static void failures_have_the_runtimes_statuses(void) {
    Model *model;
    CHECK(load("double.neff", 1100, 0, &model) == INVALID && nrt_load(NULL, 64, 0, 1, &model) == INVALID);
    CHECK(load("double.neff", 1 << 16, 2, &model) == NOT_ENOUGH_CORES);
    CHECK(status_of("hang.neff", X) == TIMEOUT && status_of("outside.neff", X) == OUT_OF_BOUNDS);
    CHECK(status_of("narrow.neff", X) == BAD_INPUT);
    CHECK(nrt_profile_start(NULL, "trace") == FAILURE && nrt_async_sendrecv_init(0) == FAILURE);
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

/* Its argument is the time that `hadal profile` predicts for double.neff. */
int main(int count, char **arguments) {
    CHECK(count == 2);
    Tensor *tensor;
    uint32_t cores;
    CHECK(nrt_tensor_allocate(DEVICE, 0, 4, NULL, &tensor) == UNINITIALIZED);
    for (const char **cores = (const char *[]){"3,5,6", "5,4", "0-2,2", "63-64", NULL}; *cores; cores++) {
        setenv("NEURON_RT_VISIBLE_CORES", *cores, 1);
        CHECK(nrt_init(1, "", "") == INVALID);
    }
    setenv("NEURON_RT_VISIBLE_CORES", "4-4,5", 1);
    OK(nrt_init(1, "", ""));
    CHECK(nrt_get_visible_nc_count(&cores) == SUCCESS && cores == 2);

    describes_a_model();
    tensors_share_and_copy_bytes();
    repeats_in_place_and_asynchronously();
    a_tracker_keeps_the_failures();
    each_unit_counts_its_own_requests();
    a_queue_keeps_its_order_and_tells_of_each_request();
    weights_are_used_where_they_lie();
    a_repeat_takes_the_last_outputs_as_inputs();
    a_model_goes_to_the_first_free_core();
    tensors_obey_their_placement();
    memory_is_counted_for_each_core();
    headers_are_checked();
    only_a_computed_nan_is_an_error();
    unwritten_memory_is_loud();
    generators_go_on_between_executions();
    a_timeout_that_is_set_applies();
    a_trace_has_the_profilers_times(atoll(arguments[1]));
    newer_functions_are_there();
    failures_have_the_runtimes_statuses();
    bad_handles_give_a_status();
    the_check_variable_finds_a_race();
    the_rounding_variable_is_honoured();
    threads_with_small_stacks_work_at_once();
    a_thousand_runs_leak_nothing();
    closing_ends_the_requests_that_other_units_have_passed();

    CHECK(nrt_tensor_allocate(DEVICE, 0, 4, NULL, &tensor) == CLOSED);
    return 0;
}
