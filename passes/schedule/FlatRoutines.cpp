//===- FlatRoutines.cpp - Small routines on gradients and state -----------===//

#include "passes/schedule/FlatRoutines.h"

#include "passes/codegen/Fuse.h"
#include "passes/partition/Resharder.h"
#include "passes/schedule/Optimizers.h"

using namespace mlir;
using namespace oslo;

static RankedTensorType getFlatType(Value buffer) {
  return RankedTensorType::get(exec::getBufferBytes(buffer) /
                                   int64_t(sizeof(float)),
                               Float32Type::get(buffer.getContext()));
}

void FlatRoutines::call(ExecBuilder &b, StringRef name, TypeRange types,
                        Attribute variant, ValueRange buffers, Body body) {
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
    routine = program.lower(*function, name).value_or(Routine());
  }
  b.call(routine.op, llvm::map_to_vector(routine.arguments,
                                         [&](Routine::Argument argument) {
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

/// One fusion, since it overwrites what it reads. The arguments are the squared
/// norm, the gradients, the master copy and the moments.
static SmallVector<Value> buildUpdate(TensorBuilder &outer, ValueRange inputs,
                                      Optimizer optimizer, Type computeType) {
  auto body = std::make_unique<Block>();
  for (Value input : inputs)
    body->addArgument(input.getType(), outer.getLoc());
  TensorBuilder b(outer.getLoc(), outer.getContext());
  b.setInsertionPointToEnd(body.get());
  ValueRange arguments = body->getArguments();
  SmallVector<Value> results = applyOptimizer(
      b, optimizer, arguments[0], arguments[1], arguments.drop_front(2));
  if (!computeType.isF32())
    results.push_back(b.convert(results.front(), computeType));
  YieldOp::create(b, results);

  auto fusion = FusionOp::create(outer, ValueRange(results).getTypes(), inputs);
  fusion.getRegion().push_back(body.release());
  SmallVector<Value> written(2);
  llvm::append_range(written, fusion.getResults());
  return written;
}

void FlatRoutines::update(ExecBuilder &b, const OptimizerBuffers &state,
                          Type computeType, Value squaredNorm) {
  SmallVector<Value> buffers{squaredNorm, state.grads, state.master};
  buffers.append(state.moments);
  SmallVector<Type> types(buffers.size(), getFlatType(state.grads));
  types.front() = RankedTensorType::get({}, b.getF32Type());
  buffers.push_back(state.weights);
  call(b, "update", types, TypeAttr::get(computeType), buffers,
       [&](TensorBuilder &t, ValueRange arguments) {
         return buildUpdate(t, arguments, program.getProgram().getOptimizer(),
                            computeType);
       });
}
