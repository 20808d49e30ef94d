//===- CudaKernel.cpp - Kernels as teams of threads -----------------------===//

#include "passes/codegen/cuda/Cuda.h"
#include "passes/codegen/cuda/Teams.h"
#include "passes/codegen/kernel/Elements.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

constexpr unsigned kSharedAddressSpace = 3;

namespace {

/// A thread's position in one step. A thread past the end repeats the last
/// position and drops what it computes, so that loads need no branches.
struct Step {
  Index position;
  /// Null if every thread is.
  Value isActive;
};

class Emitter {
public:
  Emitter(const Kernel &kernel, const Teams &teams, Elements &elements,
          ModuleOp module)
      : kernel(kernel), teams(teams), elements(elements), module(module) {}

  void emitThread(Scope &scope, const Index &thread) {
    Index team;
    std::tie(team, member) = thread.divide(teams.size);
    if (kernel.scatter)
      emitScatter(scope, team);
    else
      emitGroup(scope, team);
  }

private:
  /// Limits `wanted` to `count`, and multiplies it by `width`.
  static Step clamp(Scope &scope, const Index &wanted, int64_t count,
                    int64_t width) {
    Value number = wanted.collapse(scope).value;
    Value isActive;
    if (wanted.getMax() >= count) {
      isActive = scope.isBelow(number, count);
      number = scope.select(isActive, number, scope.index(count - 1));
    }
    if (width == 1)
      return {scope.variable(number, count), isActive};
    return {scope.vectorAt(scope.multiply(number, width), count * width),
            isActive};
  }

  Step getColumn(Scope &scope, const Index &step, int64_t columns) {
    return clamp(scope, step * teams.size + member, columns / teams.width,
                 teams.width);
  }

  SmallVector<Step> getSteps(Scope &scope, const Index &round) {
    return llvm::map_to_vector(llvm::seq(teams.steps), [&](int64_t step) {
      return getColumn(scope, round * teams.steps + step, kernel.space.columns);
    });
  }

  void store(Scope &scope, Output output, const Index &index, Value value,
             Value condition) {
    scope.when(condition, [&](Scope &active) {
      elements.getBuffer(output.buffer).store(active, index, value);
    });
  }

  /// A thread keeps its columns through the rows of a group, and their sums in
  /// registers.
  void emitGroup(Scope &scope, const Index &group) {
    const Space &space = kernel.space;
    if (teams.rounds == 1)
      rowSteps = getSteps(scope, Index());
    SmallVector<std::pair<Output, Step>> columnSums;
    for (const Phase &phase : kernel.phases)
      for (Output output : phase.columnReductions)
        for (const Step &step : rowSteps)
          columnSums.emplace_back(output, step);

    Values sums = llvm::map_to_vector(columnSums, [&](auto &sum) {
      return getIdentity(scope,
                         cast<ReduceOp>(sum.first.tensor.getDefiningOp()));
    });
    auto visitRow = [&](Scope &inner, const Index &number, Values next) {
      Index row = group * space.groupRows + number;
      emitRow(inner, row);
      for (auto [column, sum] : llvm::zip_equal(columnSums, next)) {
        auto op = column.first.tensor.getDefiningOp<ReduceOp>();
        Index index = row * space.columns + column.second.position;
        sum = combine(inner, op, sum, elements.get(op.getInput(), index));
      }
      return next;
    };
    sums = scope.repeat(space.groupRows, sums, visitRow);
    for (auto [column, sum] : llvm::zip_equal(columnSums, sums))
      store(scope, column.first, group * space.columns + column.second.position,
            sum, column.second.isActive);
  }

  void emitRow(Scope &scope, const Index &row) {
    for (const Phase &phase : kernel.phases) {
      Values sums = llvm::map_to_vector(phase.rowReductions, [&](ReduceOp op) {
        return getIdentity(scope, op);
      });
      sums = scope.repeat(teams.rounds, sums,
                          [&](Scope &inner, const Index &round, Values next) {
                            emitRound(inner, phase, row, round, next);
                            return next;
                          });
      reduceAcrossTeam(scope, phase.rowReductions, sums);
      for (auto [op, sum] : llvm::zip_equal(phase.rowReductions, sums))
        elements.setReduced(op, row, sum);
    }
    if (!kernel.rowStores.empty())
      emitStores(scope, kernel.rowStores,
                 Step{row, scope.equals(member.collapse(scope).value, 0)});
  }

  void emitRound(Scope &scope, const Phase &phase, const Index &row,
                 const Index &round, Values &sums) {
    SmallVector<Step> steps =
        teams.rounds == 1 ? rowSteps : getSteps(scope, round);
    for (auto &[index, isActive] : steps) {
      index = row * kernel.space.columns + index;
      if (teams.rounds > 1)
        elements.reloadBefore(phase, index);
      for (auto [reduction, sum] : llvm::zip_equal(phase.rowReductions, sums)) {
        ReduceOp op = reduction;
        Value next =
            combine(scope, op, sum, elements.get(op.getInput(), index));
        sum = isActive ? scope.select(isActive, next, sum) : next;
      }
      // Its operands may be overwritten by the time its sum is updated.
      for (Output output : phase.columnReductions)
        elements.get(output.tensor.getDefiningOp()->getOperand(0), index);
    }
    emitStores(scope, phase.stores, steps);
  }

  /// Everything is read before a result that may share its buffer is written.
  void emitStores(Scope &scope, ArrayRef<Output> outputs,
                  ArrayRef<Step> steps) {
    for (const Step &step : steps)
      for (Output output : outputs)
        elements.get(output.tensor, step.position);
    for (const auto &[index, isActive] : steps)
      for (Output output : outputs)
        store(scope, output, index, elements.get(output.tensor, index),
              isActive);
  }

  //===--------------------------------------------------------------------===//
  // Reductions across threads
  //===--------------------------------------------------------------------===//

  /// Leaves the same bits in every thread.
  void reduceAcrossTeam(Scope &scope, ArrayRef<ReduceOp> ops, Values &sums) {
    for (auto [op, sum] : llvm::zip_equal(ops, sums)) {
      sum = combineLanes(scope, op, sum);
      for (int32_t half = std::min(teams.size, kWarpSize) / 2; half; half /= 2)
        sum = combine(scope, op, sum,
                      gpu::ShuffleOp::create(scope.getBuilder(), sum, half,
                                             kWarpSize, gpu::ShuffleMode::XOR)
                          .getShuffleResult());
    }
    if (teams.size > kWarpSize && !ops.empty())
      reduceAcrossWarps(scope, ops, sums);
  }

  void reduceAcrossWarps(Scope &scope, ArrayRef<ReduceOp> ops, Values &sums) {
    int64_t warps = teams.size / kWarpSize;
    Buffer shared = allocateShared(scope, warps * ops.size());
    auto [warp, lane] = member.divide(kWarpSize);
    scope.when(scope.equals(lane.collapse(scope).value, 0), [&](Scope &first) {
      for (auto [number, sum] : llvm::enumerate(sums))
        shared.store(first, warp + number * warps, sum);
    });
    gpu::BarrierOp::create(scope.getBuilder());
    for (auto [number, op, sum] : llvm::enumerate(ops, sums)) {
      sum = shared.load(scope, number * warps);
      for (int64_t other = 1; other < warps; ++other)
        sum =
            combine(scope, op, sum, shared.load(scope, number * warps + other));
    }
    // The next row writes the same places.
    if (kernel.space.groupRows > 1)
      gpu::BarrierOp::create(scope.getBuilder());
  }

  Buffer allocateShared(Scope &scope, int64_t floats) {
    auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.op->getLoc(),
                                                module.getBody());
    auto global = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getF32Type(), floats),
        /*isConstant=*/false, LLVM::Linkage::Internal,
        kernel.name + "$shared" + std::to_string(sharedArrays++),
        /*value=*/Attribute(), /*alignment=*/16, kSharedAddressSpace);
    return {LLVM::AddressOfOp::create(scope.getBuilder(), global),
            Format(b.getF32Type(), Target::Cuda)};
  }

  //===--------------------------------------------------------------------===//
  // Scatter
  //===--------------------------------------------------------------------===//

  /// Each row of the result has one owner, which looks through all positions
  /// and adds its updates in their order. That needs no atomics and no sort.
  void emitScatter(Scope &scope, const Index &team) {
    ScatterAddOp op = kernel.scatter;
    Sections updates = getUpdateSections(op);
    int64_t rows = op.getType().getDimSize(op.getDim());
    auto [rest, tile] = team.divide(teams.tiles);
    auto [outer, owner] = rest.divide(teams.owners);
    Step column = getColumn(scope, tile, updates.inner);

    auto visitBatch = [&](Scope &each, const Index &batch, const Values &) {
      Index first = batch * kWarpSize;
      Step mine = clamp(each, first + member, updates.extent, /*width=*/1);
      forEachLane(each, isOwned(each, mine, owner, rows),
                  [&](Scope &found, Index lane) {
                    Index update = found.variable(
                        (first + lane).collapse(found).value, updates.extent);
                    Value position =
                        found.toIndex(elements.getPosition(op, update));
                    found.when(column.isActive, [&](Scope &active) {
                      elements.addUpdate(active, outer, update,
                                         active.variable(position, rows),
                                         column.position);
                    });
                  });
      return Values();
    };
    scope.repeat(llvm::divideCeil(updates.extent, kWarpSize), {}, visitBatch);
  }

  Value isOwned(Scope &scope, const Step &update, const Index &owner,
                int64_t rows) {
    Value position = elements.getPosition(kernel.scatter, update.position);
    Value remainder = scope.apply<arith::AndIOp>(scope.toIndex(position),
                                                 scope.index(teams.owners - 1));
    Value matches =
        arith::CmpIOp::create(scope.getBuilder(), arith::CmpIPredicate::eq,
                              remainder, owner.collapse(scope).value);
    matches =
        scope.apply<arith::AndIOp>(matches, scope.isBelow(position, rows));
    return update.isActive
               ? scope.apply<arith::AndIOp>(matches, update.isActive)
               : matches;
  }

  /// The whole warp visits, in order, the lanes in which `condition` holds.
  static void forEachLane(Scope &scope, Value condition,
                          function_ref<void(Scope &, Index)> body) {
    ImplicitLocOpBuilder &b = scope.getBuilder();
    Type i32 = b.getI32Type();
    Value votes = NVVM::VoteSyncOp::create(
        b, i32, scope.integer(i32, -1), condition, NVVM::VoteSyncKind::ballot);
    Value count = scope.toIndex(LLVM::CtPopOp::create(b, votes));
    scope.loop(scope.index(0), count, /*step=*/1, {votes},
               [&](Scope &inner, Value, const Values &left) {
                 Value lane = LLVM::CountTrailingZerosOp::create(
                     inner.getBuilder(), i32, left[0], /*isZeroPoison=*/true);
                 body(inner, inner.variable(inner.toIndex(lane), kWarpSize));
                 Value below =
                     inner.apply<arith::SubIOp>(left[0], inner.integer(i32, 1));
                 return Values{inner.apply<arith::AndIOp>(left[0], below)};
               });
  }

  const Kernel &kernel;
  const Teams &teams;
  Elements &elements;
  ModuleOp module;
  /// This thread's number in its team.
  Index member;
  /// Its columns, if a row has one round.
  SmallVector<Step> rowSteps;
  unsigned sharedArrays = 0;
};

} // namespace

/// Runs `body` on the number of each thread that is in a team.
static void forEachThread(Scope &entry, const Teams &teams,
                          function_ref<void(Scope &, const Index &)> body) {
  ImplicitLocOpBuilder &b = entry.getBuilder();
  auto toVariable = [&](Value id, int64_t extent) -> Index {
    Value number = arith::IndexCastUIOp::create(b, b.getI32Type(), id);
    return entry.variable(entry.toIndex(number), extent);
  };
  Index block = toVariable(gpu::BlockIdOp::create(b, gpu::Dimension::x),
                           teams.getBlocks());
  Index thread = block * teams.blockSize +
                 toVariable(gpu::ThreadIdOp::create(b, gpu::Dimension::x),
                            teams.blockSize);
  if (thread.getMax() < teams.getThreads())
    return body(entry, thread);
  Value number = thread.collapse(entry).value;
  entry.when(entry.isBelow(number, teams.getThreads()), [&](Scope &scope) {
    body(scope, scope.variable(number, teams.getThreads()));
  });
}

static LLVM::LLVMFuncOp declare(const Kernel &kernel, int32_t blockSize,
                                ModuleOp module) {
  auto b =
      ImplicitLocOpBuilder::atBlockEnd(kernel.op->getLoc(), module.getBody());
  SmallVector<Type> parameters(kernel.buffers.size(),
                               b.getType<LLVM::LLVMPointerType>());
  parameters.append(program::kNumSettings, b.getI32Type());
  auto function = LLVM::LLVMFuncOp::create(
      b, kernel.name,
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), parameters));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  // Smaller blocks fit whatever registers they take, and given their size ptxas
  // would spill for occupancy.
  constexpr int32_t kMaxUnboundedBlock = 256;
  if (blockSize > kMaxUnboundedBlock)
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                      b.getDenseI32ArrayAttr(blockSize));
  if (!kernel.inPlace)
    for (unsigned i : llvm::seq(kernel.buffers.size()))
      function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(),
                          b.getUnitAttr());
  function.addEntryBlock(b);
  return function;
}

FailureOr<program::Kernel> codegen::emitCudaKernel(const Kernel &kernel,
                                                   ModuleOp module) {
  Teams teams = Teams::choose(kernel);
  int64_t blocks = teams.getBlocks();
  if (blocks > INT32_MAX)
    return kernel.op->emitOpError()
           << "needs " << blocks << " blocks, but CUDA allows " << INT32_MAX
           << "; split its tensors over more ranks";

  Block &body = declare(kernel, teams.blockSize, module).front();
  ValueRange arguments = body.getArguments();
  Scope entry(kernel.op->getLoc(), body, teams.width, kernel.indexType);
  LogicalResult status = success();
  forEachThread(entry, teams, [&](Scope &scope, const Index &thread) {
    Elements elements(kernel, Target::Cuda, scope,
                      arguments.drop_back(program::kNumSettings),
                      arguments.take_back(program::kNumSettings));
    Emitter(kernel, teams, elements, module).emitThread(scope, thread);
    status = elements.getStatus();
  });
  LLVM::ReturnOp::create(entry.getBuilder(), ValueRange());
  if (failed(status))
    return failure();
  return program::Kernel{
      .name = kernel.name,
      .grid = {static_cast<uint32_t>(blocks), 1, 1},
      .block = {static_cast<uint32_t>(teams.blockSize), 1, 1}};
}
