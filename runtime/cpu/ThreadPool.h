//===- ThreadPool.h - The threads of one CPU rank ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_THREADPOOL_H
#define OSLO_RUNTIME_CPU_THREADPOOL_H

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace oslo::runtime::cpu {

/// How many cores this process may run on.
unsigned availableCores();

/// The only threads that compute: generated kernels, matrix products and
/// attention all run here. One thread at a time may call its methods.
class ThreadPool {
public:
  /// The caller counts as thread 0, so a pool of one starts no thread and never
  /// spins. That is the size for ranks that outnumber the cores.
  explicit ThreadPool(unsigned threads);
  ~ThreadPool();

  unsigned size() const { return workers.size() + 1; }

  /// Calls `fn(begin, end, thread)` on ranges that together cover [0, tasks),
  /// lowest first, and blocks until all have ended. Which thread gets which
  /// range varies. `fn` runs with denormals flushed to zero, and must not
  /// call `parallelFor`. If it throws, one of the exceptions reaches the
  /// caller. Allocates nothing.
  template <typename Fn> void parallelFor(int64_t tasks, const Fn &fn) {
    run({tasks, &fn,
         [](const void *closure, int64_t begin, int64_t end, unsigned thread) {
           (*static_cast<const Fn *>(closure))(begin, end, thread);
         }});
  }

  /// Gives every thread at least `bytes` of scratch. It may move the scratch,
  /// so it belongs to load time.
  void reserveScratch(size_t bytes);
  /// Aligned to a cache line. Every job may overwrite it.
  std::byte *scratch(unsigned thread) {
    return reinterpret_cast<std::byte *>(scratchLines.data() +
                                         thread * linesPerThread);
  }
  /// Over all threads.
  uint64_t scratchBytes() const { return scratchLines.size() * kCacheLine; }

private:
  static constexpr size_t kCacheLine = 64;
  struct alignas(kCacheLine) CacheLine {
    std::byte bytes[kCacheLine];
  };

  struct Job {
    int64_t tasks = 0;
    const void *closure = nullptr;
    void (*call)(const void *, int64_t, int64_t, unsigned) = nullptr;
  };

  void run(const Job &next);
  void takeTasks(unsigned thread);
  void serve(unsigned thread);
  void stop();

  std::vector<std::thread> workers;
  std::vector<CacheLine> scratchLines;
  size_t linesPerThread = 0;

  alignas(kCacheLine) Job job;
  /// Odd while `job` is open to workers.
  std::atomic<uint32_t> epoch = 0;
  std::atomic<bool> stopping = false;
  alignas(kCacheLine) std::atomic<int64_t> nextTask = 0;
  /// The workers that may be reading `job`.
  std::atomic<uint32_t> busy = 0;
  /// The thread that sets `failed` writes `failure`.
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
};

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_THREADPOOL_H
