//===- ControlOps.cpp - Calls, loops, branches and marks ------------------===//

#include "tools/import/stablehlo/Interpreter.h"

#include "dialects/oslo/Source.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

static Results unroll(Call &call) {
  if (!call.b.require(call.op.getNumRegions() == 2,
                      "has no condition and body"))
    return {};
  Results state(call.operands.begin(), call.operands.end());
  while (!call.b.hasComplaint()) {
    Results condition = call.interpreter.run(call.op.getRegion(0), state);
    std::optional<double> goesOn =
        condition.size() == 1 ? getSplat(condition.front()) : std::nullopt;
    if (!call.b.require(goesOn.has_value(),
                        "has a trip count that is not constant; use lax.scan, "
                        "or lax.fori_loop with constant bounds") ||
        *goesOn == 0)
      break;
    state = call.interpreter.run(call.op.getRegion(1), state);
  }
  return state;
}

/// An index out of range takes the last branch. Unless the index is known, all
/// branches are computed.
static Results branch(Call &call, Value index) {
  ArrayBuilder &b = call.b;
  MutableArrayRef<Region> branches = call.op.getRegions();
  if (!b.require(!branches.empty(), "has no branches"))
    return {};
  int64_t last = std::ssize(branches) - 1;
  index = b.cast(index, b.getI32Type());
  if (std::optional<double> known = getSplat(index)) {
    auto taken = static_cast<int64_t>(*known);
    return call.interpreter.run(
        branches[taken < 0 ? last : std::min(taken, last)], {});
  }
  Results results = call.interpreter.run(branches.back(), {});
  for (int64_t number : llvm::seq(last)) {
    Value isTaken = b.unary(
        index, [&](Scalar x) { return x.equals(x.like(double(number))); });
    Results given = call.interpreter.run(branches[number], {});
    for (auto [result, value] : llvm::zip(results, given))
      result = b.where(isTaken, value, result);
  }
  return results;
}

static Results passOn(Call &call) {
  return Results(call.operands.begin(), call.operands.end());
}

/// The name goes in the location, which outlasts the op's rewrites.
static Results nameResult(Call &call) {
  StringRef name = call.text("activation");
  Operation *op = stripViews(call[0]).getDefiningOp();
  if (call.b.require(!name.empty(), "has no name"))
    setGivenName(op, name);
  return call[0];
}

static Results dropOut(Call &call) {
  auto rate = dyn_cast_or_null<FloatAttr>(call.attribute("rate"));
  if (!call.b.require(bool(rate), "has no rate"))
    return {};
  Value input = call.b.toFloat(call[0]);
  return Value(
      DropoutOp::create(call.b, input.getType(), input,
                        APFloat(static_cast<float>(rate.getValueAsDouble())),
                        call.interpreter.takeSite()));
}

void stablehlo::addControlOps(Table &table) {
  table.add("func.call", [](Call &call) {
    return call.interpreter.call(call.attribute("callee"), call.operands);
  });
  table.add("composite", [](Call &call) {
    return call.interpreter.call(call.attribute("decomposition"),
                                 call.operands);
  });
  table.add("while", unroll);
  table.add("case", [](Call &call) { return branch(call, call[0]); });
  table.add("if", [](Call &call) {
    return branch(call, call.b.unary(call[0], [](Scalar x) {
      return x.equals(x.like(0));
    }));
  });
  // The planner chooses the shardings, and the precision.
  table.add("optimization_barrier reduce_precision sdy.sharding_constraint "
            "sdy.reshard custom_call.Sharding",
            passOn);

  // Composites for what StableHLO cannot say.
  table.add("oslo.stop_gradient",
            [](Call &call) { return call.b.stopGradient(call[0]); });
  table.add("oslo.name", nameResult);
  table.add("oslo.dropout", dropOut);
}
