//===- Interpreter.cpp - Runs StableHLO on values of model IR -------------===//

#include "tools/import/stablehlo/Interpreter.h"

#include "tools/import/stablehlo/Paths.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

/// They end endless loops and recursion.
static constexpr int64_t kMaxOps = 300'000;
static constexpr int64_t kMaxDepth = 100;

Results Interpreter::run(Region &region, ArrayRef<Value> arguments) {
  if (!b.require(region.hasOneBlock() && !region.front().empty() &&
                     region.getNumArguments() == arguments.size(),
                 "has a body that is not one block of {0} arguments",
                 arguments.size()) ||
      !b.require(depth < kMaxDepth, "is nested more than {0} deep",
                 kMaxDepth) ||
      !b.require(++translated < kMaxOps, "unrolls to more than {0} ops",
                 kMaxOps) ||
      b.hasComplaint())
    return {};
  llvm::SaveAndRestore nested(depth, depth + 1);
  llvm::SaveAndRestore frame(current);
  Location loc = b.getLoc();
  Block &body = region.front();
  for (auto [argument, value] : llvm::zip_equal(body.getArguments(), arguments))
    values[argument] = value;
  for (Operation &op : llvm::drop_end(body))
    if (op.getNumResults() > 0)
      translate(op);
  b.setLoc(loc);

  Results results;
  for (Value returned : body.back().getOperands())
    if (!b.require(bool(results.emplace_back(values.lookup(returned))),
                   "returns a value that nothing gave"))
      return {};
  return results;
}

Results Interpreter::call(Attribute callee, ArrayRef<Value> arguments) {
  auto name = dyn_cast_or_null<FlatSymbolRefAttr>(callee);
  auto function = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  if (!b.require(bool(function), "calls no function of the module"))
    return {};
  llvm::SaveAndRestore frame(caller, Frame{current.scope, function.getName()});
  return run(function.getBody(), arguments);
}

/// JAX tells functions of one name apart by a suffix, as in "relu_12".
bool Interpreter::isInFunction(StringRef name) const {
  StringRef function = current.function;
  return function.consume_front(name) &&
         (function.empty() || (function.consume_front("_") &&
                               llvm::all_of(function, llvm::isDigit)));
}

/// A composite with no row of its own runs its decomposition.
static std::string getRowName(const Call &call) {
  StringRef name = call.op.getName().getStringRef();
  if (name == "stablehlo.custom_call")
    return "custom_call." + call.text("call_target_name").str();
  if (name == "stablehlo.composite" && Table::get().find(call.text("name")))
    return call.text("name").str();
  return name.str();
}

Results Interpreter::applyRow(Call &call, StringRef name) {
  const Table::Row *row = Table::get().find(name);
  if (!b.require(row, "is not supported"))
    return {};
  bool hasComplex = llvm::any_of(call.op.getOperandTypes(), isComplex) ||
                    llvm::any_of(call.op.getResultTypes(), isComplex);
  Results results = hasComplex ? applyToComplex(call, *row) : (*row)(call);
  b.require(results.size() == call.types.size(), "has {0} results, wanted {1}",
            call.types.size(), results.size());
  for (auto [result, type] : llvm::zip(results, call.types)) {
    if (b.hasComplaint() ||
        !b.require(shapeOf(result) == type.getShape(),
                   "yields {0}, where its operands give {1}",
                   formatExtents(type.getShape()),
                   formatExtents(shapeOf(result))))
      break;
    result = b.cast(result, type.getElementType());
    if (std::optional<double> splat = getSplat(result);
        splat && result.getDefiningOp()->getNumOperands() > 0)
      result = b.splat(type, *splat);
  }
  return results;
}

void Interpreter::translate(Operation &op) {
  ++translated;
  Call call{b, *this, op, {}, {}};
  current = {joinScopes(caller.scope, op.getLoc()), caller.function};
  std::string name = getRowName(call);
  b.enter(current.scope, name);

  bool hasOddOperand = false;
  for (Value operand : op.getOperands()) {
    hasOddOperand |= !translateType(operand.getType());
    if (Value value = values.lookup(operand);
        b.require(bool(value), "uses a value before it is given"))
      call.operands.push_back(value);
  }
  for (Type source : op.getResultTypes()) {
    RankedTensorType type = translateType(source);
    if (!hasOddOperand)
      b.require(bool(type), "yields {0}, which is not supported", source);
    call.types.push_back(type ? type : b.typeOf({}, b.getF32Type()));
  }

  Results results;
  if (!hasOddOperand && !b.hasComplaint())
    results = applyRow(call, name);
  if (hasOddOperand || b.hasComplaint()) {
    std::string problem = b.takeComplaint();
    results.clear();
    for (RankedTensorType type : call.types)
      results.push_back(b.standIn(type, call.operands, problem));
  }
  for (auto [result, value] : llvm::zip_equal(op.getResults(), results))
    values[result] = value;
}
