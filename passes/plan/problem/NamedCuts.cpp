//===- NamedCuts.cpp - The calls that --cut names -------------------------===//

#include "passes/plan/problem/NamedCuts.h"

#include "dialects/oslo/Members.h"
#include "passes/plan/problem/Trainer.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;
using namespace oslo;

static std::string listNearest(StringRef typed, SmallVector<StringRef> names) {
  constexpr size_t kShown = 3;
  std::ranges::stable_sort(names, {}, [&](StringRef name) {
    return typed.edit_distance_insensitive(name);
  });
  return llvm::join(ArrayRef(names).take_front(kShown), ", ");
}

using Positions = llvm::MapVector<StringRef, size_t>;

static void addModules(Positions &positions, StringRef name, size_t call) {
  for (; !name.empty();
       name = name.contains('.') ? name.rsplit('.').first : "") {
    size_t &first = positions.try_emplace(name, call).first->second;
    first = std::min(first, call);
  }
}

/// The weights that a parameter stands for: itself, unless it is a stack.
static SmallVector<Member> listWeights(ParameterOp parameter) {
  SmallVector<Member> weights = getMembers(parameter);
  if (weights.empty()) {
    weights.push_back({parameter.getNameAttr(), {}});
    if (ArrayAttr aliases = parameter.getAliasesAttr())
      llvm::append_range(weights.back().aliases,
                         aliases.getAsRange<StringAttr>());
  }
  return weights;
}

static Positions listNames(const Problem &problem) {
  Positions positions;
  llvm::MapVector<Operation *, size_t> lastCalls;
  for (auto [position, call] : llvm::enumerate(problem.calls)) {
    for (Value operand : call->getOperands()) {
      if (auto parameter = operand.getDefiningOp<ParameterOp>()) {
        for (const Member &weight : listWeights(parameter))
          addModules(positions, weight.name, position);
        lastCalls[parameter] = position;
      }
    }
  }
  for (auto [op, position] : lastCalls)
    for (const Member &weight : listWeights(cast<ParameterOp>(op)))
      for (StringAttr alias : weight.aliases)
        addModules(positions, alias, position);
  return positions;
}

llvm::Expected<SmallVector<size_t>>
oslo::findNamedCuts(const Problem &problem) {
  Positions positions = listNames(problem);
  std::map<size_t, StringRef> cuts;
  for (StringRef name : problem.request.pins.cuts) {
    const auto *found = positions.find(name);
    if (found == positions.end())
      return llvm::createStringError(
          "--cut '" + name +
          "' names no parameter or module; the nearest are " +
          listNearest(name, llvm::to_vector(positions.keys())));
    if (found->second == 0)
      return llvm::createStringError(
          "--cut '" + name +
          "' is where the model starts, so the stage before it would be empty; "
          "name something later");
    if (!llvm::binary_search(problem.cutPlaces, found->second))
      return problem.request.trainer->refuse(
          "cuts stages between layers, but --cut '" + name +
          "' lies inside one; name the layer");
    StringRef other = cuts.try_emplace(found->second, name).first->second;
    if (other != name)
      return llvm::createStringError(
          "--cut '" + other + "' and '" + name +
          "' start in the same segment, which cannot be cut; drop one");
  }
  return llvm::to_vector_of<size_t>(llvm::make_first_range(cuts));
}
