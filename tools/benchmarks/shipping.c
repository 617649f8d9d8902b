/* Runs the calls in the file argv[2], on argv[1] threads, by model.so or else by onnxruntime.
   After the first call it prints the clock and its peak memory. Then, for each line of stdin, it
   runs them all from an empty state, and prints the seconds. shipping.py writes the file. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST = 256 };
typedef struct { char *name; int64_t type, rank, *shape, size; void *data; } Tensor;
typedef struct { int64_t count; Tensor tensors[MOST]; } Call;

#ifdef PEER
#include "onnxruntime_c_api.h"

static const OrtApi *api;
static OrtSession *session;

static void check(OrtStatus *status) {
    if (status) exit(fprintf(stderr, "%s\n", api->GetErrorMessage(status)));
}

static void create(int threads, const char *model) {
    OrtEnv *environment;
    OrtSessionOptions *options;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "peer", &environment));
    check(api->CreateSessionOptions(&options));
    check(api->SetIntraOpNumThreads(options, threads));
    check(api->CreateSession(environment, model, options, &session));
}

static void run(const Call *call) {
    OrtMemoryInfo *memory;
    OrtAllocator *allocator;
    OrtValue *inputs[MOST], *output = NULL;
    const char *names[MOST];
    char *wanted;
    check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    for (int n = 0; n < call->count; n++) {
        const Tensor *x = &call->tensors[n];
        names[n] = x->name;
        check(api->CreateTensorWithDataAsOrtValue(
            memory, x->data, x->size, x->shape, x->rank, x->type, &inputs[n]));
    }
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(api->SessionGetOutputName(session, 0, allocator, &wanted));
    check(api->Run(session, NULL, names, (void *)inputs, call->count, (void *)&wanted, 1, &output));
}

static void reset(void) {}
#else
#include "model.h"

static model_session *session;

static void create(int threads, const char *model) {
    if (!(session = model_create(threads))) exit(fprintf(stderr, "%s\n", model_error(NULL)));
}

static void run(const Call *call) {
    ge_tensor inputs[MOST], outputs[model_output_count];
    for (int n = 0; n < call->count; n++) {
        const Tensor *x = &call->tensors[n];
        inputs[n] = (ge_tensor){x->data, x->rank, x->shape};
    }
    if (model_run(session, inputs, outputs)) exit(fprintf(stderr, "%s\n", model_error(session)));
}

static void reset(void) { model_reset(session); }
#endif

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *block(FILE *file, int64_t *size) {
    if (!fread(size, 8, 1, file)) return NULL;
    void *data = calloc(*size + 1, 1);
    return fread(data, 1, *size, file) == *size ? data : NULL;
}

static long peak_kib(void) {
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    return peak;
}

int main(int argc, char **argv) {
    static Call calls[MOST];
    int64_t count = 0, size;
    FILE *file = fopen(argv[2], "rb");
    for (Call *call = calls; fread(&call->count, 8, 1, file); call++, count++) {
        for (Tensor *x = call->tensors; x < call->tensors + call->count; x++) {
            x->name = block(file, &size);
            x->type = *(int64_t *)block(file, &size);
            x->shape = block(file, &size);
            x->rank = size / 8;
            x->data = block(file, &x->size);
        }
    }
    create(atoi(argv[1]), argv[3]);
    run(calls);
    printf("%f %ld\n", now(), peak_kib());
    while (!fflush(stdout) && getchar() != EOF) {
        double start = now();
        reset();
        for (int n = 0; n < count; n++) run(&calls[n]);
        printf("%f\n", now() - start);
    }
    return 0;
}
