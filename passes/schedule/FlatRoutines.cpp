//===- FlatRoutines.cpp - Small routines on gradients and state -----------===//

#include "passes/schedule/FlatRoutines.h"

#include "passes/codegen/fuse/Fuse.h"
#include "passes/partition/Resharder.h"
#include "passes/schedule/Optimizers.h"
#include "passes/schedule/ParameterTable.h"

using namespace mlir;
using namespace oslo;

static RankedTensorType getFlatType(Value buffer) {
  return RankedTensorType::get(exec::getBufferBytes(buffer) /
                                   int64_t(sizeof(float)),
                               Float32Type::get(buffer.getContext()));
}

exec::CallOp FlatRoutines::call(ExecBuilder &b, StringRef name, TypeRange types,
                                Attribute variant, ValueRange buffers,
                                Body body) {
  Routine &routine = routines[{name, b.getTupleType(types), variant}];
  if (!routine) {
    OwningOpRef<func::FuncOp> function = createFunction(b.getLoc(), name);
    for (auto [index, type] : llvm::enumerate(types))
      addArgument(*function, {PortKind::Operand, unsigned(index)}, type);
    TensorBuilder tensors(b.getLoc(), b.getContext());
    tensors.setInsertionPointToEnd(&function->front());
    SmallVector<Port> results;
    for (auto [index, value] :
         llvm::enumerate(body(tensors, function->getArguments())))
      if (value)
        results.push_back({PortKind::Operand, unsigned(index), {}, value});
    setResults(*function, results);
    fuseFunction(*function, program.getProgram().getTarget());
    // Only a function that is not fused can be refused.
    routine = lowerToRoutine(program, *function, name).value_or(Routine());
  }
  return b.call(
      routine.op,
      llvm::map_to_vector(routine.arguments, [&](Routine::Argument argument) {
        return buffers[argument.index];
      }));
}

bool FlatRoutines::isPadded(ParameterOp parameter) {
  MeshAttr mesh = program.getProgram().getMesh();
  LayoutAttr layout = parameter.getLayoutAttr();
  return layout.getLocalType(parameter.getType(), mesh).getNumElements() *
             mesh.getSize(layout.getSplitAxes()) !=
         parameter.getType().getNumElements();
}

void FlatRoutines::clearPadding(ExecBuilder &b, ParameterOp parameter,
                                Value grads) {
  MeshAttr mesh = program.getProgram().getMesh();
  LayoutAttr layout = parameter.getLayoutAttr();
  RankedTensorType global = parameter.getType();
  call(b, "clear_padding",
       layout.getLocalType(global.clone(b.getF32Type()), mesh),
       b.getArrayAttr({layout, TypeAttr::get(global)}), grads,
       [&](TensorBuilder &t, ValueRange arguments) -> SmallVector<Value> {
         Resharder resharder(t, mesh);
         Value cleared = arguments.front();
         for (auto [dim, axes, extent] :
              llvm::enumerate(layout.getSplits(), global.getShape()))
           if (resharder.isPadded(extent, axes))
             cleared =
                 resharder.fillPadding(cleared, int64_t(dim), extent, axes, 0);
         return {cleared};
       });
}

void FlatRoutines::add(ExecBuilder &b, Value total, Value term) {
  Type flat = getFlatType(total);
  call(b, "add_grads", {flat, flat}, nullptr, {total, term},
       [](TensorBuilder &t, ValueRange arguments) -> SmallVector<Value> {
         return {t.add(arguments[0], arguments[1])};
       });
}

void FlatRoutines::applyChanges(ExecBuilder &b, Value values, Value changes) {
  Type flat = getFlatType(values);
  call(b, "apply_changes", {flat, flat}, nullptr, {values, changes},
       [](TensorBuilder &t, ValueRange arguments) -> SmallVector<Value> {
         return {t.map(arguments, [](ScalarBuilder &s) {
           return s[0] + s[1] / s.setting(Setting::Samples).toFloat();
         })};
       });
}

void FlatRoutines::addSquares(ExecBuilder &b, Value total, Value grads,
                              AxisSet replicatedAxes) {
  call(b, "add_squares",
       {RankedTensorType::get({}, b.getF32Type()), getFlatType(grads)},
       b.getAttr<AxesAttr>(replicatedAxes), {total, grads},
       [&](TensorBuilder &t, ValueRange arguments) -> SmallVector<Value> {
         Value squares = t.map(arguments[1], [](ScalarBuilder &s) {
           Scalar grad = s[0] * getUnscaling(s);
           return grad * grad;
         });
         Resharder resharder(t, program.getProgram().getMesh());
         return {t.add(arguments[0], resharder.keepOnFirstRank(
                                         t.sum(squares), replicatedAxes))};
       });
}

//===----------------------------------------------------------------------===//
// The optimizer
//===----------------------------------------------------------------------===//

namespace {
/// The arguments of a routine on a slice. The slice's own buffers follow them,
/// and then `whole` if there is one.
enum SliceArgument : uint8_t { SquaredNorm, Ends, Rates, Decays, Elements };

struct SliceArguments {
  /// `whole` may be null. It has f32s of [kinds, entries].
  SliceArguments(const UpdateSlice &slice, Value whole);

  SmallVector<Value> buffers;
  SmallVector<Type> types;
};
} // namespace

SliceArguments::SliceArguments(const UpdateSlice &slice, Value whole) {
  Builder b(slice.squaredNorm.getContext());
  const ParameterTable &table = slice.table;
  buffers = {slice.squaredNorm, table.ends, table.rates, table.decays};
  types = {RankedTensorType::get({}, b.getF32Type()),
           getFlatType(table.ends).clone(b.getI32Type()),
           getFlatType(table.rates), getFlatType(table.decays)};
  auto addMatrix = [&](Value buffer, int64_t columns) {
    RankedTensorType flat = getFlatType(buffer);
    buffers.push_back(buffer);
    types.push_back(flat.clone({flat.getNumElements() / columns, columns}));
  };
  for (Value buffer : slice.buffers)
    addMatrix(buffer, table.rowElements);
  if (whole)
    addMatrix(whole, table.entries);
}

/// `whole` may be null.
static UpdateOperands lookUp(TensorBuilder &b, ValueRange arguments,
                             size_t numBuffers, Value whole) {
  Value entries = findEntries(b, arguments[Ends],
                              getTensorType(arguments[Elements]).getDimSize(0));
  UpdateOperands operands{arguments[SquaredNorm],
                          b.gather(arguments[Rates], entries),
                          b.gather(arguments[Decays], entries),
                          {},
                          arguments.slice(Elements, numBuffers)};
  for (int64_t kind = 0; whole && kind < getTensorType(whole).getDimSize(0);
       ++kind) {
    Value column = b.reshape(b.slice(whole, /*dim=*/0, kind, /*extent=*/1),
                             getTensorType(whole).getDimSize(1));
    operands.whole.push_back(b.gather(column, entries));
  }
  return operands;
}

void FlatRoutines::addNorms(ExecBuilder &b, const UpdateSlice &slice,
                            int64_t window, Value norms) {
  auto body = [&](TensorBuilder &t, ValueRange arguments) {
    SmallVector<Value> terms =
        getNormed(t, program.getProgram().getOptimizer(),
                  lookUp(t, arguments, slice.buffers.size(), nullptr));
    for (Value &term : terms) {
      Value squares = t.map(term, [](ScalarBuilder &s) { return s[0] * s[0]; });
      term = t.reshape(t.reduce(Reduction::Sum, "rc->r", squares),
                       {1, getTensorType(squares).getDimSize(0)});
    }
    Value all = terms.size() > 1 ? t.concat(terms, /*dim=*/0) : terms.front();
    SmallVector<Value> written(arguments.size());
    written.back() =
        addByEntry(t, arguments.back(), all, arguments[Ends], window);
    return written;
  };
  SliceArguments given(slice, norms);
  call(b, "add_norms", given.types, b.getI64IntegerAttr(window), given.buffers,
       body)
      .setSite(slice.firstRow);
}

void FlatRoutines::updateScalars(ExecBuilder &b, const ParameterTable &table,
                                 Value norms, Value squaredNorm) {
  Type flat = getFlatType(norms);
  call(b, "average_norms",
       {flat, flat, RankedTensorType::get({}, b.getF32Type())}, nullptr,
       {table.scalarState.front(), norms, squaredNorm},
       [](TensorBuilder &t, ValueRange arguments) -> SmallVector<Value> {
         return {averageNorms(t, arguments[2], arguments[1], arguments[0])};
       });
}

/// One fusion, since it overwrites what it reads.
static SmallVector<Value> buildUpdate(TensorBuilder &outer, ValueRange inputs,
                                      Optimizer optimizer, Type computeType) {
  auto body = std::make_unique<Block>();
  for (Value input : inputs)
    body->addArgument(input.getType(), outer.getLoc());
  TensorBuilder b(outer.getLoc(), outer.getContext());
  b.setInsertionPointToEnd(body.get());
  ValueRange arguments = body->getArguments();
  size_t numBuffers = 2 + optimizer.getNumStates();
  SmallVector<Value> results = applyOptimizer(
      b, optimizer,
      lookUp(b, arguments, numBuffers,
             optimizer.usesNorms() ? arguments.back() : nullptr));
  if (!computeType.isF32())
    results.push_back(b.convert(results.front(), computeType));
  YieldOp::create(b, results);

  auto fusion = FusionOp::create(outer, ValueRange(results).getTypes(), inputs);
  fusion.getRegion().push_back(body.release());
  // The gradients and `whole` are only read.
  SmallVector<Value> written(Elements + 1);
  llvm::append_range(written, fusion.getResults());
  if (optimizer.usesNorms())
    written.insert(written.begin() + Elements + numBuffers, Value());
  return written;
}

void FlatRoutines::update(ExecBuilder &b, const UpdateSlice &slice, Value whole,
                          Value weights) {
  Type computeType = slice.table.pool->computeType;
  SliceArguments given(slice, whole);
  given.buffers.push_back(weights);
  call(b, "update", given.types, TypeAttr::get(computeType), given.buffers,
       [&](TensorBuilder &t, ValueRange arguments) {
         return buildUpdate(t, arguments, program.getProgram().getOptimizer(),
                            computeType);
       })
      .setSite(slice.firstRow);
}
