/* Serves one session of the library argv[1], whose prefix is m, over stdin and stdout.
   Every number is 64 bits. Each input gets a block of its own exact size, for the leak checker. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { void *data; int64_t rank; const int64_t *shape; } ge_tensor;
enum { END, RUN, RESET, SEED };

static int64_t number(void) {
    int64_t value = END;
    return fread(&value, 8, 1, stdin) ? value : END;
}

static void *block(void) {
    int64_t size = number();
    void *data = size < 0 ? NULL : malloc(size);
    if (size > 0 && !fread(data, size, 1, stdin)) abort();
    return data;
}

static void send(const void *data, int64_t size) {
    fwrite(&size, 8, 1, stdout);
    fwrite(data, 1, size, stdout);
    fflush(stdout);
}

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return fprintf(stderr, "%s\n", dlerror());
    void *(*create)(int) = dlsym(library, "m_create");
    int (*run)(void *, const ge_tensor *, ge_tensor *) = dlsym(library, "m_run");
    const char *(*error)(void *) = dlsym(library, "m_error");
    void (*reset)(void *) = dlsym(library, "m_reset"), (*destroy)(void *) = dlsym(library, "m_destroy");
    void (*seed)(void *, uint64_t) = dlsym(library, "m_seed");
    void *session = create(atoi(argv[2]));
    send(error(NULL), session ? 0 : strlen(error(NULL)));
    for (int64_t command; session && (command = number()) != END;) {
        if (command == RESET) reset(session);
        if (command == SEED) seed(session, number());
        if (command != RUN) continue;
        int64_t given = number(), wanted = number(), *elements = block();
        ge_tensor *inputs = malloc(given * sizeof *inputs), *outputs = malloc(wanted * sizeof *outputs);
        for (int n = 0; n < given; n++) {
            inputs[n].rank = number();
            inputs[n].shape = block();
            inputs[n].data = block();
        }
        int64_t status = run(session, inputs, outputs);
        send(&status, 8);
        if (status) send(error(session), strlen(error(session)));
        for (int n = 0; !status && n < wanted; n++) {
            int64_t size = elements[n];
            for (int axis = 0; axis < outputs[n].rank; axis++) size *= outputs[n].shape[axis];
            send(outputs[n].shape, 8 * outputs[n].rank);
            send(outputs[n].data, size);
        }
        for (int n = 0; n < given; n++) free(inputs[n].data), free((void *)inputs[n].shape);
        free(inputs), free(outputs), free(elements);
    }
    destroy(session);
    dlclose(library);
    return 0;
}
