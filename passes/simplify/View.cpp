//===- View.cpp - Transposes and broadcasts that are put off --------------===//

#include "passes/simplify/View.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

std::string oslo::keepIndices(StringRef term, StringRef among) {
  return dropIndices(term, dropIndices(term, among));
}

std::string oslo::dropIndices(StringRef term, StringRef among) {
  std::string rest = term.str();
  llvm::erase_if(rest, [&](char index) { return among.contains(index); });
  return rest;
}

std::string oslo::mergeIndices(StringRef order, StringRef other,
                               bool keepsFirst) {
  std::string merged = order.str();
  size_t first = !order.empty() && (keepsFirst || order[0] == kOnlySample);
  size_t successor = merged.size();
  for (char index : llvm::reverse(other)) {
    if (size_t at = merged.find(index); at != std::string::npos)
      successor = std::max(at, first);
    else
      merged.insert(index == kOnlySample ? 0 : successor, 1, index);
  }
  return merged;
}

//===----------------------------------------------------------------------===//
// IndexSpace
//===----------------------------------------------------------------------===//

std::string IndexSpace::add(ArrayRef<int64_t> shape) {
  std::string term;
  for (int64_t extent : shape) {
    term += next;
    extents[next] = extent;
    next = next + 1 == kOnlySample ? 'A' : char(next + 1);
  }
  return term;
}

void IndexSpace::add(const Named &tensor) {
  for (auto [index, extent] :
       llvm::zip_equal(tensor.term, getTensorType(tensor.value).getShape()))
    extents[index] = extent;
}

SmallVector<int64_t> IndexSpace::getShape(StringRef term) const {
  return llvm::map_to_vector(term,
                             [&](char index) { return extents.at(index); });
}

Named IndexSpace::name(const View &view, StringRef indices) {
  return {view.tensor.value,
          renameIndices(view.tensor.term,
                        Indices::ofRank(int64_t(indices.size())), indices)};
}

View IndexSpace::view(Named tensor, StringRef indices) {
  llvm::erase_if(tensor.term, [&](char index) {
    return index != kOnlySample && extents.at(index) == 1;
  });
  return {{reshapeOnce(b, tensor.value, getShape(tensor.term)),
           renameIndices(tensor.term, indices,
                         Indices::ofRank(int64_t(indices.size())))},
          getShape(indices)};
}

Value IndexSpace::arrange(const Named &tensor, StringRef term) {
  auto getLong = [&](StringRef indices) {
    std::string kept = indices.str();
    llvm::erase_if(kept, [&](char index) { return extents.at(index) == 1; });
    return kept;
  };
  if (!tensor.term.empty() && getLong(tensor.term) == getLong(term))
    return reshapeOnce(b, tensor.value, getShape(term));

  std::string kept = keepIndices(tensor.term, term);
  Expression expression(b.getLoc());
  Value element =
      expression.read({reshapeOnce(b, tensor.value, getShape(kept)), kept},
                      [](MapOp map) { return map.getInputs().empty(); });
  return expression.build(b, element, term,
                          getTensorType(tensor.value).clone(getShape(term)));
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

Value oslo::reshapeOnce(TensorBuilder &b, Value input,
                        ArrayRef<int64_t> shape) {
  if (getTensorType(input).getShape() == shape)
    return input;
  auto earlier = input.getDefiningOp<ReshapeOp>();
  return b.reshape(earlier ? earlier.getInput() : input, shape);
}

namespace {
/// Neighbours before a reshape, and those that hold their elements after it.
struct Group {
  std::string from, to;
};
} // namespace

static SmallVector<Group> findGroups(IndexSpace &space, StringRef from,
                                     StringRef to) {
  SmallVector<Group> groups;
  int64_t fromSize = 1, toSize = 1;
  while (!from.empty() || !to.empty()) {
    bool takesFrom = !from.empty() && fromSize <= toSize;
    StringRef &source = takesFrom ? from : to;
    char index = source.front();
    source = source.drop_front();
    if (space.getExtent(index) == 1)
      continue;
    if (fromSize == toSize)
      groups.emplace_back();
    (takesFrom ? groups.back().from : groups.back().to) += index;
    (takesFrom ? fromSize : toSize) *= space.getExtent(index);
  }
  return groups;
}

View oslo::regroup(TensorBuilder &b, const View &view,
                   ArrayRef<int64_t> shape) {
  IndexSpace space(b);
  std::string from = space.add(view.shape), to = space.add(shape);
  SmallVector<Group> groups = findGroups(space, from, to);

  // Each group goes where the first of its indices is.
  std::string before, after;
  for (char index : view.tensor.term) {
    if (StringRef(before).contains(index))
      continue;
    const Group *group = llvm::find_if(groups, [&](const Group &each) {
      return StringRef(each.from).contains(index);
    });
    before += index == kOnlySample ? std::string{index} : group->from;
    after += index == kOnlySample ? std::string{index} : group->to;
  }
  Value tensor = space.arrange(view.tensor, before);
  return space.view({reshapeOnce(b, tensor, space.getShape(after)), after}, to);
}
