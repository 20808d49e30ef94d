//===- Deals.cpp - Which block each rank holds ----------------------------===//

#include "passes/check/Deals.h"

#include "dialects/oslo/OsloOps.h"
#include "passes/check/Claims.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace oslo;

Deals::Deals(exec::ProgramOp program) : mesh(program.getMesh()) {
  program.walk([&](exec::CollectiveOp op) {
    if (op.getKind() == Collective::Permute && !op->hasAttr(kHaloAttr))
      ringAxes |= op.getAxes().getValue();
  });
  program.walk([&](exec::AttentionOp op) {
    ringAxes |= op.getRing() ? op.getRing()->getAxes().getValue() : 0;
  });
  ringAxes = mesh.getActive(ringAxes);
  numRanks = mesh.getSize(ringAxes);
  // So that a block which lands on another axis is known as that one's own.
  for (Axis axis : listAxes(ringAxes))
    getOwn(axisBit(axis));
}

int64_t Deals::getStride(Axis axis) const {
  return mesh.getSize(ringAxes & ~(2 * axisBit(axis) - 1));
}

int64_t Deals::getCoordinate(int64_t rank, Axis axis) const {
  return rank / getStride(axis) % mesh.getSize(axis);
}

Deals::Blocks Deals::getOwnBlocks(AxisSet axes) const {
  Blocks blocks(numRanks);
  for (Axis axis : listAxes(axes & ringAxes))
    for (auto [rank, block] : llvm::enumerate(blocks))
      block = block * mesh.getSize(axis) + getCoordinate(int64_t(rank), axis);
  return blocks;
}

std::optional<int64_t> Deals::findDistance(AxisSet home,
                                           const Blocks &blocks) const {
  int64_t size = mesh.getSize(home);
  for (auto [block, own] : llvm::zip_equal(blocks, getOwnBlocks(home)))
    if (block != (own + blocks.front()) % size)
      return std::nullopt;
  return blocks.front();
}

Deal Deals::add(AxisSet home, Blocks blocks) {
  auto [entry, isNew] = numbers.try_emplace(blocks, Deal(entries.size()));
  if (!isNew)
    return entry->second;
  AxisSet axes = 0;
  for (Axis axis : listAxes(ringAxes)) {
    int64_t stride = getStride(axis), size = mesh.getSize(axis);
    for (int64_t rank = 0; rank < numRanks; ++rank)
      if (rank / stride % size > 0 && blocks[rank] != blocks[rank - stride])
        axes |= axisBit(axis);
  }
  std::optional<int64_t> distance = findDistance(home, blocks);
  entries.push_back({home & ringAxes, axes, distance, std::move(blocks)});
  return entry->second;
}

//===----------------------------------------------------------------------===//
// Comparing
//===----------------------------------------------------------------------===//

bool Deals::areApart(Deal a, Deal b) const {
  return mesh.getSize(getHome(a)) == mesh.getSize(getHome(b)) &&
         llvm::equal(at(a).blocks, at(b).blocks, std::not_equal_to());
}

int64_t Deals::countMissing(ArrayRef<Deal> deals) const {
  int64_t size = mesh.getSize(getHome(deals.front()));
  std::vector held(numRanks, llvm::SmallBitVector(size));
  for (Deal deal : deals)
    if (mesh.getSize(getHome(deal)) == size)
      for (auto [own, block] : llvm::zip(held, at(deal).blocks))
        own.set(block);
  int64_t missing = 0;
  for (const llvm::SmallBitVector &own : held)
    missing = std::max<int64_t>(missing, size - own.count());
  return missing;
}

//===----------------------------------------------------------------------===//
// Making
//===----------------------------------------------------------------------===//

Deal Deals::permute(Deal deal, AxisSet axes, ArrayRef<int64_t> sources) {
  if (!(getAxes(deal) & axes))
    return deal;
  // How far each member of a group lies behind the first.
  std::vector<int64_t> offsets{0};
  for (Axis axis : listAxes(mesh.getActive(axes)))
    for (int64_t offset : std::exchange(offsets, {}))
      for (int64_t step : llvm::seq(mesh.getSize(axis)))
        offsets.push_back(offset + step * getStride(axis));

  Blocks blocks(numRanks, -1);
  for (int64_t first = 0; first < numRanks; ++first)
    if (blocks[first] < 0)
      for (auto [offset, source] : llvm::zip_equal(offsets, sources))
        blocks[first + offset] = at(deal).blocks[first + offsets[source]];
  return add(getHome(deal), std::move(blocks));
}

Deal Deals::rotate(Deal deal, int64_t distance) {
  Blocks blocks = at(deal).blocks;
  int64_t size = mesh.getSize(getHome(deal));
  for (int64_t &block : blocks)
    block = llvm::mod(block + distance, size);
  return add(getHome(deal), std::move(blocks));
}

/// Null unless `scalar` is computed from constants and what `coordinate` knows.
static Attribute fold(Value scalar, function_ref<Attribute(Axis)> coordinate) {
  Operation *op = scalar.getDefiningOp();
  if (!op || op->getNumResults() != 1)
    return nullptr;
  if (auto setting = dyn_cast<SettingOp>(op))
    return unsigned(setting.getKind()) < kNumAxes
               ? coordinate(Axis(setting.getKind()))
               : nullptr;
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(fold(operand, coordinate)))
      return nullptr;
  // A fold may rewrite its op, and the checker changes nothing.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed(copy.get()->fold(operands, folded)) || folded.empty())
    return nullptr;
  auto value = dyn_cast<Value>(folded.front());
  return value ? fold(value, coordinate) : cast<Attribute>(folded.front());
}

std::optional<Deal> Deals::evaluate(Value scalar) {
  if (!ringAxes || !scalar.getDefiningOp<arith::RemSIOp>())
    return std::nullopt;
  Type i32 = IntegerType::get(scalar.getContext(), 32);
  AxisSet read = 0;
  Blocks blocks;
  for (int64_t rank = 0; rank < numRanks; ++rank) {
    auto block = dyn_cast_if_present<IntegerAttr>(fold(scalar, [&](Axis axis) {
      read |= mesh.getActive(axisBit(axis));
      return IntegerAttr::get(i32, getCoordinate(rank, axis));
    }));
    if (!block || !read || (read & ~ringAxes))
      return std::nullopt;
    blocks.push_back(block.getInt());
  }
  if (!findDistance(read, blocks))
    return std::nullopt;
  return add(read, std::move(blocks));
}
