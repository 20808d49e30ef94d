//===- Reference.cpp - A plain evaluator of primitives --------------------===//

#include "test/unit/codegen/Reference.h"

#include "runtime/support/Float16.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <map>
#include <numeric>

using namespace mlir;
using namespace oslo;
using namespace oslo::test;

double test::roundTo(Type element, double value) {
  if (element.isBF16())
    return float(runtime::BFloat16(float(value)));
  if (element.isF16())
    return float(runtime::Float16(float(value)));
  if (element.isF32())
    return float(value);
  return element.isInteger(1) ? int64_t(value) & 1 : int32_t(int64_t(value));
}

namespace {

using Formula = std::function<double(double, double, double)>;

#define FORMULA(name, expression)                                              \
  {name, [](double a, double b, double c) -> double { return expression; }}
#define UNARY(name) FORMULA("math." #name, std::name(a))

const llvm::StringMap<Formula> kFormulas{
    FORMULA("arith.addf", a + b),
    FORMULA("arith.subf", a - b),
    FORMULA("arith.mulf", a *b),
    FORMULA("arith.divf", a / b),
    FORMULA("arith.negf", -a),
    FORMULA("arith.maximumf", std::max(a, b)),
    FORMULA("arith.minimumf", std::min(a, b)),
    FORMULA("arith.addi", a + b),
    FORMULA("arith.subi", a - b),
    FORMULA("arith.muli", int32_t(uint32_t(int32_t(a)) * uint32_t(int32_t(b)))),
    FORMULA("arith.divsi", std::trunc(a / b)),
    FORMULA("arith.floordivsi", std::floor(a / b)),
    FORMULA("arith.remsi", std::fmod(a, b)),
    FORMULA("arith.andi", int32_t(a) & int32_t(b)),
    FORMULA("arith.xori", int32_t(a) ^ int32_t(b)),
    FORMULA("arith.shrui", uint32_t(int32_t(a)) >> int32_t(b)),
    FORMULA("arith.select", a != 0 ? b : c),
    FORMULA("arith.sitofp", a),
    FORMULA("arith.uitofp", uint32_t(int32_t(a))),
    FORMULA("arith.fptosi", std::trunc(a)),
    FORMULA("math.absf", std::abs(a)),
    FORMULA("math.rsqrt", 1 / std::sqrt(a)),
    FORMULA("math.powf", std::pow(a, b)),
    FORMULA("math.atan2", std::atan2(a, b)),
    FORMULA("math.copysign", std::copysign(a, b)),
    FORMULA("math.roundeven", std::nearbyint(a)),
    UNARY(atan),
    UNARY(ceil),
    UNARY(cos),
    UNARY(erf),
    UNARY(exp),
    UNARY(exp2),
    UNARY(expm1),
    UNARY(floor),
    UNARY(log),
    UNARY(log1p),
    UNARY(log2),
    UNARY(round),
    UNARY(sin),
    UNARY(sqrt),
    UNARY(tan),
    UNARY(tanh),
    UNARY(trunc),
};

Formula always(double value) {
  return [=](double, double, double) { return value; };
}

Formula getFormula(Operation *op, const program::Settings &settings) {
  return TypeSwitch<Operation *, Formula>(op)
      .Case([](arith::ConstantOp op) {
        auto real = dyn_cast<FloatAttr>(op.getValue());
        return always(real ? real.getValueAsDouble()
                           : cast<IntegerAttr>(op.getValue()).getInt());
      })
      .Case([&](SettingOp op) {
        uint32_t word = settings[unsigned(op.getKind())];
        return always(op.getType().isF32() ? double(std::bit_cast<float>(word))
                                           : double(int32_t(word)));
      })
      .Case([](arith::CmpFOp op) {
        return [kind = op.getPredicate()](double a, double b, double) {
          return arith::applyCmpPredicate(kind, APFloat(a), APFloat(b));
        };
      })
      .Case([](arith::CmpIOp op) {
        return [kind = op.getPredicate()](double a, double b, double) {
          return arith::applyCmpPredicate(kind, APInt(32, int64_t(a), true),
                                          APInt(32, int64_t(b), true));
        };
      })
      .Default([](Operation *op) {
        Formula formula = kFormulas.lookup(op->getName().getStringRef());
        if (!formula)
          llvm::reportFatalUsageError("no formula for " +
                                      op->getName().getStringRef());
        return formula;
      });
}

/// For each assignment of the indices of `terms`, visits each tensor's offset.
void forEachPoint(ArrayRef<StringRef> terms, ValueRange tensors,
                  function_ref<void(ArrayRef<int64_t>)> visit) {
  std::map<char, int64_t> extents;
  for (auto [term, tensor] : llvm::zip(terms, tensors))
    for (auto [index, extent] :
         llvm::zip(term, getTensorType(tensor).getShape()))
      extents[index] = extent;
  std::array<int64_t, 128> point{};
  SmallVector<int64_t> offsets(tensors.size());
  auto advance = [&] {
    return llvm::any_of(extents, [&](auto entry) {
      point[entry.first] = (point[entry.first] + 1) % entry.second;
      return point[entry.first] != 0;
    });
  };
  do {
    for (auto [term, offset] : llvm::zip(terms, offsets)) {
      offset = 0;
      for (char index : term)
        offset = offset * extents[index] + point[index];
    }
    visit(offsets);
  } while (advance());
}

/// Over the operands that have a term, then the result.
template <typename Op>
void forEachPoint(Op op, unsigned operands,
                  function_ref<void(ArrayRef<int64_t>)> visit) {
  Indices indices = op.getParsedIndices();
  indices.operands.resize(operands);
  indices.operands.push_back(indices.result);
  SmallVector<Value> tensors(op->getOperands().take_front(operands));
  tensors.push_back(op.getResult());
  forEachPoint(indices.operands, tensors, visit);
}

struct Evaluator {
  void compute(MapOp op, Tensor &result) {
    struct Step {
      Formula formula;
      std::array<size_t, 3> operands{};
      Type type;
    };
    DenseMap<Value, size_t> slots;
    for (BlockArgument argument : op.getBody()->getArguments())
      slots[argument] = argument.getArgNumber();
    std::vector<Step> steps;
    for (Operation &scalar : op.getBody()->without_terminator()) {
      Step &step = steps.emplace_back();
      step.formula = getFormula(&scalar, settings);
      step.type = scalar.getResult(0).getType();
      for (auto [slot, operand] :
           llvm::zip(step.operands, scalar.getOperands()))
        slot = slots.at(operand);
      slots.insert({scalar.getResult(0), slots.size()});
    }
    std::vector<double> scalars(slots.size());
    forEachPoint(op, op.getNumOperands(), [&](ArrayRef<int64_t> at) {
      size_t next = 0;
      for (auto [input, offset] : llvm::zip(op.getInputs(), at))
        scalars[next++] = values[input][offset];
      for (const auto &[formula, from, type] : steps)
        scalars[next++] =
            roundTo(type, formula(scalars[from[0]], scalars[from[1]],
                                  scalars[from[2]]));
      result[at.back()] = scalars[slots.at(op.getYielded())];
    });
  }

  void compute(ContractOp op, Tensor &result) {
    if (op.getInto())
      result = values[op.getInto()];
    forEachPoint(op, 2, [&](ArrayRef<int64_t> at) {
      result[at[2]] += values[op.getLhs()][at[0]] * values[op.getRhs()][at[1]];
    });
  }

  void compute(ReduceOp op, Tensor &result) {
    bool isSum = op.getKind() == Reduction::Sum;
    llvm::fill(result, isSum ? 0 : -INFINITY);
    forEachPoint(op, 1, [&](ArrayRef<int64_t> at) {
      double x = values[op.getInput()][at[0]];
      result[at[1]] = isSum ? result[at[1]] + x : std::max(result[at[1]], x);
    });
  }

  /// Visits the offsets of the elements of `part`, and where they lie in
  /// `whole`. Its dimensions from `dim` on stand for `positions` there, of
  /// which each entry of its first `batch` dimensions has an equal share.
  static void forEachPlace(Value whole, int64_t dim, const Tensor &positions,
                           function_ref<void(int64_t, int64_t)> visit,
                           int64_t batch = 0) {
    ArrayRef<int64_t> shape = getTensorType(whole).getShape();
    int64_t outer = ShapedType::getNumElements(shape.take_front(dim));
    int64_t inner = ShapedType::getNumElements(shape.drop_front(dim + 1));
    int64_t shares = ShapedType::getNumElements(shape.take_front(batch));
    int64_t share = std::ssize(positions) / shares, offset = 0;
    for (int64_t o = 0; o < outer; ++o)
      for (double position :
           ArrayRef(positions).slice(o * shares / outer * share, share))
        for (int64_t i = 0; i < inner; ++i, ++offset)
          if (position >= 0 && position < shape[dim])
            visit(offset, (o * shape[dim] + int64_t(position)) * inner + i);
  }

  static Tensor count(int64_t start, Value tensor, int64_t dim) {
    Tensor numbers(getTensorType(tensor).getDimSize(dim));
    std::iota(numbers.begin(), numbers.end(), start);
    return numbers;
  }

  void pick(Value whole, int64_t dim, const Tensor &positions, Tensor &result,
            int64_t batch = 0) {
    forEachPlace(
        whole, dim, positions,
        [&](int64_t to, int64_t from) { result[to] = values[whole][from]; },
        batch);
  }

  void place(Value part, Value whole, int64_t dim, int64_t start,
             Tensor &result) {
    forEachPlace(
        whole, dim, count(start, part, dim),
        [&](int64_t from, int64_t to) { result[to] = values[part][from]; });
  }

  void compute(ReshapeOp op, Tensor &result) { result = values[op.getInput()]; }
  void compute(IotaOp op, Tensor &result) { result = count(0, op, 0); }
  void compute(ConstantOp op, Tensor &result) {
    for (auto [element, attr] :
         llvm::zip(result, op.getValue().getValues<Attribute>())) {
      auto real = dyn_cast<FloatAttr>(attr);
      element =
          real ? real.getValueAsDouble() : cast<IntegerAttr>(attr).getInt();
    }
  }
  void compute(SliceOp op, Tensor &result) {
    pick(op.getInput(), op.getDim(), count(op.getStart(), op, op.getDim()),
         result);
  }
  void compute(GatherOp op, Tensor &result) {
    pick(op.getTable(), op.getDim(), values[op.getPositions()], result,
         op.getBatch());
  }
  void compute(PadOp op, Tensor &result) {
    llvm::fill(result, int64_t(op.getFill()));
    place(op.getInput(), op, op.getDim(), op.getStart(), result);
  }
  void compute(ConcatOp op, Tensor &result) {
    int64_t start = 0;
    for (Value part : op.getInputs()) {
      place(part, op, op.getDim(), start, result);
      start += getTensorType(part).getDimSize(op.getDim());
    }
  }
  void compute(ScatterOp op, Tensor &result) {
    bool isSum = op.getKind() == Reduction::Sum;
    llvm::fill(result, isSum ? 0 : -INFINITY);
    if (op.getInto())
      result = values[op.getInto()];
    forEachPlace(
        op->getResult(0), op.getDim(), values[op.getPositions()],
        [&](int64_t from, int64_t to) {
          double x = values[op.getUpdates()][from];
          result[to] = isSum ? result[to] + x : std::max(result[to], x);
        },
        op.getBatch());
  }

  const program::Settings &settings;
  DenseMap<Value, Tensor> values;
};

} // namespace

std::vector<Tensor> test::evaluate(Block &body, std::vector<Tensor> arguments,
                                   const program::Settings &settings) {
  Evaluator evaluator{settings, DenseMap<Value, Tensor>()};
  for (auto [argument, tensor] :
       llvm::zip_equal(body.getArguments(), arguments))
    evaluator.values[argument] = tensor;
  for (Operation &op : body.without_terminator()) {
    RankedTensorType type = getTensorType(op.getResult(0));
    Tensor result(type.getNumElements());
    TypeSwitch<Operation *>(&op)
        .Case<MapOp, ContractOp, ReduceOp, ReshapeOp, IotaOp, SliceOp, GatherOp,
              PadOp, ConcatOp, ConstantOp, ScatterOp>(
            [&](auto primitive) { evaluator.compute(primitive, result); })
        .DefaultUnreachable("not a primitive");
    for (double &element : result)
      element = roundTo(type.getElementType(), element);
    evaluator.values[op.getResult(0)] = std::move(result);
  }
  std::vector<Tensor> results;
  for (Value value : body.back().getOperands())
    results.push_back(evaluator.values[value]);
  return results;
}
