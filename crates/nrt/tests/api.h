/* The part of the runtime's API that the tests call. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SUCCESS = 0, FAILURE = 1, INVALID = 2, INVALID_HANDLE = 3, RESOURCE = 4, TIMEOUT = 5, NOT_ENOUGH_CORES = 9,
    UNSUPPORTED_VERSION = 10, UNINITIALIZED = 13, CLOSED = 14, BAD_INPUT = 1002, NUMERIC_ERROR = 1003,
    COMPLETED_WITH_ERROR = 1004, OUT_OF_BOUNDS = 1006, COLLECTIVE_ERROR = 1200,
} Status;

typedef struct Model Model;
typedef struct Tensor Tensor;
typedef void Set;

typedef struct {
    uint64_t count;
    struct {
        char name[256];
        int usage;
        size_t size;
        int dtype;
        uint32_t *shape;
        uint32_t axes;
    } tensors[];
} TensorInfo;

Status nrt_init(int framework, const char *version, const char *layer_version);
void nrt_close(void);
Status nrt_get_visible_nc_count(uint32_t *count);
const char *nrt_get_status_as_str(Status status);

Status nrt_load(const void *neff, size_t size, int32_t core, int32_t cores, Model **model);
Status nrt_load_collectives(const void *neff, size_t size, int32_t core, int32_t cores, uint32_t rank, uint32_t ranks,
                            Model **model);
Status nrt_unload(Model *model);
Status nrt_get_model_info(const Model *model, uint32_t *core, size_t size, size_t *written);
Status nrt_get_model_tensor_info(Model *model, TensorInfo **info);
Status nrt_free_model_tensor_info(TensorInfo *info);

Status nrt_tensor_allocate(int placement, int core, size_t size, const char *name, Tensor **tensor);
Status nrt_tensor_allocate_empty(const char *name, Tensor **tensor);
Status nrt_tensor_allocate_slice(const Tensor *source, size_t offset, size_t size, const char *name, Tensor **slice);
Status nrt_tensor_attach_buffer(Tensor *tensor, void *buffer, size_t size);
Status nrt_tensor_read(const Tensor *tensor, void *buffer, size_t offset, size_t size);
Status nrt_tensor_write(Tensor *tensor, const void *buffer, size_t offset, size_t size);
Status nrt_tensor_copy(const Tensor *from, size_t from_offset, Tensor *to, size_t to_offset, size_t size);
size_t nrt_tensor_get_size(const Tensor *tensor);
void *nrt_tensor_get_va(const Tensor *tensor);
void nrt_tensor_free(Tensor **tensor);
Status nrt_get_vnc_memory_stats(uint32_t core, size_t *used_and_limit, size_t size, size_t *written);

Status nrt_allocate_tensor_set(Set **set);
Status nrt_add_tensor_to_tensor_set(Set *set, const char *name, Tensor *tensor);
Status nrt_get_tensor_from_tensor_set(Set *set, const char *name, Tensor **tensor);
void nrt_destroy_tensor_set(Set **set);

Status nrt_execute(Model *model, const Set *inputs, Set *outputs);
Status nrt_execute_repeat(Model *model, const Set *inputs, Set *outputs, int count);
Status nrta_execute_schedule(Model *model, const Set *inputs, Set *outputs, int queue, Status *status, uint64_t *number);
Status nrta_error_tracker_create(uint32_t core, void **tracker);
Status nrta_error_tracker_get_list(void *tracker, const uint64_t **numbers_and_statuses, size_t *count);
void nrta_error_tracker_destroy(void *tracker);
Status nrta_tensor_write(Tensor *tensor, const void *buffer, size_t offset, size_t size, int queue, Status *status,
                         uint64_t *number);
Status nrta_tensor_read(void *buffer, Tensor *tensor, size_t offset, size_t size, int queue, Status *status,
                        uint64_t *number);
Status nrta_tensor_copy(Tensor *from, size_t from_offset, Tensor *to, size_t to_offset, size_t size, int queue,
                        Status *status, uint64_t *number);
Status nrta_get_sequence(uint32_t core, int kind, int queue, uint64_t *number);
Status nrta_is_completed(uint64_t number, bool *is_completed);
Status nrta_event_register_xu_completion(uint32_t core, int kind, int queue, int event);
Status nrta_event_register_seq_id_completion(uint64_t number, int event);
Status nrta_get_completion_handle(uint64_t number, int *descriptor);

typedef struct {
    uint32_t *members, position, size, rank, ranks, core;
} Group;

typedef struct {
    Tensor **tensors;
    size_t count;
} List;

Status nrt_build_global_comm(int32_t core, uint32_t rank, uint32_t ranks);
Status nrt_cc_global_comm_init(uint32_t core, uint32_t rank, uint32_t ranks);
Status nrt_barrier(int32_t core, uint32_t rank, uint32_t ranks);
Status nrt_all_gather(int32_t core, uint32_t rank, uint32_t ranks, uint32_t size, void *input, void *output);
Status nrta_cc_prepare(Group *group, List *inputs, List *outputs, int dtype, int operator, int kind, void **context);
Status nrta_cc_schedule(void **context, int queue, Status *status, uint64_t *number);

Status nrt_sys_trace_config_allocate(void **config);
void nrt_sys_trace_config_set_capture_enabled_for_nc(void *config, uint32_t core, bool enabled);
void nrt_sys_trace_config_set_max_events_per_nc(void *config, uint64_t most);
void nrt_sys_trace_config_free(void *config);
Status nrt_sys_trace_get_event_types(const char ***types, size_t *count);
void nrt_sys_trace_free_event_types(const char **types, size_t count);
Status nrt_sys_trace_start(void *config);
Status nrt_sys_trace_stop(void);
Status nrt_sys_trace_fetch_options_allocate(void **options);
void nrt_sys_trace_fetch_options_set_nc_idx(void *options, uint64_t core);
void nrt_sys_trace_fetch_options_free(void *options);
Status nrt_sys_trace_fetch_events(char **json, size_t *size, const void *options);
void nrt_sys_trace_buffer_free(char *json);

int nec_get_device_count(int *ids, uint32_t room);
Status nec_get_virtual_core_size(uint32_t *size);
int nec_mla_idx_to_rid(int device, int index);

Status nrt_cc_create_stream(void);
Status nrta_cc_prepare_coalesced(void);
Status nrt_profile_start(Model *model, const char *file);
Status nrt_async_sendrecv_init(int core);
