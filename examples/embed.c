/* Embeds a sentence's tokens with a text encoder that was compiled to a C library.
 *
 *   ge-compile minilm.onnx -o model.so
 *   cc -I. examples/embed.c ./model.so -lm -o embed
 *   ./embed 101 7592 2088 102
 *
 * It prints the mean of the tokens' vectors, scaled to length 1.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { MOST_TOKENS = 512 };

static double mean(const ge_tensor *vectors, int64_t column) {
    const float *numbers = vectors->data;
    int64_t tokens = vectors->shape[1], width = vectors->shape[2];
    double sum = 0;
    for (int64_t token = 0; token < tokens; token++) sum += numbers[token * width + column];
    return sum / tokens;
}

int main(int argc, char **argv) {
    static int64_t ids[MOST_TOKENS], ones[MOST_TOKENS], zeros[MOST_TOKENS];
    const int64_t shape[] = {1, argc - 1};
    if (argc < 2 || argc - 1 > MOST_TOKENS) {
        fprintf(stderr, "usage: %s TOKEN... (at most %d)\n", argv[0], MOST_TOKENS);
        return 2;
    }
    for (int n = 1; n < argc; n++) {
        ids[n - 1] = atoll(argv[n]);
        ones[n - 1] = 1;
    }

    /* The header names the inputs, in the order in which the library takes them. */
    ge_tensor inputs[model_input_count], outputs[model_output_count];
    for (int n = 0; n < model_input_count; n++) {
        const char *name = model_inputs[n].name;
        int64_t *data = !strcmp(name, "input_ids") ? ids : strstr(name, "mask") ? ones : zeros;
        inputs[n] = (ge_tensor){data, 2, shape};
    }

    model_session *session = model_create(0);
    if (!session || model_run(session, inputs, outputs)) {
        fprintf(stderr, "error: %s\n", model_error(session));
        model_destroy(session);
        return 1;
    }
    double squares = 0;
    for (int64_t n = 0; n < outputs->shape[2]; n++) squares += pow(mean(outputs, n), 2);
    for (int64_t n = 0; n < outputs->shape[2]; n++) printf("%.6f\n", mean(outputs, n) / sqrt(squares));
    model_destroy(session);
    return 0;
}
