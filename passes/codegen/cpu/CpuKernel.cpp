//===- CpuKernel.cpp - Kernels as loops on vectors ------------------------===//
//
// A unit of work is a tile of the columns of one group of rows, and a task is a
// run of units. A row that is reduced is one tile, and its later phases find it
// in the cache. A scatter with few tiles has several units in each, which own
// different rows of its table.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/cpu/Cpu.h"
#include "passes/codegen/kernel/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

/// A task of this many elements takes some microseconds.
constexpr int64_t kTaskElements = 1 << 14;
constexpr int64_t kMinTileColumns = 256;
/// With this many groups, cutting rows would only disturb the prefetcher.
constexpr int64_t kEnoughGroups = 32;

namespace {

struct Tiling {
  Tiling(int64_t groups, int64_t groupRows, int64_t columns, bool wholeRows,
         int64_t width)
      : columns(columns), tileColumns(columns) {
    if (!wholeRows && groups < kEnoughGroups &&
        groupRows * columns >= 2 * kTaskElements)
      tileColumns = llvm::alignTo(
          std::max(kTaskElements / groupRows, kMinTileColumns), width);
    tiles = llvm::divideCeil(columns, tileColumns);
    units = groups * tiles;
    taskUnits = std::max<int64_t>(kTaskElements / (groupRows * tileColumns), 1);
  }

  /// Each owner looks at all positions, so narrow updates pay for few of them.
  void shareRows(int64_t updates, int64_t rows) {
    constexpr int64_t kMaxUnits = 16, kColumnsPerOwner = 4;
    owners = std::max<int64_t>(
        std::min({kMaxUnits / units, tileColumns / kColumnsPerOwner,
                  updates * tileColumns / kTaskElements, rows}),
        1);
    units *= owners;
  }

  int64_t getTasks() const { return llvm::divideCeil(units, taskUnits); }

  int64_t columns, tileColumns, tiles, units, taskUnits, owners = 1;
};

struct Interval {
  Value begin, end;
};

class Emitter {
public:
  Emitter(const Part &part, const Tiling &tiling, Elements &elements)
      : part(part), tiling(tiling), elements(elements) {}

  /// What the units of `run` do in the tile `number`, counted over all groups.
  void emitTile(Scope &scope, const Index &number, Interval run) {
    if (part.scatter)
      return emitScatter(scope, number, run);
    auto [group, tile] = number.divide(tiling.tiles);
    elements.whenFilled(scope, group, [&](Scope &inner, const Index &own) {
      emitGroup(inner, own, tile);
    });
  }

private:
  /// Visits the whole vectors of a tile, and then what is left under a mask.
  Values sweep(Scope &scope, const Index &tile, Values carried,
               function_ref<Values(Scope &, Index, const Values &)> body) {
    int64_t whole = llvm::alignDown(tiling.columns, scope.getWidth());
    Value number = tile.collapse(scope).value;
    if (whole > 0) {
      Value begin = scope.multiply(number, tiling.tileColumns);
      Value end = scope.add(begin, scope.index(tiling.tileColumns));
      end = scope.apply<arith::MinSIOp>(end, scope.index(whole));
      carried = scope.loop(
          begin, end, scope.getWidth(), carried,
          [&](Scope &inner, Value first, const Values &sums) {
            return body(inner, inner.vectorAt(first, tiling.columns), sums);
          });
    }
    if (whole == tiling.columns)
      return carried;
    Value isLast =
        tiling.tiles > 1 ? scope.equals(number, tiling.tiles - 1) : nullptr;
    return scope.branch(isLast, carried, [&](Scope &last) {
      Variable tail = last.vectorAt(last.index(whole), tiling.columns);
      Scope masked(last, last.isBelow(last.spread(tail), tiling.columns));
      tail.scope = &masked;
      return body(masked, tail, carried);
    });
  }

  void emitGroup(Scope &scope, const Index &group, const Index &tile) {
    const Space &space = part.space;
    scope.repeat(space.groupRows, {},
                 [&](Scope &inner, const Index &member, const Values &) {
                   Index row = group * space.groupRows + member;
                   for (const Phase &phase : part.phases)
                     emitPhase(inner, phase, {group, member, row}, tile);
                   emitStores(inner, part.rowStores, row);
                   return Values();
                 });
  }

  struct Row {
    Index group, member, number;
  };

  void emitPhase(Scope &scope, const Phase &phase, const Row &row,
                 const Index &tile) {
    Values sums = llvm::map_to_vector(phase.rowReductions, [&](ReduceOp op) {
      return getIdentity(scope, op);
    });
    sums =
        sweep(scope, tile, sums, [&](Scope &inner, Index column, Values next) {
          Index index = row.number * tiling.columns + column;
          elements.reloadBefore(phase, index);
          for (auto [op, sum] : llvm::zip_equal(phase.rowReductions, next))
            sum = accumulate(inner, op, sum, index);
          for (Output output : phase.columnReductions)
            accumulateColumns(inner, output, row, column);
          emitStores(inner, phase.stores, index);
          return next;
        });
    for (auto [op, sum] : llvm::zip_equal(phase.rowReductions, sums))
      elements.setReduced(op, row.number, combineLanes(scope, op, sum));
  }

  Value accumulate(Scope &scope, ReduceOp op, Value sum, const Index &index) {
    Value next = combine(scope, op, sum, elements.get(op.getInput(), index));
    return scope.getMask() ? scope.select(scope.getMask(), next, sum) : next;
  }

  /// The running sums of a tile stay in the result, and so in the cache.
  void accumulateColumns(Scope &scope, Output output, const Row &row,
                         const Index &column) {
    auto op = output.tensor.getDefiningOp<ReduceOp>();
    Buffer sums = elements.getBuffer(output.buffer);
    Index at = row.group * tiling.columns + column;
    Value isFirst = scope.equals(row.member.collapse(scope).value, 0);
    Value identity = getIdentity(scope, op);
    Value sum = scope.select(isFirst, identity, sums.load(scope, at));
    sums.store(
        scope, at,
        accumulate(scope, op, sum, row.number * tiling.columns + column));
  }

  /// Everything is read before a result that may share its buffer is written.
  void emitStores(Scope &scope, ArrayRef<Output> outputs, const Index &index) {
    Values values = llvm::map_to_vector(outputs, [&](Output output) {
      return elements.get(output.tensor, index);
    });
    for (auto [output, value] : llvm::zip_equal(outputs, values))
      elements.getBuffer(output.buffer).store(scope, index, value);
  }

  /// The rows of the table that `run` owns in the tile `number`.
  Interval getOwnedRows(Scope &scope, Value number, Interval run,
                        int64_t rows) {
    Value first = scope.multiply(number, tiling.owners);
    auto getFirstRow = [&](Value unit) {
      Value owner = scope.apply<arith::MinSIOp>(
          scope.apply<arith::MaxSIOp>(scope.apply<arith::SubIOp>(unit, first),
                                      scope.index(0)),
          scope.index(tiling.owners));
      return scope.apply<arith::MinSIOp>(
          scope.multiply(owner, llvm::divideCeil(rows, tiling.owners)),
          scope.index(rows));
    };
    return {getFirstRow(run.begin), getFirstRow(run.end)};
  }

  /// Goes through the positions once for all of `run`'s rows, and applies their
  /// updates in order.
  void emitScatter(Scope &scope, const Index &number, Interval run) {
    auto [outer, tile] = number.divide(tiling.tiles);
    int64_t rows = getTableSections(part.scatter).extent;
    Interval owned =
        getOwnedRows(scope, number.collapse(scope).value, run, rows);
    Value count = scope.apply<arith::SubIOp>(owned.end, owned.begin);
    auto emitUpdate = [&](Scope &each, const Index &update, const Values &) {
      Value position = each.toIndex(elements.getPosition(outer, update));
      Value isOwned = arith::CmpIOp::create(
          each.getBuilder(), arith::CmpIPredicate::ult,
          each.apply<arith::SubIOp>(position, owned.begin), count);
      each.when(isOwned, [&](Scope &valid) {
        Index row = valid.variable(position, rows);
        sweep(valid, tile, {}, [&](Scope &inner, Index column, const Values &) {
          elements.applyUpdate(inner, outer, update, row, column);
          return Values();
        });
      });
      return Values();
    };
    scope.repeat(getUpdateSections(part.scatter).extent, {}, emitUpdate);
  }

  const Part &part;
  const Tiling &tiling;
  Elements &elements;
};

} // namespace

/// The same on AVX2 and AVX-512, so that both sum in the same order. Each step
/// of a sum waits for the last, so a long row runs more sums side by side.
static int64_t chooseWidth(const Part &part) {
  constexpr int64_t kLongRow = 2048, kWidth = 16;
  // A load has to wait for a masked store to the same row.
  if (part.scatter)
    return std::min<int64_t>(
        llvm::bit_floor<uint64_t>(getUpdateSections(part.scatter).inner),
        kWidth);
  return part.space.reducesRows && part.space.columns >= kLongRow ? 2 * kWidth
                                                                  : kWidth;
}

static Tiling chooseTiling(const Part &part) {
  int64_t width = chooseWidth(part);
  if (part.scatter) {
    auto [outer, updates, inner] = getUpdateSections(part.scatter);
    Tiling tiling(outer, updates, inner, /*wholeRows=*/false, width);
    tiling.shareRows(updates, getTableSections(part.scatter).extent);
    return tiling;
  }
  const Space &space = part.space;
  return {space.getGroups(), space.groupRows, space.columns, space.reducesRows,
          width};
}

static Values loadArray(ImplicitLocOpBuilder &b, Value array, Type type,
                        unsigned count) {
  return llvm::map_to_vector(
      llvm::seq<int32_t>(count), [&](int32_t i) -> Value {
        return LLVM::LoadOp::create(
            b, type,
            LLVM::GEPOp::create(b, array.getType(), type, array,
                                ArrayRef<LLVM::GEPArg>(i)));
      });
}

/// Each of a kernel's `tasks` runs an equal share of the tasks of each part.
static LogicalResult emitPart(const Part &part, int64_t tasks, Block &body,
                              ValueRange pointers, const Values &settings) {
  Scope entry(part.op->getLoc(), body, chooseWidth(part), part.indexType);
  Tiling tiling = chooseTiling(part);
  auto getFirstUnit = [&](Value task) {
    if (tiling.getTasks() < tasks)
      task = entry.apply<arith::CeilDivUIOp>(
          entry.apply<arith::MulIOp>(
              task, entry.integer(task.getType(), tiling.getTasks())),
          entry.integer(task.getType(), tasks));
    return entry.apply<arith::MinSIOp>(
        entry.multiply(entry.toIndex(task), tiling.taskUnits),
        entry.index(tiling.units));
  };
  Interval run{getFirstUnit(body.getArgument(2)),
               getFirstUnit(body.getArgument(3))};
  Value owners = entry.index(tiling.owners);
  Value begin = entry.apply<arith::DivUIOp>(run.begin, owners);
  Value end = entry.apply<arith::CeilDivUIOp>(run.end, owners);
  // LLVM cannot know that no store changes a scalar. Loaded here, it lets all
  // that follows from it leave the loop.
  SmallVector<std::pair<Value, Value>> scalars;
  Elements outside(part, Target::Cpu, entry, part.select(pointers), settings);
  for (Value argument : part.getBody().getArguments())
    if (getTensorType(argument).getRank() == 0)
      scalars.emplace_back(argument, outside.get(argument, Index()));
  LogicalResult status = success();
  entry.loop(begin, end, /*step=*/1, {},
             [&](Scope &scope, Value tile, const Values &) {
               Elements elements(part, Target::Cpu, scope,
                                 part.select(pointers), settings);
               for (auto [argument, value] : scalars)
                 elements.set(argument, Index(), value);
               Emitter(part, tiling, elements)
                   .emitTile(scope,
                             scope.variable(tile, tiling.units / tiling.owners),
                             run);
               status = elements.getStatus();
               return Values();
             });
  return status;
}

FailureOr<program::Kernel> codegen::emitCpuKernel(const Kernel &kernel,
                                                  ModuleOp module) {
  auto b =
      ImplicitLocOpBuilder::atBlockEnd(kernel.op->getLoc(), module.getBody());
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  auto function = LLVM::LLVMFuncOp::create(
      b, kernel.name,
      LLVM::LLVMFunctionType::get(
          b.getType<LLVM::LLVMVoidType>(),
          {pointer, pointer, b.getI64Type(), b.getI64Type()}));
  function.setNoUnwind(true);
  Block &body = *function.addEntryBlock(b);

  b.setInsertionPointToEnd(&body);
  Values pointers =
      loadArray(b, body.getArgument(0), pointer, kernel.numBuffers);
  Values settings =
      loadArray(b, body.getArgument(1), b.getI32Type(), program::kNumSettings);
  int64_t tasks = 0;
  for (const Part &part : kernel.parts)
    tasks = std::max(tasks, chooseTiling(part).getTasks());
  for (const Part &part : kernel.parts)
    if (failed(emitPart(part, tasks, body, pointers, settings)))
      return failure();
  LLVM::ReturnOp::create(b, ValueRange());
  return program::Kernel{.name = kernel.name, .tasks = tasks};
}
