//===- Grid.cpp - Running a kernel, thread by thread ----------------------===//

#include "test/standins/Grid.h"

#include "test/standins/Memory.h"
#include "test/standins/Support.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <algorithm>
#include <deque>
#include <numeric>
#include <span>

namespace oslo::standins {
namespace {

namespace context = boost::context;

/// A stack on which threads run, one after another.
class Fiber {
public:
  void start(std::function<void()> next) { body = std::move(next); }
  void resume() { self = std::move(self).resume(); }
  void suspend() { scheduler = std::move(scheduler).resume(); }

private:
  /// Unoptimised code keeps every value on the stack.
  static constexpr size_t kStackBytes = 2 << 20;

  std::function<void()> body;
  context::fiber scheduler;
  context::fiber self{std::allocator_arg,
                      context::protected_fixedsize_stack(kStackBytes),
                      [this](context::fiber &&caller) -> context::fiber {
                        scheduler = std::move(caller);
                        for (;; suspend())
                          body();
                      }};
};

/// Kept for the whole process, as mapping a stack is slow.
Fiber &fiberAt(size_t index) {
  static auto &fibers = *new std::deque<Fiber>;
  while (fibers.size() <= index)
    fibers.emplace_back();
  return fibers[index];
}

Dim3 unflatten(uint64_t number, Dim3 size) {
  return {uint32_t(number % size[0]), uint32_t(number / size[0] % size[1]),
          uint32_t(number / size[0] / size[1])};
}

std::vector<uint64_t> shuffledNumbers(uint64_t count) {
  std::vector<uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, generator());
  return numbers;
}

struct Task {
  Thread thread;
  /// Null if the kernel never synchronises.
  Fiber *fiber = nullptr;
  /// What it waits in, if anything.
  const Call *call = nullptr;
  bool hasExited = false;
};

class Block {
public:
  Block(const Kernel &kernel, const Launch &launch, uint64_t number)
      : kernel(kernel), launch(launch), number(number),
        tasks(volume(launch.block)) {
    for (const SharedArray &array : kernel.sharedArrays)
      shared.emplace_back(concat("the shared array '", array.name, "'"),
                          array.bytes.value_or(launch.dynamicSharedBytes),
                          array.address);
    for (uint32_t i = 0; i < tasks.size(); ++i)
      tasks[i].thread = {unflatten(i, launch.block),
                         unflatten(number, launch.grid),
                         &launch,
                         i % kWarpSize,
                         {}};
  }

  void run() {
    Place place([this] { return describe(); });
    if (kernel.synchronizes)
      return runOnFibers();
    for (uint64_t i : shuffledNumbers(tasks.size())) {
      running = &tasks[i];
      kernel.runThread(launch.arguments.data());
    }
  }

  std::byte *resolveShared(const Access &access) const {
    for (const Region &region : shared)
      if (slotOf(region.base()) == slotOf(access.address))
        return region.resolve(access);
    refuse(access.what, " is outside all shared memory");
  }

  void call(const Intrinsic &intrinsic, uint64_t site, const Word *arguments,
            void *result) {
    Call call{intrinsic, site, running->thread, arguments, result};
    if (intrinsic.scope == Scope::Thread)
      return intrinsic.run(call);
    running->call = &call;
    running->fiber->suspend();
  }

private:
  std::string describe() const {
    return concat("in '", kernel.name, "', block ", number, ", thread ",
                  running - tasks.data());
  }

  void runOnFibers() {
    for (size_t i = 0; i < tasks.size(); ++i) {
      tasks[i].fiber = &fiberAt(i);
      tasks[i].fiber->start([this, i] {
        kernel.runThread(launch.arguments.data());
        tasks[i].hasExited = true;
      });
    }
    do {
      for (uint64_t warp :
           shuffledNumbers((tasks.size() - 1) / kWarpSize + 1)) {
        std::span rest = std::span(tasks).subspan(warp * kWarpSize);
        runWarp(rest.first(std::min<size_t>(rest.size(), kWarpSize)));
      }
    } while (passBarrier());
  }

  /// Until each lane has exited, or waits for the block.
  void runWarp(std::span<Task> warp) {
    std::vector<uint64_t> order = shuffledNumbers(warp.size());
    do {
      for (uint64_t lane : order) {
        running = &warp[lane];
        if (!running->hasExited && !running->call)
          running->fiber->resume();
      }
    } while (std::ranges::any_of(
        warp, [&](Task &task) { return tryToMeet(warp, task); }));
  }

  /// Runs the warp operation that `first` waits in, if all its lanes do.
  bool tryToMeet(std::span<Task> warp, Task &first) {
    if (!first.call || first.call->intrinsic.scope == Scope::Block)
      return false;
    running = &first;
    const Call &call = *first.call;
    bool isAligned = call.intrinsic.scope == Scope::WholeWarp;
    uint32_t mask = isAligned ? ~0U : call.get<uint32_t>(0);
    require(mask >> first.thread.lane & 1, call.intrinsic.name,
            " has a mask that leaves out its own lane");

    Lanes lanes{};
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      if (!(mask >> lane & 1))
        continue;
      if (lane >= warp.size() || warp[lane].hasExited) {
        require(!isAligned, call.intrinsic.name,
                " needs the whole warp, but lane ", lane, " is not running");
        continue;
      }
      const Call *other = lanes[lane] = warp[lane].call;
      if (&other->intrinsic != &call.intrinsic ||
          (isAligned ? other->site != call.site
                     : other->get<uint32_t>(0) != mask))
        return false;
    }
    for (Task &task : warp)
      if (lanes[task.thread.lane]) {
        running = &task;
        call.intrinsic.run(std::exchange(task.call, nullptr)->among(lanes));
      }
    return true;
  }

  /// False once all threads have exited.
  bool passBarrier() {
    auto first = std::ranges::find(tasks, false, &Task::hasExited);
    if (first == tasks.end())
      return false;
    const Call &call = *first->call;
    for (Task &task : tasks) {
      running = &task;
      require(!task.hasExited, "divergent barrier: it has exited, but thread ",
              first - tasks.begin(), " waits in ", call.intrinsic.name);
      require(task.call->intrinsic.scope == Scope::Block,
              "divergent warp: ", task.call->intrinsic.name,
              " waits for lanes that never come");
      require(task.call->site == call.site, "divergent barrier: thread ",
              first - tasks.begin(), " waits at another");
      task.call = nullptr;
    }
    return true;
  }

  const Kernel &kernel;
  const Launch &launch;
  uint64_t number;
  std::vector<Task> tasks;
  std::vector<Region> shared;
  Task *running = nullptr;
};

Block *runningBlock = nullptr;

} // namespace

void runGrid(const Kernel &kernel, const Launch &launch) {
  for (uint64_t number : shuffledNumbers(volume(launch.grid))) {
    Block block(kernel, launch, number);
    runningBlock = &block;
    block.run();
    runningBlock = nullptr;
  }
}

std::byte *resolveInKernel(uint64_t address, uint64_t bytes, uint64_t alignment,
                           const char *what) {
  Access access{address, bytes, alignment, what};
  return spaceOf(address) == Space::Shared ? runningBlock->resolveShared(access)
                                           : resolve(access);
}

void callIntrinsic(const Intrinsic *intrinsic, uint64_t site,
                   const Word *arguments, void *result) {
  runningBlock->call(*intrinsic, site, arguments, result);
}

} // namespace oslo::standins
