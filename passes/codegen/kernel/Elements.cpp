//===- Elements.cpp - The elements of a kernel's tensors ------------------===//

#include "passes/codegen/kernel/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

Elements::Elements(const Part &part, Target target, Scope &entry,
                   Values pointers, Values settings)
    : part(part), target(target), entry(entry), pointers(std::move(pointers)),
      settings(std::move(settings)) {}

Scope &Elements::getScope(const Index &index) {
  Scope *scope = index.getScope();
  return scope ? *scope : entry;
}

Format Elements::getFormat(Value tensor) const {
  return {getTensorType(tensor).getElementType(), target};
}

Buffer Elements::getBuffer(unsigned number) const {
  return {pointers[number], getFormat(part.buffers[number])};
}

static Index::Key getKey(Value tensor, const Index &index) {
  Index::Key key = index.getKey();
  key.push_back(reinterpret_cast<intptr_t>(tensor.getAsOpaquePointer()));
  return key;
}

Value Elements::get(Value tensor, const Index &index) {
  tensor = skipReshapes(tensor);
  Value &element = getScope(index).elements[getKey(tensor, index)];
  if (!element)
    element = compute(tensor, index);
  return element;
}

void Elements::set(Value tensor, const Index &index, Value value) {
  getScope(index).elements[getKey(tensor, index)] = value;
}

void Elements::setReduced(ReduceOp op, const Index &row, Value value) {
  set(op, row, getFormat(op).round(getScope(row), value));
}

void Elements::reloadBefore(const Phase &phase, const Index &index) {
  for (const Phase &earlier : llvm::make_range(part.phases.begin(), &phase))
    for (auto [tensor, buffer] : earlier.stores)
      set(tensor, index, getBuffer(buffer).load(getScope(index), index));
}

void Elements::whenFilled(Scope &scope, const Index &group,
                          function_ref<void(Scope &, const Index &)> body) {
  if (!part.marks)
    return body(scope, group);
  Value number = group.collapse(scope).value;
  scope.when(scope.isBelow(getFrozen(part.marks, group), INT32_MAX),
             [&](Scope &filled) {
               body(filled, filled.variable(number, part.space.getGroups()));
             });
}

Value Elements::compute(Value tensor, const Index &index) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return getBuffer(argument.getArgNumber()).load(getScope(index), index);
  return TypeSwitch<Operation *, Value>(tensor.getDefiningOp())
      .Case<MapOp, SliceOp, PadOp, ConcatOp, PoolOp, UnpoolOp, IotaOp,
            ConstantOp, GatherOp>([&](auto op) { return compute(op, index); })
      .Default([&](Operation *op) {
        if (succeeded(status))
          status = op->emitOpError(
              "cannot be computed where its kernel uses it; leave the "
              "grouping to --oslo-fuse");
        return getConstant(tensor, 0);
      });
}

Value Elements::getConstant(Value tensor, int64_t value) {
  Type type = getScalarType(tensor.getType());
  if (type.isInteger())
    return entry.integer(type, type.isInteger(1) ? value != 0 : value);
  return getFormat(tensor).round(entry,
                                 entry.constant(FloatAttr::get(type, value)));
}

//===----------------------------------------------------------------------===//
// Maps
//===----------------------------------------------------------------------===//

/// Dimensions that are adjacent in both tensors move as one.
static Index getOperandIndex(StringRef term, Value operand,
                             StringRef resultTerm, Value result, Index index) {
  std::string operandIndices = dropUnitIndices(term, operand);
  std::string resultIndices = dropUnitIndices(resultTerm, result);
  auto getSize = [&](StringRef indices) {
    int64_t size = 1;
    for (char letter : indices)
      size *= getTensorType(result).getDimSize(resultTerm.find(letter));
    return size;
  };

  Index sum;
  for (StringRef rest = operandIndices; !rest.empty();) {
    size_t first = resultIndices.find(rest.front());
    StringRef tail = StringRef(resultIndices).drop_front(first);
    size_t length = llvm::mismatch(rest, tail).first - rest.begin();
    Index run = index.divide(getSize(tail.drop_front(length))).first;
    if (first > 0)
      run = run.divide(getSize(rest.take_front(length))).second;
    rest = rest.drop_front(length);
    sum = sum + run * getSize(rest);
  }
  return sum;
}

/// Integer division traps on x86 where it is undefined, as in an inactive lane.
static void guardDivision(Scope &scope, Operation &op, Values &operands) {
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
                      arith::FloorDivSIOp>(op);
  if (!isSigned && !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return;
  Type type = op.getResult(0).getType();
  Value traps = scope.equals(operands[1], 0);
  if (isSigned) {
    Value isMin =
        scope.equals(operands[0], llvm::minIntN(type.getIntOrFloatBitWidth()));
    traps = scope.apply<arith::OrIOp>(
        traps,
        scope.apply<arith::AndIOp>(scope.equals(operands[1], -1), isMin));
  }
  operands[1] = scope.select(traps, scope.integer(type, 1), operands[1]);
}

/// Clones `op` for vectors if an operand is one.
static Operation *cloneScalarOp(Scope &scope, Operation &op, Values operands) {
  guardDivision(scope, op, operands);
  scope.unify(operands);
  Operation *clone = scope.getBuilder().clone(op);
  clone->setOperands(operands);
  if (!operands.empty())
    for (Value result : clone->getResults())
      result.setType(withElement(operands.front(), result.getType()));
  return clone;
}

/// What a map reads or writes in 16 bits needs no function to the last bit.
static bool mayApproximate(MapOp op) {
  auto isNarrow = [](Type type) {
    return getElementTypeOrSelf(type).getIntOrFloatBitWidth() == 16;
  };
  return isNarrow(op.getType()) ||
         llvm::any_of(op->getOperandTypes(), isNarrow);
}

/// The test for padding, which most of a row need not make.
static bool isKnownBelow(Operation &op,
                         const DenseMap<Value, int64_t> &maxima) {
  auto compare = dyn_cast<arith::CmpIOp>(op);
  APInt limit;
  return compare && compare.getPredicate() == arith::CmpIPredicate::slt &&
         matchPattern(compare.getRhs(), m_ConstantInt(&limit)) &&
         maxima.lookup_or(compare.getLhs(), INT64_MAX) < limit.getSExtValue();
}

Value Elements::compute(MapOp op, const Index &index) {
  Scope &scope = getScope(index);
  Indices indices = op.getParsedIndices();
  IRMapping values;
  DenseMap<Value, int64_t> maxima;
  for (auto [argument, input, term] : llvm::zip(
           op.getBody()->getArguments(), op.getInputs(), indices.operands)) {
    Index at = getOperandIndex(term, input, indices.result, op, index);
    values.map(argument, get(input, at));
    if (input.getDefiningOp<IotaOp>())
      maxima[argument] = at.getMax();
  }

  for (Operation &scalar : op.getBody()->without_terminator()) {
    if (auto setting = dyn_cast<SettingOp>(scalar)) {
      Value word = settings[static_cast<unsigned>(setting.getKind())];
      values.map(setting.getResult(),
                 entry.getBuilder().createOrFold<arith::BitcastOp>(
                     setting.getType(), word));
      continue;
    }
    Values operands =
        llvm::map_to_vector(scalar.getOperands(),
                            [&](Value value) { return values.lookup(value); });
    if (isKnownBelow(scalar, maxima)) {
      Value result = scalar.getResult(0);
      values.map(result, entry.integer(result.getType(), 1));
      continue;
    }
    Operation *clone = cloneScalarOp(scope, scalar, operands);
    if (target == Target::Cuda && isa<math::ExpOp, math::TanhOp>(clone) &&
        mayApproximate(op))
      clone->setAttr("fastmath",
                     arith::FastMathFlagsAttr::get(op.getContext(),
                                                   arith::FastMathFlags::afn));
    values.map(scalar.getResults(), clone->getResults());
  }
  return getFormat(op).round(scope, values.lookup(op.getYielded()));
}

//===----------------------------------------------------------------------===//
// Ops that move elements
//===----------------------------------------------------------------------===//

static std::array<Index, 3> split(const Index &index, Sections sections) {
  auto [rest, inner] = index.divide(sections.inner);
  if (sections.outer == 1)
    return {Index(), rest, inner};
  auto [outer, position] = rest.divide(sections.extent);
  return {outer, position, inner};
}

static Index join(const Index &outer, const Index &position, const Index &inner,
                  Sections sections) {
  return (outer * sections.extent + position) * sections.inner + inner;
}

Value Elements::compute(SliceOp op, const Index &index) {
  Sections whole = Sections::around(op.getInput(), op.getDim());
  int64_t size = op.getType().getDimSize(op.getDim()) * whole.inner;
  auto [outer, rest] = index.divide(size);
  return get(op.getInput(), join(outer, op.getStart(), rest, whole));
}

Value Elements::overlay(Value whole, const Index &index, Value piece,
                        int64_t dim, int64_t start, Value otherwise) {
  Sections outside = Sections::around(whole, dim);
  Sections inside = Sections::around(piece, dim);
  auto [outer, position, inner] = split(index, outside);
  int64_t end = start + inside.extent;
  if (position.getMax() < start || position.getMin() >= end)
    return otherwise;

  Scope &scope = getScope(index);
  Variable shifted = position.collapse(entry);
  shifted.value = scope.add(shifted.value, scope.index(-start));
  shifted.extent = inside.extent;
  auto getPiece = [&](Scope &guarded) {
    shifted.scope = &guarded;
    return get(piece, join(outer, shifted, inner, inside));
  };

  int64_t width = scope.getWidth();
  bool cutsVectors =
      start % width != 0 || (end % width != 0 && end != outside.extent);
  if (shifted.lanes == Lanes::Aligned && cutsVectors)
    shifted.lanes = Lanes::Adjacent;
  if (shifted.lanes == Lanes::Adjacent || shifted.lanes == Lanes::Scattered) {
    Value isInside = scope.isBelow(scope.spread(shifted), inside.extent);
    Scope masked(scope, isInside);
    return scope.select(isInside, getPiece(masked), otherwise);
  }

  auto shape = [&](Scope &in, Value value) {
    return Values{index.isUniform() ? value : in.broadcast(value)};
  };
  Value isInside = scope.isBelow(shifted.value, inside.extent);
  return scope.branch(isInside, shape(scope, otherwise), [&](Scope &guarded) {
    return shape(guarded, getPiece(guarded));
  })[0];
}

Value Elements::compute(PadOp op, const Index &index) {
  return overlay(op, index, op.getInput(), op.getDim(), op.getStart(),
                 getConstant(op, static_cast<int64_t>(op.getFill())));
}

Value Elements::compute(ConcatOp op, const Index &index) {
  Value element = getConstant(op, 0);
  int64_t start = 0;
  for (Value piece : op.getInputs()) {
    element = overlay(op, index, piece, op.getDim(), start, element);
    start += getTensorType(piece).getDimSize(op.getDim());
  }
  return element;
}

Value Elements::compute(IotaOp op, const Index &index) {
  Scope &scope = getScope(index);
  return scope.resize(scope.spread(index.collapse(scope)),
                      scope.getBuilder().getI32Type());
}

/// The kernels of a module share one copy of equal data.
static LLVM::GlobalOp declareData(ModuleOp module, DenseElementsAttr data,
                                  Type stored) {
  if (data.getElementType() != stored)
    data = data.mapValues(stored, [&](const APInt &bit) {
      return bit.zext(stored.getIntOrFloatBitWidth());
    });
  data = data.reshape(RankedTensorType::get(data.getNumElements(), stored));
  unsigned count = 0;
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    if (global.getValueOrNull() == data)
      return global;
    ++count;
  }
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  return LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(stored, data.getNumElements()),
      /*isConstant=*/true, LLVM::Linkage::Internal,
      ("data$" + Twine(count)).str(), data, /*alignment=*/16);
}

Value Elements::compute(ConstantOp op, const Index &index) {
  ImplicitLocOpBuilder &b = entry.getBuilder();
  Format format = getFormat(op);
  LLVM::GlobalOp data = declareData(
      b.getBlock()->getParentOp()->getParentOfType<ModuleOp>(),
      cast<DenseElementsAttr>(op.getValue()), format.getStoredType());
  return Buffer{LLVM::AddressOfOp::create(b, data), format}.load(
      getScope(index), index);
}

/// Which of the positions of a gather or scatter serves entry `lookup` of the
/// section `outer` of `table`.
template <typename Op>
static Index getPositionIndex(Op op, Value table, const Index &outer,
                              const Index &lookup) {
  Sections positions =
      Sections::around(op.getPositions(), op.getBatch(), op.getBatch());
  if (positions.outer == 1)
    return lookup;
  int64_t sharing = Sections::around(table, op.getBatch(), op.getDim()).extent;
  return outer.divide(sharing).first * positions.inner + lookup;
}

/// A map may yield poison, such as a float too large for an integer, and a
/// range check means nothing on that.
Value Elements::getFrozen(Value tensor, const Index &index) {
  Value element = get(tensor, index);
  return LLVM::FreezeOp::create(getScope(index).getBuilder(), element);
}

Value Elements::compute(GatherOp op, const Index &index) {
  int64_t end =
      op.getDim() + op.getPositions().getType().getRank() - op.getBatch();
  Sections table = Sections::around(op.getTable(), op.getDim());
  auto [outer, lookup, inner] =
      split(index, Sections::around(op, op.getDim(), end));

  Index at = getPositionIndex(op, op.getTable(), outer, lookup);
  Scope &scope = getScope(at);
  Value position = getFrozen(op.getPositions(), at);
  Value isValid = scope.isBelow(position, table.extent);
  Variable row = scope.variable(
      scope.select(isValid, scope.toIndex(position), scope.index(0)),
      table.extent);
  if (isa<VectorType>(position.getType()))
    row.lanes = Lanes::Scattered;
  Value element = get(op.getTable(), join(outer, row, inner, table));
  return getScope(index).select(isValid, element, getConstant(op, 0));
}

Value Elements::getPosition(const Index &outer, const Index &update) {
  ScatterOp op = part.scatter;
  return getFrozen(op.getPositions(),
                   getPositionIndex(op, op.getInto(), outer, update));
}

static Value combineBy(Reduction kind, Scope &scope, Value lhs, Value rhs) {
  return kind == Reduction::Sum ? scope.apply<arith::AddFOp>(lhs, rhs)
                                : scope.apply<arith::MaximumFOp>(lhs, rhs);
}

void Elements::applyUpdate(Scope &scope, const Index &outer,
                           const Index &update, const Index &position,
                           const Index &inner) {
  ScatterOp op = part.scatter;
  Buffer table = getBuffer(part.buffers.size() - 1);
  Index at = join(outer, position, inner, getTableSections(op));
  Value given =
      get(op.getUpdates(), join(outer, update, inner, getUpdateSections(op)));
  table.store(scope, at,
              combineBy(op.getKind(), scope, table.load(scope, at), given));
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

Value codegen::getIdentity(Scope &scope, ReduceOp op) {
  return scope.broadcast(scope.constant(scope.getBuilder().getF32FloatAttr(
      op.getKind() == Reduction::Sum ? 0 : -INFINITY)));
}

Value codegen::combine(Scope &scope, ReduceOp op, Value lhs, Value rhs) {
  return combineBy(op.getKind(), scope, lhs, rhs);
}

Value codegen::combineLanes(Scope &scope, ReduceOp op, Value vector) {
  if (scope.getWidth() == 1)
    return vector;
  ImplicitLocOpBuilder &b = scope.getBuilder();
  for (int64_t half = scope.getWidth() / 2; half > 0; half /= 2) {
    auto getHalf = [&](int64_t first) -> Value {
      return vector::ShuffleOp::create(
          b, vector, vector, llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = getHalf(0);
    vector = combine(scope, op, low, getHalf(half));
  }
  return vector::ExtractOp::create(b, vector, int64_t{0});
}
