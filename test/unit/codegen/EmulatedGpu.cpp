//===- EmulatedGpu.cpp - CUDA kernels run on the host ---------------------===//

#include "test/unit/codegen/EmulatedGpu.h"

#include "passes/codegen/Lowering.h"
#include "passes/codegen/cuda/Cuda.h"
#include "runtime/support/Float16.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/TargetSelect.h"

#include <gtest/gtest.h>
#include <ucontext.h>

using namespace oslo;
using namespace llvm;

namespace {

constexpr uint32_t kWarpSize = 32;

/// The block that is running.
struct ThreadBlock {
  enum class State : uint8_t { Ready, AtWarpOp, AtBarrier, Done };
  struct Thread {
    ucontext_t context;
    State state;
    /// Its operand of a warp's op, while it waits and once all have come.
    uint32_t offered;
    std::optional<uint32_t> shown;
  };

  void run(uint32_t size) {
    constexpr size_t kStackBytes = 64 << 10;
    static auto stacks =
        std::make_unique_for_overwrite<char[]>(kStackBytes << 10);
    threads.assign(size, {});
    for (auto [number, thread] : enumerate(threads)) {
      getcontext(&thread.context);
      thread.context.uc_stack = {&stacks[number * kStackBytes], 0, kStackBytes};
      thread.context.uc_link = &scheduler;
      makecontext(&thread.context, runThread, 0);
    }
    do {
      for (uint32_t first = 0; first < size; first += kWarpSize)
        runWarp(first);
    } while (release(threads, State::AtBarrier));
    EXPECT_TRUE(all_of(threads, [](Thread &thread) {
      return thread.state == State::Done;
    })) << "threads wait for each other at different places";
  }

  void runWarp(uint32_t first) {
    do {
      for (current = first; current < first + kWarpSize; ++current)
        if (threads[current].state == State::Ready)
          swapcontext(&scheduler, &threads[current].context);
    } while (release(MutableArrayRef(threads).slice(first, kWarpSize),
                     State::AtWarpOp));
  }

  /// Wakes `group` if all that have not ended wait in `state`.
  static bool release(MutableArrayRef<Thread> group, State state) {
    auto countIn = [&](State wanted) -> size_t {
      return count_if(group, [&](Thread &t) { return t.state == wanted; });
    };
    if (!countIn(state) || countIn(state) + countIn(State::Done) < group.size())
      return false;
    for (Thread &thread : group) {
      thread.shown.reset();
      if (thread.state == state) {
        thread.state = State::Ready;
        thread.shown = thread.offered;
      }
    }
    return true;
  }

  void wait(State state, uint32_t offered) {
    threads[current].state = state;
    threads[current].offered = offered;
    swapcontext(&threads[current].context, &scheduler);
  }

  static void runThread();

  void (*kernel)() = nullptr;
  uint32_t number = 0, current = 0;
  std::vector<Thread> threads;
  ucontext_t scheduler;
} block;

void ThreadBlock::runThread() {
  block.kernel();
  block.threads[block.current].state = State::Done;
}

uint32_t getThreadId() { return block.current; }
uint32_t getBlockId() { return block.number; }
void barrier() { block.wait(ThreadBlock::State::AtBarrier, 0); }

float shuffleXor(uint32_t mask, float value, uint32_t offset, uint32_t clamp) {
  EXPECT_TRUE(mask == ~0U && clamp == kWarpSize - 1);
  block.wait(ThreadBlock::State::AtWarpOp, std::bit_cast<uint32_t>(value));
  return std::bit_cast<float>(
      block.threads[block.current ^ offset].shown.value());
}

uint32_t ballot(uint32_t mask, uint8_t condition) {
  block.wait(ThreadBlock::State::AtWarpOp, condition & 1);
  uint32_t votes = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    votes |= block.threads[(block.current & -kWarpSize) | lane].shown.value()
             << lane;
  return votes;
}

void checkAlignment(void *address, uint64_t alignment) {
  EXPECT_TRUE(isAddrAligned(Align(alignment), address))
      << "a GPU would fault on this misaligned access";
}

float reciprocalRoot(float x) { return 1 / std::sqrt(x); }

/// x86 returns a bf16 in the low bits of a float's register.
float truncateToBf16(float x) {
  return std::bit_cast<float>(uint32_t{runtime::BFloat16(x).bits});
}

const StringMap<orc::ExecutorAddr> kStandIns{
    {"nvvm.read.ptx.sreg.tid.x", orc::ExecutorAddr::fromPtr(getThreadId)},
    {"nvvm.read.ptx.sreg.ctaid.x", orc::ExecutorAddr::fromPtr(getBlockId)},
    {"nvvm.barrier.cta.sync.aligned.all", orc::ExecutorAddr::fromPtr(barrier)},
    {"nvvm.shfl.sync.bfly.f32", orc::ExecutorAddr::fromPtr(shuffleXor)},
    {"nvvm.vote.ballot.sync", orc::ExecutorAddr::fromPtr(ballot)},
    {"checkAlignment", orc::ExecutorAddr::fromPtr(checkAlignment)},
    {"rsqrtf", orc::ExecutorAddr::fromPtr(reciprocalRoot)},
    {"__truncsfbf2", orc::ExecutorAddr::fromPtr(truncateToBf16)},
};

void addAlignmentChecks(Function &kernel) {
  IRBuilder<> b(kernel.getContext());
  FunctionCallee check = kernel.getParent()->getOrInsertFunction(
      "checkAlignment", b.getVoidTy(), b.getInt64Ty(), b.getInt64Ty());
  for (Instruction &access : instructions(kernel)) {
    if (Value *address = getLoadStorePointerOperand(&access)) {
      b.SetInsertPoint(&access);
      b.CreateCall(check, {b.CreatePtrToInt(address, b.getInt64Ty()),
                           b.getInt64(getLoadStoreAlignment(&access).value())});
    }
  }
}

/// Turns intrinsics and libdevice into plain calls, and adds `launch`, which
/// calls `kernel` with its arguments.
void adaptToHost(Module &module, StringRef name, ArrayRef<void *> buffers,
                 const program::Settings &settings) {
  for (Function &function : module) {
    StringRef callee = function.getName();
    if (callee.starts_with("llvm.nvvm.") || callee.starts_with("__nv_")) {
      function.setName(callee.drop_front(5).str());
      function.setAttributes({});
    }
  }
  Function *kernel = module.getFunction(name);
  kernel->setCallingConv(CallingConv::C);
  addAlignmentChecks(*kernel);

  IRBuilder<> b(module.getContext());
  auto *launch = Function::Create(FunctionType::get(b.getVoidTy(), false),
                                  Function::ExternalLinkage, "launch", module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", launch));
  SmallVector<Value *> arguments;
  for (void *buffer : buffers)
    arguments.push_back(b.CreateIntToPtr(
        b.getInt64(reinterpret_cast<uintptr_t>(buffer)), b.getPtrTy()));
  for (uint32_t word : settings)
    arguments.push_back(b.getInt32(word));
  b.CreateCall(kernel, arguments);
  b.CreateRetVoid();
}

std::unique_ptr<orc::LLJIT> createJit() {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  auto machine = cantFail(orc::JITTargetMachineBuilder::detectHost());
  machine.getOptions().AllowFPOpFusion = FPOpFusion::Strict;
  auto jit = cantFail(
      orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create());
  orc::SymbolMap symbols;
  for (const auto &[name, address] : kStandIns)
    symbols[jit->mangleAndIntern(name)] = {address, JITSymbolFlags::Exported};
  cantFail(jit->getMainJITDylib().define(orc::absoluteSymbols(symbols)));
  return jit;
}

} // namespace

LogicalResult test::emulateCudaKernel(exec::KernelOp op,
                                      ArrayRef<void *> buffers,
                                      const program::Settings &settings) {
  auto kernel = codegen::Kernel::analyze(op, op.getSymName(), op.getInPlace());
  if (failed(kernel))
    return failure();
  mlir::OwningOpRef emitted(mlir::ModuleOp::create(op.getLoc()));
  auto launch = codegen::emitCudaKernel(*kernel, *emitted);
  auto context = std::make_unique<LLVMContext>();
  std::unique_ptr<Module> module =
      succeeded(launch)
          ? codegen::lowerToLlvm(*emitted, oslo::Target::Cuda, *context)
          : nullptr;
  if (!module)
    return failure();

  adaptToHost(*module, launch->name, buffers, settings);
  std::unique_ptr<orc::LLJIT> jit = createJit();
  cantFail(jit->addIRModule({std::move(module), std::move(context)}));
  block.kernel = cantFail(jit->lookup("launch")).toPtr<void()>();
  for (block.number = launch->grid[0]; block.number-- > 0;)
    block.run(launch->block[0]);
  return success();
}
