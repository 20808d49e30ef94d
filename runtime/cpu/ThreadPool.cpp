//===- ThreadPool.cpp - The threads of one CPU rank -----------------------===//

#include "runtime/cpu/ThreadPool.h"

#include <immintrin.h>
#include <sched.h>

#include <algorithm>
#include <chrono>

namespace oslo::runtime::cpu {
namespace {

/// Arithmetic on denormals can be a hundred times slower.
class FlushDenormals {
public:
  FlushDenormals() {
    _mm_setcsr(saved | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  }
  ~FlushDenormals() { _mm_setcsr(saved); }

private:
  unsigned saved = _mm_getcsr();
};

/// Spins first, since the next kernel is usually microseconds away and waking
/// a thread takes tens of them.
void awaitChange(const std::atomic<uint32_t> &value, uint32_t old) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kSpinTime = std::chrono::milliseconds(1);
  constexpr int kSpinsPerYield = 256;
  for (auto limit = Clock::now() + kSpinTime; Clock::now() < limit;) {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (value != old)
        return;
      _mm_pause();
    }
    std::this_thread::yield();
  }
  value.wait(old);
}

} // namespace

unsigned availableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(/*pid=*/0, sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

ThreadPool::ThreadPool(unsigned threads) {
  try {
    for (unsigned thread = 1; thread < threads; ++thread)
      workers.emplace_back([this, thread] { serve(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping = true;
  epoch += 2;
  epoch.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::reserveScratch(size_t bytes) {
  linesPerThread =
      std::max(linesPerThread, (bytes + kCacheLine - 1) / kCacheLine);
  scratchLines.resize(linesPerThread * size());
}

// The caller waits only for workers that joined in time, so one that is asleep
// or has lost its core delays nothing.
void ThreadPool::run(const Job &next) {
  if (next.tasks <= 0)
    return;
  FlushDenormals flush;
  if (next.tasks == 1 || workers.empty())
    return next.call(next.closure, 0, next.tasks, 0);
  job = next;
  nextTask = 0;
  ++epoch;
  epoch.notify_all();
  takeTasks(0);
  ++epoch;
  while (uint32_t count = busy)
    awaitChange(busy, count);
  if (failed) {
    failed = false;
    std::rethrow_exception(failure);
  }
}

// Ranges shrink as the job drains: few claims at first, and an even finish.
void ThreadPool::takeTasks(unsigned thread) {
  const int64_t shares = 2 * int64_t{size()};
  for (int64_t begin = nextTask; begin < job.tasks;) {
    int64_t end = begin + std::max<int64_t>(1, (job.tasks - begin) / shares);
    if (!nextTask.compare_exchange_weak(begin, end))
      continue;
    try {
      job.call(job.closure, begin, end, thread);
    } catch (...) {
      if (!failed.exchange(true))
        failure = std::current_exception();
    }
    begin = nextTask;
  }
}

void ThreadPool::serve(unsigned thread) {
  FlushDenormals flush;
  for (uint32_t seen = epoch; !stopping; seen = epoch) {
    if (seen % 2 == 1) {
      ++busy;
      if (epoch == seen)
        takeTasks(thread);
      if (--busy == 0)
        busy.notify_one();
    }
    awaitChange(epoch, seen);
  }
}

} // namespace oslo::runtime::cpu
