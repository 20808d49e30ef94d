//===- ParameterTable.cpp - Parameters within flat buffers ----------------===//

#include "passes/schedule/ParameterTable.h"

#include "dialects/exec/Tables.h"
#include "dialects/oslo/Members.h"
#include "passes/check/Claims.h"

#include <numeric>

using namespace mlir;
using namespace oslo;

/// What the sizes of a parameter's entries are multiples of. The members of a
/// stack lie end to end, and are not aligned as others are.
static int64_t getGrain(ParameterOp parameter, MeshAttr mesh) {
  RankedTensorType local =
      parameter.getLayoutAttr().getLocalType(parameter.getType(), mesh);
  auto padded =
      int64_t(llvm::alignTo(local.getNumElements(), kAlignedElements));
  if (!parameter->hasAttr(kMembersAttr))
    return padded;
  return std::gcd(padded,
                  ShapedType::getNumElements(local.getShape().drop_front()));
}

/// Long rows need few lookups. Slices must hold whole rows, and stay aligned.
static int64_t chooseRow(int64_t grain, int64_t sliceElements) {
  constexpr int64_t kLongest = 4096;
  for (int64_t row = std::min(kLongest, sliceElements); row > kAlignedElements;
       row -= kAlignedElements)
    if (grain % row == 0)
      return row;
  return std::gcd(grain, kAlignedElements);
}

static ParameterTable bindTable(ExecBuilder &b, const StageState &state,
                                PoolRange range, const Cohort *cohort) {
  ParameterTable table{range, cohort};
  int64_t grain = 0;
  for (const Bucket &bucket : state.buckets) {
    if (bucket.pool != range.pool || bucket.offset < range.offset ||
        bucket.offset >= range.offset + range.elements)
      continue;
    int64_t entries = 0;
    grain = std::gcd(grain, bucket.elements);
    for (ParameterOp parameter : bucket.parameters) {
      entries += exec::getNumEntries(parameter);
      grain = std::gcd(grain, getGrain(parameter, state.mesh));
    }
    table.buckets.emplace_back(&bucket, entries);
    table.entries += entries;
  }
  int64_t slice =
      cohort ? cohort->getSliceElements()
             : range.pool->rules.getSliceElements(range.pool->callElements);
  table.rowElements = chooseRow(grain, slice);
  table.sliceElements = slice - slice % table.rowElements;
  auto addColumn = [&] {
    return b.allocPersistent(table.entries * int64_t(sizeof(float)),
                             "table of parameters");
  };
  table.ends = addColumn();
  table.rates = addColumn();
  table.decays = addColumn();
  table.scalarState.resize(
      range.pool->rules.optimizer.getScalarStateNames().size());
  std::ranges::generate(table.scalarState, addColumn);
  Extent master = range.in(range.pool->master);
  exec::TableOp::create(b, b.view(master.buffer, master.offset, master.bytes),
                        table.rowElements, table.ends, table.rates,
                        table.decays, table.scalarState);
  return table;
}

std::vector<ParameterTable> oslo::bindTables(ExecBuilder &b,
                                             const StageState &state) {
  std::vector<ParameterTable> tables;
  for (const Cohort &cohort : state.cohorts) {
    const Pool &pool = *cohort.pool;
    if (!pool.rules.isTrained())
      continue;
    if (pool.rules.optimizer.usesNorms())
      tables.push_back(bindTable(b, state, cohort, &cohort));
    else if (cohort.offset == 0)
      tables.push_back(bindTable(b, state, {&pool, 0, pool.elements}, nullptr));
  }
  return tables;
}

int64_t oslo::getWindow(const ParameterTable &table) {
  int64_t sliceElements = table.sliceElements;
  std::vector<int64_t> touched(
      llvm::divideCeilSigned(table.elements, sliceElements));
  for (auto [bucket, entries] : table.buckets) {
    int64_t start = bucket->offset - table.offset;
    for (int64_t slice = start / sliceElements;
         slice * sliceElements < start + bucket->elements; ++slice)
      touched[slice] += entries;
  }
  return std::ranges::max(touched);
}

static Value claimByParameter(Value map) {
  map.getDefiningOp()->setAttr(kByParameterAttr,
                               UnitAttr::get(map.getContext()));
  return map;
}

// A bisection for the first entry that ends after the row. Padding thus counts
// toward a later entry, to which its zeros add nothing.
Value oslo::findEntries(TensorBuilder &b, Value ends, int64_t rows) {
  Value row = claimByParameter(b.map(b.iota(rows), [](ScalarBuilder &s) {
    return s[0] + s.setting(Setting::SiteBase);
  }));
  Value first = claimByParameter(b.splat(getTensorType(row), 0));
  for (int64_t left = getTensorType(ends).getNumElements(); left > 1;) {
    int64_t half = left / 2;
    left -= half;
    Value last =
        b.map(first, [&](ScalarBuilder &s) { return s[0] + double(half - 1); });
    first = b.map({first, b.gather(ends, last), row}, [&](ScalarBuilder &s) {
      return (s[1] <= s[2]).select(s[0] + double(half), s[0]);
    });
  }
  return first;
}

// A scatter would add the many rows of one parameter one after another.
Value oslo::addByEntry(TensorBuilder &b, Value sums, Value terms, Value ends,
                       int64_t window) {
  Value entries = findEntries(b, ends, getTensorType(terms).getDimSize(1));
  Value first = b.reshape(findEntries(b, ends, /*rows=*/1), {});
  Value picked = b.map("kr,r,w,->kwr", {terms, entries, b.iota(window), first},
                       [](ScalarBuilder &s) {
                         return s[1].equals(s[2] + s[3]).selectOrZero(s[0]);
                       });
  // A position outside the window gives zeros.
  Value positions = b.map({b.iota(getTensorType(sums).getDimSize(1)), first},
                          [](ScalarBuilder &s) { return s[0] - s[1]; });
  return b.add(sums, b.gather(b.reduce(Reduction::Sum, "kwr->kw", picked),
                              positions, /*dim=*/1));
}
