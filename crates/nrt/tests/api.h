/* The part of the runtime's API that the tests call. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SUCCESS = 0, FAILURE = 1, INVALID = 2, INVALID_HANDLE = 3, TIMEOUT = 5, NOT_ENOUGH_CORES = 9, UNINITIALIZED = 13,
    CLOSED = 14, BAD_INPUT = 1002, NUMERIC_ERROR = 1003, COMPLETED_WITH_ERROR = 1004, OUT_OF_BOUNDS = 1006,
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
Status nrt_unload(Model *model);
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
Status nrta_is_completed(uint64_t number, bool *is_completed);

Status nrt_profile_start(Model *model, const char *file);
Status nrt_build_global_comm(int32_t core, uint32_t rank, uint32_t ranks);
