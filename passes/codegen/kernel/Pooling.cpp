//===- Pooling.cpp - The elements of a pooling and of its gradient --------===//
//
// Both loop over the elements of their operand that one result depends on, so
// nothing is scattered, and sums have a fixed order.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Windows.h"
#include "passes/codegen/kernel/Elements.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

namespace {

/// Where one trip of a loop looks along one dimension of the operand.
struct Step {
  /// The position is `index - before`, and may be out of range.
  Index index;
  int64_t before = 0;
  /// The number of the tap that joins it to the result.
  Value tap;
  /// Whether there is such a tap; null if there always is.
  Value hasTap;
};

/// The element of the operand that the innermost trip looks at.
struct Visit {
  Scope &scope;
  /// Only the lanes in which `counts` holds may use it.
  Index index;
  /// Null if it always does.
  Value counts;
  /// Row-major, as an i32.
  Value tap;
};

/// Nests a loop for each dimension along which windows slide.
class WindowLoops {
public:
  using GetStep = function_ref<Step(Scope &, const Window &, const Index &own,
                                    const Index &trip)>;
  using Body = function_ref<Values(const Visit &, const Values &)>;

  template <typename Op>
  WindowLoops(Op op, const Index &index)
      : windows(getWindows(op, op.getTaps())),
        extents(op.getInput().getType().getShape().take_back(windows.size())),
        isUniform(index.isUniform()), outer(index), own(windows.size()) {
    ArrayRef<int64_t> shape = op.getType().getShape().take_back(windows.size());
    for (size_t dim = windows.size(); dim-- > 0;)
      std::tie(outer, own[dim]) = outer.divide(shape[dim]);
  }

  Values run(Scope &scope, const Values &initial,
             function_ref<int64_t(const Window &)> countTrips, GetStep getStep,
             Body body) {
    if (steps.size() == windows.size())
      return carry(scope, visit(scope, initial, body));
    const Window &window = windows[steps.size()];
    return scope.repeat(
        countTrips(window), carry(scope, initial),
        [&](Scope &inner, const Index &trip, const Values &carried) {
          steps.push_back(getStep(inner, window, own[steps.size()], trip));
          Values next = run(inner, carried, countTrips, getStep, body);
          steps.pop_back();
          return next;
        });
  }

private:
  /// What a loop carries keeps one type.
  Values carry(Scope &scope, Values values) const {
    for (Value &value : values)
      value = isUniform ? value : scope.broadcast(value);
    return values;
  }

  Values visit(Scope &scope, const Values &carried, Body body) const;

  Windows windows;
  ArrayRef<int64_t> extents;
  bool isUniform;
  /// The result's index along the dimensions before the windows, and theirs.
  Index outer;
  SmallVector<Index> own;
  SmallVector<Step> steps;
};

} // namespace

static Value both(Scope &scope, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return scope.apply<arith::AndIOp>(lhs, rhs);
}

static Value valueOf(Scope &scope, const Index &index) {
  return scope.spread(index.collapse(scope));
}

/// Where a position is out of range, one that all lanes share is clamped, and
/// any other is masked.
Values WindowLoops::visit(Scope &scope, const Values &carried,
                          Body body) const {
  Value counts, mask, tap = scope.index(0);
  SmallVector<std::optional<Variable>> guarded(steps.size());
  for (auto [step, window, extent, position] :
       llvm::zip_equal(steps, windows, extents, guarded)) {
    tap = scope.add(scope.multiply(tap, window.taps), step.tap);
    counts = both(scope, counts, step.hasTap);
    if (step.before <= 0 && step.index.getMax() - step.before < extent)
      continue;
    Variable shifted = step.index.collapse(scope);
    shifted.value = scope.add(shifted.value, scope.index(-step.before));
    shifted.extent = extent;
    Value isInside = scope.isBelow(scope.spread(shifted), extent);
    counts = both(scope, counts, isInside);
    if (shifted.lanes == Lanes::Equal)
      shifted.value = scope.select(isInside, shifted.value, scope.index(0));
    else
      mask = both(scope, mask, isInside);
    if (shifted.lanes == Lanes::Aligned)
      shifted.lanes = Lanes::Adjacent;
    position = shifted;
  }

  std::optional<Scope> masked;
  Scope &inner = mask ? masked.emplace(scope, mask) : scope;
  Index index = outer;
  for (auto [step, extent, position] :
       llvm::zip_equal(steps, extents, guarded)) {
    if (position)
      position->scope = &inner;
    index = index * extent +
            (position ? Index(*position) : step.index + -step.before);
  }
  tap = scope.resize(tap, scope.getBuilder().getI32Type());
  return body({inner, index, counts, tap}, carried);
}

static Value addIf(Scope &scope, Value condition, Value sum, Value term) {
  Value added = scope.apply<arith::AddFOp>(sum, term);
  return condition ? scope.select(condition, added, sum) : added;
}

/// `best` holds the maximum so far and its tap, which is -1 at first.
static Values keepFirstMaximum(const Visit &visit, Value element,
                               const Values &best) {
  Scope &scope = visit.scope;
  Values pair{element, best[0]};
  scope.unify(pair);
  auto compare = [&](arith::CmpFPredicate predicate, Value rhs) -> Value {
    return arith::CmpFOp::create(scope.getBuilder(), predicate, pair[0], rhs);
  };
  Value isGreater = compare(arith::CmpFPredicate::OGT, pair[1]);
  Value isNan = compare(arith::CmpFPredicate::UNO, pair[0]);
  Value wins = both(
      scope, visit.counts,
      scope.apply<arith::OrIOp>(scope.apply<arith::OrIOp>(isGreater, isNan),
                                scope.equals(best[1], -1)));
  return {scope.select(wins, element, best[0]),
          scope.select(wins, visit.tap, best[1])};
}

Value Elements::compute(PoolOp op, const Index &index) {
  Scope &scope = getScope(index);
  Builder &b = scope.getBuilder();
  bool sums = op.getKind() == PoolKind::Sum;
  Values initial{scope.constant(b.getF32FloatAttr(sums ? 0 : -INFINITY))};
  if (!sums)
    initial.push_back(scope.integer(b.getI32Type(), -1));
  Values results = WindowLoops(op, index).run(
      scope, initial, [](const Window &window) { return window.taps; },
      [](Scope &in, const Window &window, const Index &own, const Index &tap) {
        return Step{own * window.stride + tap * window.dilation, window.padding,
                    valueOf(in, tap), /*hasTap=*/nullptr};
      },
      [&](const Visit &visit, const Values &carried) -> Values {
        Value element = get(op.getInput(), visit.index);
        if (sums)
          return {addIf(visit.scope, visit.counts, carried[0], element)};
        return keepFirstMaximum(visit, element, carried);
      });
  if (op.getKind() == PoolKind::ArgMax)
    return results[1];
  return sums ? getFormat(op).round(scope, results[0]) : results[0];
}

/// One of the windows whose span may hold position `own`, first to last.
static Step findWindow(Scope &scope, const Window &window, const Index &own,
                       const Index &trip) {
  // Whole strides are added, so that no negative number is divided.
  int64_t added = llvm::divideCeilSigned(std::max<int64_t>(-window.padding, 0),
                                         window.stride);
  auto [last, rest] =
      (own + (window.padding + added * window.stride)).divide(window.stride);
  int64_t earlier = window.countOverlapping() - 1;
  Value offset =
      scope.add(valueOf(scope, rest + earlier * window.stride),
                scope.multiply(valueOf(scope, trip), -window.stride));
  Step step{last + trip, added + earlier, offset, /*hasTap=*/nullptr};
  if (window.getSpan() % window.stride != 0)
    step.hasTap = scope.isBelow(offset, window.getSpan());
  if (window.dilation > 1) {
    Value dilation = scope.index(window.dilation);
    step.tap = scope.apply<arith::DivUIOp>(offset, dilation);
    step.hasTap =
        both(scope, step.hasTap,
             scope.equals(scope.apply<arith::RemUIOp>(offset, dilation), 0));
  }
  return step;
}

Value Elements::compute(UnpoolOp op, const Index &index) {
  Scope &scope = getScope(index);
  Values sum = WindowLoops(op, index).run(
      scope, {getConstant(op, 0)},
      [](const Window &window) { return window.countOverlapping(); },
      findWindow,
      [&](const Visit &visit, const Values &carried) -> Values {
        Scope &in = visit.scope;
        Value counts = visit.counts;
        if (Value chosen = op.getChosen()) {
          Value distance =
              in.apply<arith::SubIOp>(get(chosen, visit.index), visit.tap);
          counts = both(in, counts, in.equals(distance, 0));
        }
        return {addIf(in, counts, carried[0], get(op.getInput(), visit.index))};
      });
  return getFormat(op).round(scope, sum[0]);
}
