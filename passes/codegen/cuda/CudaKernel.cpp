//===- CudaKernel.cpp - Kernels as teams of threads -----------------------===//

#include "passes/codegen/cuda/Cuda.h"
#include "passes/codegen/cuda/HeldRow.h"
#include "passes/codegen/cuda/Teams.h"
#include "passes/codegen/kernel/Elements.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

constexpr unsigned kSharedAddressSpace = 3;
constexpr int64_t kUsualBlockSize = 128;

namespace {

/// Names the shared arrays of one kernel.
struct SharedArrays {
  ModuleOp module;
  StringRef kernel;
  unsigned count = 0;
};

/// The blocks that run one part.
struct Blocks {
  const Part *part;
  Teams teams;
  std::optional<HeldRow> held;
  int64_t size = 0, count = 0;
};

/// A thread's position in one step. A thread past the end repeats the last
/// position and drops what it computes, so that loads need no branches.
struct Step {
  Index position;
  /// Null if every thread is.
  Value isActive;
};

class Emitter {
public:
  Emitter(const Blocks &blocks, Elements &elements, SharedArrays &arrays)
      : part(*blocks.part), teams(blocks.teams), held(blocks.held),
        elements(elements), arrays(arrays) {}

  void emitThread(Scope &scope, const Index &thread) {
    Index team;
    std::tie(team, member) = thread.divide(teams.size);
    if (held)
      heldRow = declareShared(scope, "$row", /*floats=*/0);
    if (part.scatter)
      return emitScatter(scope, team);
    // All threads of a warp must take part in its shuffles.
    if (part.space.reducesRows && teams.size < kWarpSize)
      return emitGroup(scope, team);
    elements.whenFilled(scope, team, [&](Scope &inner, const Index &group) {
      emitGroup(inner, group);
    });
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
    count = std::min(count, wanted.getMax() + 1);
    if (width == 1)
      return {scope.variable(number, count), isActive};
    return {scope.vectorAt(scope.multiply(number, width), count * width),
            isActive};
  }

  Step getColumn(Scope &scope, const Index &step, int64_t columns) {
    return clamp(scope, step * teams.size + member, columns / teams.width,
                 teams.width);
  }

  /// The last round has only the steps that reach the row.
  SmallVector<Step> getSteps(Scope &scope, const Index &round) {
    int64_t left =
        llvm::divideCeilSigned(part.space.columns / teams.width, teams.size) -
        round.getMax() * teams.steps;
    return llvm::map_to_vector(
        llvm::seq(std::min(teams.steps, left)), [&](int64_t step) {
          return getColumn(scope, round * teams.steps + step,
                           part.space.columns);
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
    const Space &space = part.space;
    if (teams.rounds == 1)
      rowSteps = getSteps(scope, Index());
    SmallVector<std::pair<Output, Step>> columnSums;
    for (const Phase &phase : part.phases)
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
    for (const Phase &phase : part.phases) {
      Values sums = llvm::map_to_vector(phase.rowReductions, [&](ReduceOp op) {
        return getIdentity(scope, op);
      });
      auto visitRound = [&](Scope &inner, const Index &round, Values next) {
        emitRound(inner, phase, row, round, next);
        return next;
      };
      // Only the last round has to look for the row's end and for padding.
      int64_t last = teams.rounds - 1;
      if (last > 0)
        sums = scope.repeat(last, sums, visitRound);
      sums = visitRound(scope, last, sums);
      reduceAcrossTeam(scope, phase.rowReductions, sums);
      for (auto [op, sum] : llvm::zip_equal(phase.rowReductions, sums))
        elements.setReduced(op, row, sum);
    }
    if (!part.rowStores.empty())
      emitStores(scope, part.rowStores,
                 Step{row, scope.equals(member.collapse(scope).value, 0)});
  }

  void emitRound(Scope &scope, const Phase &phase, const Index &row,
                 const Index &round, Values &sums) {
    SmallVector<Step> steps =
        teams.rounds == 1 ? rowSteps : getSteps(scope, round);
    passHeldRow(scope, phase, row, steps);
    for (auto &[index, isActive] : steps) {
      index = row * part.space.columns + index;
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

  /// Its first phase writes `columns` to shared memory, and later ones read.
  void passHeldRow(Scope &scope, const Phase &phase, const Index &row,
                   ArrayRef<Step> columns) {
    if (!held || &phase < held->first)
      return;
    BlockArgument tensor = held->argument;
    Buffer shared{heldRow, elements.getBuffer(tensor.getArgNumber()).format};
    Index start = row * part.space.columns;
    if (&phase > held->first) {
      for (const Step &column : columns)
        elements.set(tensor, start + column.position,
                     shared.load(scope, column.position));
      return;
    }
    // All loads are in flight before the first is awaited.
    Values loaded = llvm::map_to_vector(columns, [&](const Step &column) {
      return elements.get(tensor, start + column.position);
    });
    for (size_t step = 0; step < columns.size(); ++step)
      scope.when(columns[step].isActive, [&](Scope &active) {
        shared.store(active, columns[step].position, loaded[step]);
      });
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
    Buffer shared{declareShared(scope, "$shared", warps * ops.size()),
                  Format(scope.getBuilder().getF32Type(), Target::Cuda)};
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
    if (part.space.groupRows > 1)
      gpu::BarrierOp::create(scope.getBuilder());
  }

  /// With no `floats`, the array has the size that the launch gives it.
  Value declareShared(Scope &scope, StringRef name, int64_t floats) {
    auto b = ImplicitLocOpBuilder::atBlockBegin(part.op->getLoc(),
                                                arrays.module.getBody());
    auto global = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getF32Type(), floats),
        /*isConstant=*/false,
        floats ? LLVM::Linkage::Internal : LLVM::Linkage::External,
        (arrays.kernel + name + Twine(arrays.count++)).str(),
        /*value=*/Attribute(), /*alignment=*/16, kSharedAddressSpace);
    return LLVM::AddressOfOp::create(scope.getBuilder(), global);
  }

  //===--------------------------------------------------------------------===//
  // Scatter
  //===--------------------------------------------------------------------===//

  /// Each row of the result has one owner, which looks through all positions
  /// and adds its updates in their order. That needs no atomics and no sort.
  void emitScatter(Scope &scope, const Index &team) {
    ScatterOp op = part.scatter;
    Sections updates = getUpdateSections(op);
    int64_t rows = getTableSections(op).extent;
    auto [rest, tile] = team.divide(teams.tiles);
    auto [outer, owner] = rest.divide(teams.owners);
    Step column = getColumn(scope, tile, updates.inner);

    auto visitBatch = [&](Scope &each, const Index &batch, const Values &) {
      Index first = batch * kWarpSize;
      Step mine = clamp(each, first + member, updates.extent, /*width=*/1);
      forEachLane(each, isOwned(each, outer, mine, owner, rows),
                  [&](Scope &found, Index lane) {
                    Index update = found.variable(
                        (first + lane).collapse(found).value, updates.extent);
                    Value position =
                        found.toIndex(elements.getPosition(outer, update));
                    found.when(column.isActive, [&](Scope &active) {
                      elements.applyUpdate(active, outer, update,
                                           active.variable(position, rows),
                                           column.position);
                    });
                  });
      return Values();
    };
    scope.repeat(llvm::divideCeil(updates.extent, kWarpSize), {}, visitBatch);
  }

  Value isOwned(Scope &scope, const Index &outer, const Step &update,
                const Index &owner, int64_t rows) {
    Value position = elements.getPosition(outer, update.position);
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

  const Part &part;
  const Teams &teams;
  const std::optional<HeldRow> &held;
  Elements &elements;
  SharedArrays &arrays;
  /// This thread's number in its team.
  Index member;
  /// Its columns, if a row has one round.
  SmallVector<Step> rowSteps;
  /// The address of the held row.
  Value heldRow;
};

} // namespace

static Value toInteger(ImplicitLocOpBuilder &b, Value id) {
  return arith::IndexCastUIOp::create(b, b.getI32Type(), id);
}

/// Runs `body` on the number of each thread that is in a team. `block` counts
/// from the first of `blocks`.
static void forEachThread(Scope &entry, const Blocks &blocks, Value block,
                          function_ref<void(Scope &, const Index &)> body) {
  ImplicitLocOpBuilder &b = entry.getBuilder();
  const Teams &teams = blocks.teams;
  auto toVariable = [&](Value number, int64_t extent) -> Index {
    return entry.variable(entry.toIndex(number), extent);
  };
  Index first = toVariable(block, blocks.count) * blocks.size;
  Value inBlock = toInteger(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x));
  Index thread = first + toVariable(inBlock, blocks.size);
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
  SmallVector<Type> parameters(kernel.numBuffers,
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
    for (unsigned i : llvm::seq(kernel.numBuffers))
      function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(),
                          b.getUnitAttr());
  function.addEntryBlock(b);
  return function;
}

/// Short parts come first, so that they end while the long ones run.
static FailureOr<SmallVector<Blocks>> layOutGrid(const Kernel &kernel) {
  SmallVector<Blocks> grid;
  std::optional<int64_t> size;
  for (const Part &part : kernel.parts) {
    Teams teams = Teams::choose(part);
    grid.push_back({&part, teams, HeldRow::choose(kernel, part, teams)});
    if (!teams.isBlock)
      continue;
    if (size && size != teams.size)
      return kernel.op->emitOpError()
             << "has parts that need blocks of " << *size << " and of "
             << teams.size << " threads; leave the grouping to --oslo-fuse";
    size = teams.size;
  }
  for (Blocks &blocks : grid) {
    blocks.size = size.value_or(kUsualBlockSize);
    blocks.count = llvm::divideCeil(blocks.teams.getThreads(), blocks.size);
  }
  llvm::sort(grid, [](const Blocks &a, const Blocks &b) {
    return std::pair(a.count, a.part) < std::pair(b.count, b.part);
  });
  return grid;
}

/// Left to itself, ptxas spills a little in kernels of long rows, to fit two
/// blocks. Those that write the rows need two, so that one loads while the
/// other computes. For any other kernel this gives 0.
static int32_t chooseBlocksPerSm(ArrayRef<Blocks> grid) {
  for (const Blocks &blocks : grid)
    if (blocks.teams.rounds > 1)
      return blocks.part->phases.back().stores.empty() ? 1 : 2;
  return 0;
}

/// Appends to the block of `outer`.
static LogicalResult emitPart(Scope &outer, const Blocks &blocks, Value block,
                              ValueRange arguments, SharedArrays &arrays) {
  const Part &part = *blocks.part;
  Scope entry(part.op->getLoc(), *outer.getBuilder().getBlock(),
              blocks.teams.width, part.indexType);
  LogicalResult status = success();
  forEachThread(entry, blocks, block, [&](Scope &scope, const Index &thread) {
    Elements elements(part, Target::Cuda, scope, part.select(arguments),
                      arguments.take_back(program::kNumSettings));
    Emitter(blocks, elements, arrays).emitThread(scope, thread);
    status = elements.getStatus();
  });
  return status;
}

FailureOr<program::Kernel> codegen::emitCudaKernel(const Kernel &kernel,
                                                   ModuleOp module) {
  FailureOr<SmallVector<Blocks>> grid = layOutGrid(kernel);
  if (failed(grid))
    return failure();
  int64_t total = 0, blockSize = grid->front().size, heldBytes = 0;
  for (const Blocks &blocks : *grid) {
    total += blocks.count;
    if (blocks.held)
      heldBytes = std::max(heldBytes, blocks.held->bytes);
  }
  if (total > INT32_MAX)
    return kernel.op->emitOpError()
           << "needs " << total << " blocks, but CUDA allows " << INT32_MAX
           << "; split its tensors over more ranks";

  LLVM::LLVMFuncOp function = declare(kernel, blockSize, module);
  if (int32_t count = chooseBlocksPerSm(*grid))
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      Builder(module).getI32IntegerAttr(count));
  Block &body = function.front();
  Scope entry(kernel.op->getLoc(), body, /*width=*/1,
              IntegerType::get(module.getContext(), 32));
  ImplicitLocOpBuilder &b = entry.getBuilder();
  Value block = toInteger(b, gpu::BlockIdOp::create(b, gpu::Dimension::x));
  SharedArrays arrays{module, kernel.name};
  LogicalResult status = success();
  int64_t first = 0;
  for (const Blocks &blocks : *grid) {
    Value own = entry.add(block, entry.index(-first));
    Value isOwn = grid->size() > 1 ? entry.isBelow(own, blocks.count) : nullptr;
    entry.when(isOwn, [&](Scope &scope) {
      status = emitPart(scope, blocks, own, body.getArguments(), arrays);
    });
    if (failed(status))
      return failure();
    first += blocks.count;
  }
  LLVM::ReturnOp::create(b, ValueRange());
  return program::Kernel{.name = kernel.name,
                         .grid = {static_cast<uint32_t>(total), 1, 1},
                         .block = {static_cast<uint32_t>(blockSize), 1, 1},
                         .dynamicSharedBytes =
                             static_cast<uint32_t>(heldBytes)};
}
