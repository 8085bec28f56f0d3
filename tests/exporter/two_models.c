/* Uses everything that a header declares, for two models at once. test_export.py builds them. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "filter.h"
#include "step.h"

enum { LARGE = 300000 };

static void sizes_and_errors(void) {
    const float x[3][2] = {{1, -2}, {-3, 4}, {5, 6}};
    int32_t rows[] = {2, -3};
    filter_inputs in = {.x = x[0], .n = 3, .rows_0 = rows, .rows_0_size0 = 2, .double_ = 2.5, .flag = true};
    filter_results out;
    filter_context *context = filter_new(1);

    assert(filter_run(context, &in, &out) == FILTER_OK && !*filter_error(context));
    assert(out.above_shape[0] == 3 && out.above[0] == 4 && out.above[1] == 5 && out.above[2] == 6);
    assert(out.chosen_shape[0] == 2 && out.chosen_shape[1] == 2 && out.chosen[1] == 6 && out.chosen[2] == 1);
    assert(out.flag == false && out.total == 11);
    for (int row = 0; row < 3; row++) puts(filter_label_text(out.label[row]));
    assert(!filter_label_text(2) && !filter_label_text(-1));

    rows[1] = INT32_MIN;
    assert(filter_run(context, &in, &out) == FILTER_ERROR_BOUNDS && out.chosen[1] == 6);
    puts(filter_error(context));
    in.n = INT64_MIN;
    assert(filter_run(context, &in, &out) == FILTER_ERROR_SHAPE);
    puts(filter_error(context));
    in.n = 3, in.x = NULL;
    assert(filter_run(context, &in, &out) == FILTER_ERROR_ARGUMENT);
    puts(filter_error(context));
    assert(filter_run(context, NULL, &out) == FILTER_ERROR_ARGUMENT);
    assert(filter_run(context, &in, NULL) == FILTER_ERROR_ARGUMENT);
    assert(filter_run(NULL, &in, &out) == FILTER_ERROR_ARGUMENT && *filter_error(NULL));

    in.n = in.rows_0_size0 = 0;
    assert(filter_run(context, &in, &out) == FILTER_OK && !*filter_error(context));
    assert(out.above_shape[0] == 0 && out.total == 0);
    filter_free(context);
    filter_free(NULL);
}

/* Each result is the next input. */
static void iterate(step_context *context, int64_t first) {
    int64_t *x = malloc(LARGE * sizeof *x);
    for (int i = 0; i < LARGE; i++) x[i] = first + i;
    step_inputs in = {.x = x, .n = LARGE, .trips = 0, .fill = 0};
    step_results out;
    for (int round = 0; round < 4; round++) {
        assert(step_run(context, &in, &out) == STEP_OK);
        in.x = out.next;
    }
    for (int i = 0; i < LARGE; i++) assert(out.next[i] == first + i + 2 * (i % 1000 + (LARGE - 1 - i) % 1000));
    free(x);
}

static void *iterate_alone(void *first) {
    step_context *context = step_new(0);
    iterate(context, (intptr_t)first);
    step_free(context);
    return NULL;
}

static int has_returned;

static void *keep_stopping(void *context) {
    while (!__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST)) {
        usleep(20000);
        step_stop(context);
    }
    return NULL;
}

static void threads_and_faults(int forks) {
    pthread_t threads[3];
    for (intptr_t i = 0; i < 3; i++) pthread_create(threads + i, NULL, iterate_alone, (void *)i);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);

    step_context *context = step_new(3);
    step_inputs in = {.x = NULL, .n = 0, .trips = INT64_MAX, .fill = 0};
    step_results out;
    pthread_create(threads, NULL, keep_stopping, context);
    assert(step_run(context, &in, &out) == STEP_STOPPED);
    __atomic_store_n(&has_returned, 1, __ATOMIC_SEQ_CST);
    pthread_join(threads[0], NULL);
    puts(step_error(context));

    in.trips = 0, in.fill = (int64_t)1 << 47;
    assert(step_run(context, &in, &out) == STEP_ERROR_MEMORY);
    iterate(context, 7);

    fflush(stdout);
    int status = 0;
    if (forks && fork() == 0) {
        iterate(context, 8);
        step_free(context);
        exit(0);
    }
    assert(!forks || (wait(&status) > 0 && status == 0));
    step_free(context);
}

int main(int count, char **arguments) {
    sizes_and_errors();
    threads_and_faults(count > 1 && !strcmp(arguments[1], "fork"));
    return 0;
}
