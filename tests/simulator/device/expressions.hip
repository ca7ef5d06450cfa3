#include "expressions.h"
#include "prelude.h"

struct Store {
  u64* next;
  PORTABLE void operator()(const char*, u64 bits) { *next++ = bits; }
};

#define EVALUATE(T, cases, index)                           \
  const u64* slots = in<u64>(args) + 3 * (index);           \
  Store store{out<u64>(args) + kResultsPerInput * (index)}; \
  cases(from_slot<T>(slots[0]), from_slot<T>(slots[1]), from_slot<T>(slots[2]), store)

// With one input for each workgroup, values are uniform and the compiler prefers scalar instructions.
#define GROUP(name, T, cases)              \
  KERNEL(name##_per_lane) {                \
    if (global_id() >= args.count) return; \
    EVALUATE(T, cases, global_id());       \
  }                                        \
  KERNEL(name##_per_wave) {                \
    EVALUATE(T, cases, workgroup());       \
  }

SGLK_EXPRESSION_GROUPS(GROUP)
