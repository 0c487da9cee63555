/* Prints an exported model's outputs, each with its derivatives, for the inputs that it is given.
 *
 *   hpcnn export runs/flow model.c
 *   cc -O2 -I. examples/call_model.c model.c -lm -o call_model
 *   ./call_model 0.1 25000 ...
 */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(int count, char **words) {
    static double x[MODEL_INPUTS], y[MODEL_OUTPUTS], jacobian[MODEL_OUTPUTS][MODEL_INPUTS];
    if (count != 1 + MODEL_INPUTS) {
        fprintf(stderr, "give %d numbers, from %s on\n", MODEL_INPUTS, model_input_names[0]);
        return 2;
    }
    for (int i = 0; i < MODEL_INPUTS; i++) x[i] = strtod(words[1 + i], NULL);

    model_predict(x, y, 1);
    model_jacobian(x, &jacobian[0][0], 1);

    for (int o = 0; o < MODEL_OUTPUTS; o++) {
        printf("%.8e", y[o]);
        for (int i = 0; i < MODEL_INPUTS; i++) printf(" %.8e", jacobian[o][i]);
        printf("\n");
    }
    return 0;
}
