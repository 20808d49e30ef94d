//===- ProbeProgram.cpp - A program of work to be timed -------------------===//

#include "tools/calibrate/ProbeProgram.h"

#include "passes/Passes.h"
#include "passes/codegen/fuse/Fuse.h"
#include "passes/emit/Emit.h"
#include "passes/memory/Allocate.h"
#include "passes/schedule/Lowering.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace oslo;

ProbeProgram::ProbeProgram(MLIRContext &context, const Cluster &cluster)
    : cluster(cluster),
      mesh(MeshAttr::get(&context, AxisSizes{{Axis::Data, cluster.devices}},
                         /*microbatch=*/1)),
      module(ModuleOp::create(UnknownLoc::get(&context))),
      program(module->getLoc(), "probes", cluster.target, mesh,
              {OptimizerKind::Sgd}) {
  addRoutine("", {}, {}, [](ExecBuilder &, ValueRange, ValueRange) {});
}

void ProbeProgram::addFunction(StringRef family, TypeRange arguments,
                               Function build, int64_t repeats) {
  OwningOpRef<func::FuncOp> function =
      createFunction(module->getLoc(), "probe");
  for (auto [index, type] : llvm::enumerate(arguments))
    addArgument(*function, {PortKind::Operand, unsigned(index)}, type);
  TensorBuilder b(module->getLoc(), getContext());
  b.setInsertionPointToStart(&function->front());
  SmallVector<Port> results;
  for (Value result : build(b, function->getArguments())) {
    // A sum into an argument is updated in place.
    OpOperand *into = getTiedOperand(cast<OpResult>(result));
    auto argument = into ? dyn_cast<BlockArgument>(into->get()) : nullptr;
    results.push_back(
        {argument ? PortKind::Operand : PortKind::Result,
         argument ? argument.getArgNumber() : unsigned(results.size()), nullptr,
         result});
  }
  setResults(*function, results);
  fuseFunction(*function, cluster.target);
  // Only a function that is not fused can be refused.
  Routine routine = *lowerToRoutine(program, *function, "probe");
  add(family, routine.op,
      llvm::count_if(routine.arguments,
                     [](const auto &argument) { return !argument.isWritten; }),
      repeats);
}

void ProbeProgram::addRoutine(StringRef family, ArrayRef<int64_t> inputs,
                              ArrayRef<int64_t> outputs, Body build,
                              int64_t repeats, bool outputsOnHost) {
  exec::RoutineOp routine = program.addRoutine("probe");
  ExecBuilder b(routine);
  Block &body = *routine.getBody();
  for (int64_t bytes : inputs)
    body.addArgument(b.getBufferType(bytes), b.getLoc());
  for (int64_t bytes : outputs)
    body.addArgument(b.getBufferType(bytes, outputsOnHost), b.getLoc());
  build(b, body.getArguments().take_front(inputs.size()),
        body.getArguments().drop_front(inputs.size()));
  add(family, routine, inputs.size(), repeats);
}

void ProbeProgram::add(StringRef family, exec::RoutineOp routine, size_t inputs,
                       int64_t repeats) {
  SmallVector<Operation *> once(llvm::make_pointer_range(*routine.getBody()));
  ExecBuilder b(routine);
  for (int64_t repeat = 1; repeat < repeats; ++repeat) {
    IRMapping copies;
    for (Operation *op : once)
      b.clone(*op, copies);
  }
  probes.push_back({family, routine});
  inputCounts.push_back(inputs);
}

/// With a gap, since buffers whose addresses end alike slow each other down.
static int64_t getRoom(Value buffer) {
  return exec::alignBytes(exec::getBufferBytes(buffer)) + 3 * exec::kAlignment;
}

/// Probes take their buffers in turn from pools that are larger than a cache,
/// as the weights and the kept activations of a model are. None writes to the
/// pool of inputs, which so keeps its random numbers.
void ProbeProgram::addStep() {
  constexpr int64_t kPoolBytes = int64_t{256} << 20;
  enum { Inputs, Outputs, Host };
  struct Pool {
    int64_t bytes = 0, next = 0;
    Value buffer = nullptr;
  };
  std::array<Pool, 3> pools;
  auto getPool = [&](BlockArgument argument, size_t inputs) {
    return exec::isOnHost(argument)           ? Host
           : argument.getArgNumber() < inputs ? Inputs
                                              : Outputs;
  };
  auto measure = [&](exec::RoutineOp routine, size_t inputs) {
    std::array<int64_t, 3> bytes{};
    for (BlockArgument argument : routine.getBody()->getArguments())
      bytes[getPool(argument, inputs)] += getRoom(argument);
    return bytes;
  };
  int64_t least = exec::alignBytes(
      std::min(kPoolBytes / cluster.devices, cluster.memoryBytes / 8));
  for (auto [probe, inputs] : llvm::zip_equal(probes, inputCounts))
    for (auto [pool, bytes] :
         llvm::zip_equal(pools, measure(probe.routine, inputs)))
      pool.bytes = std::max({pool.bytes, bytes, least});

  auto builder = OpBuilder::atBlockEnd(program.getProgram().getBody());
  ExecBuilder b(exec::StageOp::create(builder, module->getLoc(), /*index=*/0,
                                      /*arena_bytes=*/nullptr,
                                      /*host_bytes=*/nullptr));
  for (auto [index, pool] : llvm::enumerate(pools))
    pool.buffer = b.allocPersistent(pool.bytes, "probes", index == Host);
  Value unused = b.allocPersistent(sizeof(float), "metrics");
  exec::MetricsOp::create(b, unused, unused);
  for (auto [probe, inputs] : llvm::zip_equal(probes, inputCounts)) {
    for (auto [pool, bytes] :
         llvm::zip_equal(pools, measure(probe.routine, inputs)))
      if (pool.next + bytes > pool.bytes)
        pool.next = 0;
    SmallVector<Value> buffers;
    for (BlockArgument argument : probe.routine.getBody()->getArguments()) {
      Pool &pool = pools[getPool(argument, inputs)];
      int64_t bytes = exec::getBufferBytes(argument);
      buffers.push_back(b.view(pool.buffer, pool.next, bytes));
      pool.next += getRoom(argument);
    }
    b.call(probe.routine, buffers);
  }
}

LogicalResult ProbeProgram::emit(const std::string &path) {
  addStep();
  allocateProgram(program.getProgram());
  module->push_back(program.release());
  if (cluster.target == Target::Cuda)
    (*module)->setAttr(
        kCudaArchitectureAttr,
        Builder(getContext())
            .getI32IntegerAttr(int32_t(cluster.cudaArchitecture)));
  PassManager passes(getContext());
  passes.addPass(createEmitPass({path}));
  return success(succeeded(verify(*module)) && succeeded(passes.run(*module)));
}
