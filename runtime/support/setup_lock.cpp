#include "runtime/support/setup_lock.h"

#include <pthread.h>

#include <memory>

namespace sglk {
namespace {

std::recursive_mutex mutex;

// The child has another thread id, so it cannot unlock what its parent locked: it starts afresh.
const int kForkHandlers =
    ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { std::construct_at(&mutex); });

}  // namespace

std::unique_lock<std::recursive_mutex> lock_setup() {
  return std::unique_lock(mutex);
}

}  // namespace sglk
