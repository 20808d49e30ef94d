//===- Update.cpp - The end of a step -------------------------------------===//

#include "passes/schedule/Update.h"

#include "passes/codegen/Fuse.h"
#include "passes/partition/Resharder.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;

namespace {
/// A function on some of a stage's buffers that is called once.
class StepFunction {
public:
  StepFunction(ExecBuilder &stage, ProgramBuilder &program)
      : b(stage.getLoc(), stage.getContext()), stage(stage), program(program),
        function(createFunction(stage.getLoc(), "step")) {
    b.setInsertionPointToEnd(&function->front());
  }

  Value read(Value buffer, Type type) {
    return addArgument(*function, getPort(buffer), type).value;
  }

  void write(Value buffer, Value tensor) {
    results.push_back(getPort(buffer));
    results.back().value = tensor;
  }

  LogicalResult call(const Twine &name) {
    if (results.empty())
      return success();
    setResults(*function, results);
    fuseFunction(*function, program.getProgram().getTarget());
    FailureOr<Routine> routine = program.lower(*function, name);
    if (failed(routine))
      return failure();
    stage.call(routine->op,
               llvm::map_to_vector(routine->arguments,
                                   [&](Routine::Argument argument) {
                                     return buffers[argument.index];
                                   }));
    return success();
  }

  RankedTensorType getFlatType(const Bucket &bucket) {
    return RankedTensorType::get(bucket.elements, b.getF32Type());
  }
  RankedTensorType getScalarType() {
    return RankedTensorType::get({}, b.getF32Type());
  }

  TensorBuilder b;

private:
  Port getPort(Value buffer) {
    if (!llvm::is_contained(buffers, buffer))
      buffers.push_back(buffer);
    return {PortKind::Operand,
            unsigned(llvm::find(buffers, buffer) - buffers.begin())};
  }

  ExecBuilder &stage;
  ProgramBuilder &program;
  OwningOpRef<func::FuncOp> function;
  SmallVector<Value> buffers;
  SmallVector<Port> results;
};
} // namespace

/// The padding of an uneven shard's gradient holds anything. With zeros there,
/// it adds nothing to the norm, and the weights' padding stays zero.
static void clearPadding(StepFunction &f, ExecBuilder &stage,
                         const StageState &state, MeshAttr mesh) {
  Resharder resharder(f.b, mesh);
  for (ParameterOp parameter : state.getParameters()) {
    LayoutAttr layout = parameter.getLayoutAttr();
    for (auto [dim, axes] : llvm::enumerate(layout.getSplits())) {
      int64_t extent = parameter.getType().getDimSize(dim);
      if (!resharder.isPadded(extent, axes))
        continue;
      auto [buffer, offset, bytes] = state.getGrads(parameter);
      Value part = stage.view(buffer, offset, bytes);
      Value grad = f.read(part, layout.getLocalType(parameter.getType(), mesh)
                                    .clone(f.b.getF32Type()));
      f.write(part, resharder.fillPadding(grad, int64_t(dim), extent, axes, 0));
    }
  }
}

/// Each element counts on one rank alone.
static void sumSquares(StepFunction &f, const StageState &state, int64_t stage,
                       MeshAttr mesh) {
  Value total = f.b.splat(f.getScalarType(), 0);
  for (const auto &[key, bucket] : state.buckets) {
    if (key.stages.front() != stage)
      continue;
    Value squares = f.b.map(f.read(bucket.grads, f.getFlatType(bucket)),
                            [](ScalarBuilder &s) { return s[0] * s[0]; });
    total = f.b.add(total, Resharder(f.b, mesh).keepOnFirstRank(
                               f.b.sum(squares), key.replicatedAxes));
  }
  f.write(state.squaredGradNorm, total);
}

/// The new weights, then the new moments, as torch.optim computes them.
static SmallVector<Value> applyOptimizer(TensorBuilder &b, Optimizer optimizer,
                                         Value weights, Value grads,
                                         ValueRange moments) {
  if (optimizer == Optimizer::Sgd)
    return {b.map({weights, grads}, [](ScalarBuilder &s) {
      Scalar step = s[1] + s.setting(Setting::WeightDecay) * s[0];
      return s[0] - s.setting(Setting::LearningRate) * step;
    })};

  auto average = [](Scalar old, Scalar now, Scalar beta) {
    return beta * old + (beta.like(1) - beta) * now;
  };
  Value first = b.map({moments[0], grads}, [&](ScalarBuilder &s) {
    return average(s[0], s[1], s.setting(Setting::Beta1));
  });
  Value second = b.map({moments[1], grads}, [&](ScalarBuilder &s) {
    return average(s[0], s[1] * s[1], s.setting(Setting::Beta2));
  });
  Value updated = b.map({weights, first, second}, [](ScalarBuilder &s) {
    Scalar rate = s.setting(Setting::LearningRate);
    Scalar decay = s.f32(1) - rate * s.setting(Setting::WeightDecay);
    Scalar correction = s.f32(1) / s.setting(Setting::BiasCorrection2);
    Scalar spread =
        (s[2] * correction).apply<math::SqrtOp>() + s.setting(Setting::Epsilon);
    return s[0] * decay -
           rate / s.setting(Setting::BiasCorrection1) * s[1] / spread;
  });
  return {updated, first, second};
}

/// One fusion, since it overwrites all that it reads.
static void updateBucket(StepFunction &f, const Bucket &bucket, Value clipScale,
                         Optimizer optimizer) {
  RankedTensorType flat = f.getFlatType(bucket);
  SmallVector<Value> targets{bucket.grads, bucket.master};
  targets.append(bucket.moments);
  SmallVector<Value> inputs{clipScale};
  for (Value buffer : targets)
    inputs.push_back(f.read(buffer, flat));

  auto body = std::make_unique<Block>();
  for (Value input : inputs)
    body->addArgument(input.getType(), f.b.getLoc());
  TensorBuilder b(f.b.getLoc(), f.b.getContext());
  b.setInsertionPointToEnd(body.get());
  ValueRange arguments = body->getArguments();
  Value clipped = b.map({arguments[1], arguments[0]},
                        [](ScalarBuilder &s) { return s[0] * s[1]; });
  SmallVector<Value> results{b.splat(flat, 0)};
  results.append(applyOptimizer(b, optimizer, arguments[2], clipped,
                                arguments.drop_front(3)));
  if (bucket.compute != bucket.master) {
    targets.push_back(bucket.compute);
    results.push_back(b.convert(results[1], bucket.computeType));
  }
  YieldOp::create(b, results);

  auto fusion = FusionOp::create(f.b, ValueRange(results).getTypes(), inputs);
  fusion.getRegion().push_back(body.release());
  for (auto [buffer, result] : llvm::zip_equal(targets, fusion.getResults()))
    f.write(buffer, result);
}

static void updateAll(StepFunction &f, const StageState &state,
                      Optimizer optimizer) {
  // As torch.nn.utils.clip_grad_norm_ does.
  Value clipScale = f.b.map(
      f.read(state.squaredGradNorm, f.getScalarType()), [](ScalarBuilder &s) {
        Scalar norm = s[0].apply<math::SqrtOp>();
        return (s.setting(Setting::ClipNorm) / (norm + 1e-6)).min(s.f32(1));
      });
  for (const Bucket &bucket : llvm::make_second_range(state.buckets))
    updateBucket(f, bucket, clipScale, optimizer);
}

LogicalResult oslo::buildUpdate(ExecBuilder &b, ProgramBuilder &program,
                                const StageState &state, int64_t stage) {
  MeshAttr mesh = program.getProgram().getMesh();
  std::string prefix = "stage" + std::to_string(stage);

  StepFunction padding(b, program);
  clearPadding(padding, b, state, mesh);
  if (failed(padding.call(prefix + "_clear_padding")))
    return failure();
  for (const auto &[key, bucket] : state.buckets)
    b.allReduce(bucket.grads, key.partialAxes, key.stages);

  StepFunction norm(b, program);
  sumSquares(norm, state, stage, mesh);
  if (failed(norm.call(prefix + "_norm")))
    return failure();
  AxisSet allButTensor = axisBit(Axis::Pipeline) | axisBit(Axis::Data);
  b.allReduce(state.squaredGradNorm,
              mesh.getActive(allButTensor | axisBit(Axis::Tensor)));
  b.allReduce(state.loss, mesh.getActive(allButTensor));

  StepFunction update(b, program);
  updateAll(update, state, program.getProgram().getOptimizer());
  return update.call(prefix + "_update");
}
