//===- ThreadPoolTest.cpp - Tests of the CPU thread pool ------------------===//

#include "runtime/cpu/ThreadPool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <limits>

namespace oslo::runtime::cpu {
namespace {

bool flushesDenormals() {
  volatile float least = std::numeric_limits<float>::min();
  volatile float half = least / 2;
  return half == 0;
}

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (unsigned threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    EXPECT_EQ(pool.size(), threads);
    for (int job = 0; job < 3000; ++job) {
      std::vector<int> runs(job % 97);
      pool.parallelFor(runs.size(), [&](int64_t begin, int64_t end, unsigned) {
        for (int64_t task = begin; task < end; ++task)
          ++runs[task];
      });
      ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs));
    }
  }
}

TEST(ThreadPool, WakesEveryThreadAndFlushesItsDenormals) {
  ThreadPool pool(3);
  for (int job = 0; job < 2; ++job) {
    std::latch allThreads(3);
    std::vector<int> flushed(3);
    pool.parallelFor(3, [&](int64_t, int64_t, unsigned thread) {
      allThreads.arrive_and_wait();
      flushed[thread] = flushesDenormals();
    });
    EXPECT_EQ(flushed, std::vector<int>(3, 1));
    EXPECT_FALSE(flushesDenormals());
    // Long enough for the workers to stop spinning.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(ThreadPool, HandsAWorkersExceptionToTheCaller) {
  ThreadPool pool(2);
  std::latch bothThreads(2);
  auto failOnWorker = [&](int64_t, int64_t, unsigned thread) {
    bothThreads.arrive_and_wait();
    if (thread == 1)
      throw std::bad_alloc();
  };
  EXPECT_THROW(pool.parallelFor(2, failOnWorker), std::bad_alloc);
  EXPECT_NO_THROW(pool.parallelFor(2, [](int64_t, int64_t, unsigned) {}));
}

TEST(ThreadPool, KeepsTheLargestScratchAligned) {
  ThreadPool pool(2);
  pool.reserveScratch(1000);
  pool.reserveScratch(10);
  EXPECT_EQ(pool.scratch(1) - pool.scratch(0), 1024);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(pool.scratch(0)) % 64, 0U);
  EXPECT_EQ(pool.scratchBytes(), 2048U);
}

} // namespace
} // namespace oslo::runtime::cpu
