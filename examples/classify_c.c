/* Classifies an image from C, with the scores written straight into an array on the stack. */

#include <stdio.h>
#include <stdlib.h>
#include <tinfer/tinfer.h>

enum { kClasses = 10, kAnkleBoot = 9 };

static void check(tinfer_status status) {
  if (status == TINFER_OK) return;
  fprintf(stderr, "error %d: %s\n", (int)status, tinfer_last_error());
  exit(EXIT_FAILURE);
}

static void print_info(const tinfer_info* info) {
  printf("%s [", info->name);
  for (int axis = 0; axis < info->rank; ++axis) printf("%s%s", axis > 0 ? "," : "", info->expressions[axis]);
  printf("]\n");
}

int main(void) {
  tinfer_model* model;
  tinfer_description description;
  check(tinfer_model_load("models/fashion_mnist.onnx", NULL, &model));
  check(tinfer_model_describe(model, &description));
  print_info(&description.inputs[0]);
  print_info(&description.outputs[0]);

  tinfer_session* session;
  const tinfer_session_options options = {.threads = 1, .memory_limit = 16 << 20};
  check(tinfer_session_create(model, &options, &session));

  float scores[kClasses];
  const int64_t shape[] = {1, kClasses};
  tinfer_value* image;
  tinfer_value* output;
  check(tinfer_value_load_npy("models/ankle_boot.npy", &image));
  check(tinfer_value_wrap(TINFER_FLOAT32, 2, shape, scores, &output));
  check(tinfer_session_run(session, &image, 1, &output, 1, NULL));

  int best = 0;
  for (int index = 1; index < kClasses; ++index) best = scores[index] > scores[best] ? index : best;
  printf("class %d, with probability %g\n", best, scores[best]);

  tinfer_value_free(output);
  tinfer_value_free(image);
  tinfer_session_free(session);
  tinfer_model_free(model);
  return best == kAnkleBoot ? EXIT_SUCCESS : EXIT_FAILURE;
}
