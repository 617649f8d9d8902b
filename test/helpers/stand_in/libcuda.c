/* A stand-in for NVIDIA's driver. It includes their header, so each function has their prototype.
 *
 * It is stricter than a GPU: device addresses cannot be dereferenced, new memory holds NaNs, and a
 * stream does nothing until it is waited for. Misuse is refused, and noted in `complaints`.
 * A launch runs the emulator's code for the kernel, which the test registers by name. */

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PARAMETERS = 512, MOST_CONTEXTS = 16, TEXT = 4096 };
typedef int (*HostKernel)(void **table, long begin, long end, void *scratch);

/* What the tests set and read. */
int capability = 90, version = 13000, device_count = 1, newest_ptx = 99;
long memory_bytes = 1L << 32;
char crashing_kernel[256];
long launches_before_crash;
long uploaded_bytes, single_launches, graph_launches, graphs_built, modules_loaded;
char complaints[TEXT];

typedef enum { MEMORY = 1, MODULE, FUNCTION, STREAM, GRAPH, NODE, EXECUTABLE, EVENT } Kind;
static const char *const kind_names[] = {
    "", "memory", "module", "function", "stream", "graph", "node", "executable graph", "event"};

typedef struct Kernel {
    struct Kernel *next;
    char name[256];
    HostKernel code;
    long grid, count, sizes[MOST_PARAMETERS], alignments[MOST_PARAMETERS];
} Kernel;

typedef struct Object Object;

typedef struct {
    enum { UPLOAD, DOWNLOAD, COPY, FILL, LAUNCH, RECORD } kind;
    CUdeviceptr target, source, *parameters;
    void *host;
    size_t size;
    int byte;
    Object *object; /* the function or the event */
} Command;

struct Object {
    Object *next, *owner;
    Kind kind;
    int is_live;
    CUdeviceptr address;
    size_t size, count;
    char *bytes;
    Command *commands;
    Object *last_node;
    Kernel *kernel;
    long block, time;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Object *objects;
static Kernel *kernels;
static CUdeviceptr next_address = 0xA000000000000000;
static long used_bytes, retained, ticks;
static int is_started, context_token;
static CUresult crash;
static __thread int context_depth;

static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&mutex); }

static CUresult complain(const char *call, const char *wish) {
    size_t used = strlen(complaints);
    snprintf(complaints + used, TEXT - used, "%s: expected %s\n", call, wish);
    return CUDA_ERROR_INVALID_VALUE;
}

#define LOCK __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&mutex)
#define REQUIRE(condition) if (!(condition)) return complain(__func__, #condition)
#define STARTED LOCK; REQUIRE(is_started)
#define FREEING STARTED; REQUIRE(context_depth > 0 && retained > 0)
#define IN_CONTEXT FREEING; if (crash) return crash
#define TAKE(name, handle, kind) Object *name = live(handle, kind); REQUIRE(name)

static void *create(Kind kind, Object *owner) {
    Object *object = calloc(1, sizeof *object);
    *object = (Object){.next = objects, .owner = owner, .kind = kind, .is_live = 1};
    return objects = object;
}

static Object *live(const void *handle, Kind kind) {
    for (Object *each = objects; each; each = each->next)
        if (each == handle)
            return each->kind == kind && (each->owner ? each->owner : each)->is_live ? each : NULL;
    return NULL;
}

/* The bytes behind a range of device addresses, if one allocation holds them all. */
static char *backing(CUdeviceptr address, size_t size) {
    for (Object *each = objects; each; each = each->next)
        if (each->kind == MEMORY && each->is_live && each->address <= address &&
            address + size <= each->address + each->size)
            return each->bytes + (address - each->address);
    return NULL;
}

static void append(Object *list, Command command) {
    list->commands = realloc(list->commands, (list->count + 1) * sizeof command);
    list->commands[list->count++] = command;
}

/* For the tests */

void register_kernel(const char *name, HostKernel code, long grid, long count, const long *sizes,
                     const long *alignments) {
    LOCK;
    Kernel *kernel = calloc(1, sizeof *kernel);
    *kernel = (Kernel){.next = kernels, .code = code, .grid = grid, .count = count};
    strncpy(kernel->name, name, sizeof kernel->name - 1);
    memcpy(kernel->sizes, sizes, count * sizeof *sizes);
    memcpy(kernel->alignments, alignments, count * sizeof *alignments);
    kernels = kernel;
}

/* Complain of all that has not been given back. */
void check_all_is_freed(void) {
    LOCK;
    for (Object *each = objects; each; each = each->next)
        if (each->is_live && !each->owner) complain(kind_names[each->kind], "it to be freed");
    if (retained || context_depth) complain("context", "it to be released and popped");
}

/* The device and its context */

CUresult cuInit(unsigned flags) {
    LOCK;
    REQUIRE(flags == 0);
    is_started = device_count > 0;
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *found) { return *found = version, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
    switch (error) {
#define NAMED(code) case code: return *name = #code, CUDA_SUCCESS
        NAMED(CUDA_ERROR_INVALID_VALUE);
        NAMED(CUDA_ERROR_OUT_OF_MEMORY);
        NAMED(CUDA_ERROR_NO_DEVICE);
        NAMED(CUDA_ERROR_INVALID_PTX);
        NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
    default: return *name = NULL, CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    CUresult result = cuGetErrorName(error, text);
    return *text = result ? NULL : "the stand-in says no", result;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    STARTED;
    REQUIRE(ordinal >= 0 && ordinal < device_count);
    return *device = 7, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    STARTED;
    REQUIRE(device == 7);
    return snprintf(name, length, "Stand-in"), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    STARTED;
    int is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    REQUIRE(device == 7 && (is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    return *value = is_major ? capability / 10 : capability % 10, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    STARTED;
    REQUIRE(device == 7);
    return retained++, *context = (CUcontext)&context_token, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    STARTED;
    REQUIRE(device == 7 && retained > 0);
    return retained--, CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    STARTED;
    REQUIRE(context == (CUcontext)&context_token && retained > 0 && context_depth < MOST_CONTEXTS);
    return context_depth++, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    FREEING;
    return context_depth--, *context = (CUcontext)&context_token, CUDA_SUCCESS;
}

/* Memory */

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
    IN_CONTEXT;
    return *free_bytes = memory_bytes - used_bytes, *total = memory_bytes, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    REQUIRE(size > 0);
    if (size > (size_t)(memory_bytes - used_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    Object *memory = create(MEMORY, NULL);
    memory->bytes = memset(malloc(size), 0xFF, size);
    memory->size = size;
    *address = memory->address = next_address;
    next_address += (size + 511) / 256 * 256;
    return used_bytes += size, CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    FREEING;
    Object *memory = objects;
    while (memory && !(memory->kind == MEMORY && memory->is_live && memory->address == address))
        memory = memory->next;
    REQUIRE(memory);
    free(memory->bytes);
    return memory->is_live = 0, used_bytes -= memory->size, crash;
}

/* Modules */

static long number_after(const char *text, const char *word) {
    const char *place = strstr(text, word);
    return place ? atol(place + strlen(word)) : -1;
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
    IN_CONTEXT;
    REQUIRE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER &&
            options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    long target = number_after(image, ".target sm_");
    if (target < 0) {
        snprintf(values[0], (size_t)values[1], "ptxas fatal : no\n  target");
        return CUDA_ERROR_INVALID_PTX;
    }
    REQUIRE(target <= capability);
    if (number_after(image, ".version ") > newest_ptx) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    Object *module = create(MODULE, NULL);
    module->bytes = strdup(image);
    return modules_loaded++, *handle = (CUmodule)module, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name) {
    IN_CONTEXT;
    TAKE(module, module_handle, MODULE);
    char entry[TEXT];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    const char *start = strstr(module->bytes, entry);
    if (!start) return CUDA_ERROR_NOT_FOUND;
    Kernel *registered = kernels;
    while (registered && strcmp(registered->name, name)) registered = registered->next;
    long parameters = 0;
    for (const char *at = start; (at = strstr(at + 1, ".param .u64")) && at < strchr(start, ')');)
        parameters++;
    REQUIRE(registered && registered->count == parameters);
    Object *function = create(FUNCTION, module);
    function->kernel = registered;
    function->block = number_after(start, ".reqntid ");
    return *handle = (CUfunction)function, CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle) {
    FREEING;
    TAKE(module, handle, MODULE);
    return free(module->bytes), module->is_live = 0, crash;
}

/* Streams */

static CUresult launch_command(Command *command, const CUDA_KERNEL_NODE_PARAMS *launch) {
    TAKE(function, launch->func, FUNCTION);
    const Kernel *kernel = function->kernel;
    REQUIRE(launch->gridDimX == kernel->grid && launch->gridDimY == 1 && launch->gridDimZ == 1);
    REQUIRE(launch->blockDimX == function->block && launch->blockDimY * launch->blockDimZ == 1);
    REQUIRE(!launch->sharedMemBytes && !launch->extra && !launch->kern && !launch->ctx);
    *command = (Command){LAUNCH, .object = function};
    command->parameters = calloc(kernel->count, sizeof(CUdeviceptr));
    for (long n = 0; n < kernel->count; n++) {
        CUdeviceptr address = command->parameters[n] = *(CUdeviceptr *)launch->kernelParams[n];
        REQUIRE(backing(address, kernel->sizes[n]) && address % kernel->alignments[n] == 0);
    }
    return CUDA_SUCCESS;
}

static CUresult run_kernel(const Command *command) {
    TAKE(function, command->object, FUNCTION);
    const Kernel *kernel = function->kernel;
    void *table[MOST_PARAMETERS];
    for (long n = 0; n < kernel->count; n++)
        REQUIRE((table[n] = backing(command->parameters[n], kernel->sizes[n])));
    if (!strcmp(kernel->name, crashing_kernel) && !launches_before_crash--)
        return crash = CUDA_ERROR_ILLEGAL_ADDRESS;
    int *status = table[kernel->count - 1], fault = kernel->code(table, 0, kernel->grid, NULL);
    if (fault) *status = fault;
    return ticks++, CUDA_SUCCESS;
}

static CUresult execute(const Command *command) {
    if (command->kind == LAUNCH) return run_kernel(command);
    if (command->kind == RECORD) {
        TAKE(event, command->object, EVENT);
        return event->time = 1 + ticks, CUDA_SUCCESS;
    }
    size_t size = command->size;
    char *target = command->kind == DOWNLOAD ? command->host : backing(command->target, size);
    char *source = command->kind == UPLOAD ? command->host : backing(command->source, size);
    REQUIRE(size > 0 && target);
    if (command->kind == FILL) return memset(target, command->byte, size), CUDA_SUCCESS;
    REQUIRE(source && (source + size <= target || target + size <= source));
    return memcpy(target, source, size), CUDA_SUCCESS;
}

static CUresult enqueue(CUstream handle, Command command) {
    TAKE(stream, handle, STREAM);
    return append(stream, command), CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    return *stream = create(STREAM, NULL), CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
    IN_CONTEXT;
    TAKE(stream, handle, STREAM);
    CUresult result = CUDA_SUCCESS;
    for (size_t n = 0; n < stream->count && !result; n++) result = execute(&stream->commands[n]);
    return stream->count = 0, result;
}

CUresult cuStreamDestroy(CUstream handle) {
    FREEING;
    TAKE(stream, handle, STREAM);
    return stream->is_live = 0, crash;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char byte, size_t size, CUstream stream) {
    IN_CONTEXT;
    return enqueue(stream, (Command){FILL, .target = target, .size = size, .byte = byte});
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *host, size_t size, CUstream stream) {
    IN_CONTEXT;
    uploaded_bytes += size;
    return enqueue(stream, (Command){UPLOAD, .target = target, .host = (void *)host, .size = size});
}

CUresult cuMemcpyDtoHAsync(void *host, CUdeviceptr source, size_t size, CUstream stream) {
    IN_CONTEXT;
    return enqueue(stream, (Command){DOWNLOAD, .source = source, .host = host, .size = size});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    IN_CONTEXT;
    return enqueue(stream, (Command){COPY, .target = target, .source = source, .size = size});
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **parameters, void **extra) {
    IN_CONTEXT;
    CUDA_KERNEL_NODE_PARAMS launch = {function, gx, gy, gz, bx, by, bz, shared, parameters, extra};
    Command command;
    single_launches++;
    return launch_command(&command, &launch) ?: enqueue(stream, command);
}

/* Graphs. Each node must wait for the one before it, since steps share the arena. */

static CUresult add_node(CUgraphNode *node, CUgraph handle, const CUgraphNode *before, size_t count,
                         Command command) {
    TAKE(graph, handle, GRAPH);
    REQUIRE(graph->last_node ? count == 1 && (Object *)before[0] == graph->last_node : count == 0);
    append(graph, command);
    return *node = (CUgraphNode)(graph->last_node = create(NODE, graph)), CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == 0);
    return *graph = create(GRAPH, NULL), CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *launch) {
    IN_CONTEXT;
    Command command;
    return launch_command(&command, launch) ?: add_node(node, graph, before, count, command);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext context) {
    IN_CONTEXT;
    CUDA_MEMCPY3D plain;
    memset(&plain, 0, sizeof plain);
    plain.srcMemoryType = plain.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    plain.srcDevice = copy->srcDevice, plain.dstDevice = copy->dstDevice;
    plain.WidthInBytes = copy->WidthInBytes, plain.Height = plain.Depth = 1;
    REQUIRE(context == (CUcontext)&context_token && !memcmp(copy, &plain, sizeof plain));
    Command command = {COPY, copy->dstDevice, copy->srcDevice, .size = copy->WidthInBytes};
    return add_node(node, graph, before, count, command);
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before,
                                   size_t count, CUevent handle) {
    IN_CONTEXT;
    TAKE(event, handle, EVENT);
    return add_node(node, graph, before, count, (Command){RECORD, .object = event});
}

CUresult cuGraphInstantiate(CUgraphExec *result, CUgraph handle, unsigned long long flags) {
    IN_CONTEXT;
    TAKE(graph, handle, GRAPH);
    REQUIRE(flags == 0);
    Object *executable = create(EXECUTABLE, NULL);
    for (size_t n = 0; n < graph->count; n++) append(executable, graph->commands[n]);
    return graphs_built++, *result = (CUgraphExec)executable, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    IN_CONTEXT;
    TAKE(executable, handle, EXECUTABLE);
    TAKE(stream, stream_handle, STREAM);
    for (size_t n = 0; n < executable->count; n++) append(stream, executable->commands[n]);
    return graph_launches++, CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    FREEING;
    TAKE(graph, handle, GRAPH);
    return graph->is_live = 0, crash;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    FREEING;
    TAKE(executable, handle, EXECUTABLE);
    return executable->is_live = 0, crash;
}

/* Events. Each kernel takes one millisecond. */

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == CU_EVENT_DEFAULT);
    return *event = create(EVENT, NULL), CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start_handle, CUevent end_handle) {
    IN_CONTEXT;
    TAKE(start, start_handle, EVENT);
    TAKE(end, end_handle, EVENT);
    REQUIRE(start->time && end->time);
    return *milliseconds = end->time - start->time, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
    FREEING;
    TAKE(event, handle, EVENT);
    return event->is_live = 0, crash;
}
