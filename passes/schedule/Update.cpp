//===- Update.cpp - The end of a step -------------------------------------===//

#include "passes/schedule/Update.h"

#include "passes/check/Claims.h"
#include "passes/schedule/Optimizers.h"
#include "passes/schedule/ParameterTable.h"
#include "passes/schedule/Timeline.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace oslo;

namespace {
/// One of a pool's buffers, and what a pass over it does.
struct Stream {
  Value flat;
  bool isRead = true, isWritten = true;
};
} // namespace

/// Runs `body` on each slice of `range`, on the device, and tells it how many
/// elements came before. Of a stream on the host, the next slice arrives and
/// the last leaves meanwhile.
static void forEachSlice(BodyBuilder &b, PoolRange range, int64_t sliceElements,
                         ArrayRef<Stream> streams,
                         function_ref<void(ValueRange, int64_t)> body) {
  std::vector<SmallVector<Value>> slices(
      llvm::divideCeilSigned(range.elements, sliceElements));
  Timeline timeline(std::ssize(slices));
  for (int64_t slot = 0; slot < std::ssize(slices); ++slot) {
    int64_t done = slot * sliceElements;
    PoolRange slice{range.pool, range.offset + done,
                    std::min(sliceElements, range.elements - done)};
    for (Stream stream : streams) {
      Value stored = b.get(slice.in(stream.flat));
      if (!exec::isOnHost(stored)) {
        slices[slot].push_back(stored);
        continue;
      }
      Value local =
          b.alloc(b.getBufferType(exec::getBufferBytes(stored)), "optimizer");
      slices[slot].push_back(local);
      if (stream.isRead)
        timeline.addCopy(b, stored, local, slot - 1);
      if (stream.isWritten)
        timeline.addCopy(b, local, stored, slot + 1);
    }
  }
  timeline.build(
      b, [&](int64_t slot) { body(slices[slot], slot * sliceElements); });
}

namespace {
class UpdateBuilder {
public:
  UpdateBuilder(BodyBuilder &b, FlatRoutines &routines, const StageState &state,
                int64_t stage)
      : b(b), routines(routines), state(state), stage(stage) {}

  void run();

private:
  /// Sums over `axes` and over the stages of `cohort`.
  void sumOverCopies(Value buffer, AxisSet axes, const Cohort &cohort);
  void completeSums(const Cohort &cohort);
  Value findNorms(const ParameterTable &table);
  void update(const ParameterTable &table);
  void applyChanges(const Pool &pool);

  BodyBuilder &b;
  FlatRoutines &routines;
  const StageState &state;
  int64_t stage;
  DenseMap<const Cohort *, int64_t> numSums;
};
} // namespace

void UpdateBuilder::sumOverCopies(Value buffer, AxisSet axes,
                                  const Cohort &cohort) {
  exec::CollectiveOp sum = b.allReduce(buffer, axes, cohort.stages);
  if (cohort.stages.size() == 1)
    return;
  const Bucket &first =
      *llvm::find_if(state.buckets, [&](const Bucket &bucket) {
        return bucket.pool == cohort.pool && bucket.offset == cohort.offset;
      });
  int64_t name = uint32_t(
      llvm::xxh3_64bits(ParameterOp(first.parameters.front()).getName()));
  sum->setAttr(kMessagesAttr,
               b.getDenseI64ArrayAttr({name, numSums[&cohort]++}));
}

/// What is all on the device is updated at once.
static bool isAllOnDevice(ArrayRef<Stream> streams) {
  return llvm::none_of(
      streams, [](Stream stream) { return exec::isOnHost(stream.flat); });
}

/// In the order of `UpdateSlice::buffers`.
static SmallVector<Stream> getStreams(const Pool &pool) {
  SmallVector<Stream> streams{{pool.sums, /*isRead=*/true, /*isWritten=*/false},
                              {pool.master}};
  for (Value moment : pool.moments)
    streams.push_back({moment});
  return streams;
}

void UpdateBuilder::completeSums(const Cohort &cohort) {
  bool isPartial = cohort.partialAxes || cohort.stages.size() > 1;
  forEachSlice(
      b, cohort, cohort.getSliceElements(),
      Stream{cohort.pool->sums, /*isRead=*/true, /*isWritten=*/isPartial},
      [&](ValueRange slice, int64_t) {
        sumOverCopies(slice.front(), cohort.partialAxes, cohort);
        if (cohort.pool->rules.isTrained() && cohort.stages.front() == stage)
          routines.addSquares(b, state.squaredGradNorm, slice.front(),
                              cohort.replicatedAxes);
      });
}

// One stage speaks for a tied weight, so that its copies keep equal bits.
Value UpdateBuilder::findNorms(const ParameterTable &table) {
  const Cohort &cohort = *table.cohort;
  Optimizer optimizer = cohort.pool->rules.optimizer;
  Value norms = b.alloc(
      b.getBufferType(countNorms(optimizer) * exec::getBufferBytes(table.ends)),
      "norms of parameters");
  exec::ZeroOp::create(b, norms);
  if (cohort.stages.front() == stage) {
    SmallVector<Stream> streams = getStreams(*cohort.pool);
    streams.truncate(countNormReads(optimizer));
    for (Stream &stream : streams)
      stream.isWritten = false;
    int64_t window = getWindow(table);
    forEachSlice(b, table, table.sliceElements, streams,
                 [&](ValueRange slice, int64_t done) {
                   routines.addNorms(b,
                                     {table, done / table.rowElements, slice,
                                      state.squaredGradNorm},
                                     window, norms);
                 });
  }
  sumOverCopies(
      norms, state.mesh.getActive(kStageAxes & ~cohort.replicatedAxes), cohort);
  return norms;
}

void UpdateBuilder::update(const ParameterTable &table) {
  Value whole = table.cohort ? findNorms(table) : nullptr;
  if (!table.scalarState.empty()) {
    routines.updateScalars(b, table, whole, state.squaredGradNorm);
    whole = table.scalarState.front();
  }
  const Pool &pool = *table.pool;
  SmallVector<Stream> streams = getStreams(pool);
  bool hasCopy = pool.rules.hasMasterCopy();
  if (hasCopy)
    streams.push_back({pool.weights, /*isRead=*/false});
  forEachSlice(
      b, table, isAllOnDevice(streams) ? table.elements : table.sliceElements,
      streams, [&](ValueRange slice, int64_t done) {
        routines.update(b,
                        {table, done / table.rowElements,
                         slice.drop_back(hasCopy), state.squaredGradNorm},
                        whole, hasCopy ? slice.back() : slice[1]);
      });
}

void UpdateBuilder::applyChanges(const Pool &pool) {
  PoolRange all{&pool, 0, pool.elements};
  SmallVector<Stream> streams = getStreams(pool);
  forEachSlice(b, all,
               isAllOnDevice(streams)
                   ? pool.elements
                   : pool.rules.getSliceElements(pool.callElements),
               streams, [&](ValueRange slice, int64_t) {
                 routines.applyChanges(b, slice.back(), slice.front());
               });
}

void UpdateBuilder::run() {
  exec::ZeroOp::create(b, state.squaredGradNorm);
  for (const Cohort &cohort : state.cohorts)
    if (cohort.pool->rules.hasSums())
      completeSums(cohort);
  AxisSet stages = axisBit(Axis::Pipeline);
  b.allReduce(state.squaredGradNorm, state.mesh.getActive(stages | kStageAxes));
  b.allReduce(state.loss, state.mesh.getActive(stages | kReplicaAxes));
  for (const ParameterTable &table : state.tables)
    update(table);
  for (const Pool &pool : state.pools)
    if (pool.rules.role == ParameterRole::Buffer)
      applyChanges(pool);
}

void oslo::buildUpdate(BodyBuilder &b, FlatRoutines &routines,
                       const StageState &state, int64_t stage) {
  UpdateBuilder(b, routines, state, stage).run();
}
