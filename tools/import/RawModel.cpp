//===- RawModel.cpp - A traced model while it is translated ---------------===//

#include "tools/import/RawModel.h"

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/Source.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Origins.h"
#include "passes/simplify/SampleDims.h"
#include "passes/simplify/Simplify.h"
#include "tools/import/InitialWeights.h"
#include "tools/support/Messages.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
using llvm::Error;

constexpr StringLiteral kProblemAttr = "problem";

static MLIRContext *withDialect(MLIRContext &context) {
  context.loadDialect<OsloDialect>();
  return &context;
}

RawModel::RawModel(MLIRContext &context, StringRef name)
    : ArrayBuilder(UnknownLoc::get(&context), withDialect(context)),
      module(ModuleOp::create(getLoc())) {
  setInsertionPointToEnd(module->getBody());
  model = ModelOp::create(*this, name, ModelOp::kVersion);
  createBlock(&model.getRegion());
}

void RawModel::enter(StringRef modulePath, StringRef sourceOp) {
  setLoc(NameLoc::get(getStringAttr(modulePath),
                      NameLoc::get(getStringAttr(sourceOp))));
}

Value RawModel::input(StringRef name, Dims shape, Type element) {
  return InputOp::create(*this, typeOf(shape, element), name, /*limit=*/nullptr,
                         /*ignored=*/nullptr, /*layout=*/nullptr);
}

ParameterOp RawModel::parameter(StringRef name, Dims shape) {
  return ParameterOp::create(*this, typeOf(shape, getF32Type()), name,
                             APFloat(0.0F), APFloat(0.0F), /*stored=*/nullptr,
                             /*aliases=*/nullptr, /*layout=*/nullptr);
}

void RawModel::setInitial(ParameterOp parameter, double mean,
                          double deviation) {
  parameter.setMean(APFloat(static_cast<float>(mean)));
  parameter.setDeviation(APFloat(static_cast<float>(deviation)));
  initialized.insert(parameter.getNameAttr());
}

void RawModel::output(StringRef name, Value value) {
  OutputOp::create(static_cast<OpBuilder &>(*this), value.getLoc(),
                   getStringAttr(name), value,
                   /*stored=*/nullptr, /*optional=*/nullptr, /*feeds=*/nullptr,
                   /*next_token=*/nullptr);
}

void RawModel::refuseEvaluation(const Twine &why) {
  if (!model->hasAttr(kNoEvaluationAttr))
    model->setAttr(kNoEvaluationAttr, getStringAttr(why));
}

Value RawModel::standIn(RankedTensorType type, ValueRange operands,
                        StringRef problem) {
  auto op = UnrealizedConversionCastOp::create(*this, type, operands);
  op->setAttr(kProblemAttr, getStringAttr(problem));
  return op.getResult(0);
}

void RawModel::eraseDeadOps(Value loss) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*model.getBody())))
    if (op.use_empty() && &op != loss.getDefiningOp() &&
        op.getNumResults() > 0 && !isa<InputOp, ParameterOp>(op))
      op.erase();
}

/// Why evaluation cannot run `op`, which training does not. Empty if it can.
static std::string describeObstacle(Operation *op) {
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return "the model reads '" + parameter.getName().str() +
           "' in evaluation mode alone; use it in training too, or make it a "
           "constant";
  if (auto input = dyn_cast<InputOp>(op))
    return "the model reads the input '" + input.getName().str() +
           "' in evaluation mode alone; use it in training too";
  if (isa<DropoutOp>(op))
    return describeSource(op) + " drops elements in evaluation mode too; give "
                                "it training=self.training, or a rate of 0";
  auto problem = op->getAttrOfType<StringAttr>(kProblemAttr);
  if (!problem || problem.empty())
    return "";
  return "in evaluation mode, " + describeSource(op) + " " + problem.str() +
         "; write it with other ops (docs/importing.md lists those)";
}

/// What only evaluation needs must not keep a model from training.
void RawModel::keepWhatEvaluates() {
  DenseSet<Operation *> training = findTrainingOps(model);
  auto isObstacle = [&](Operation *op) {
    return !training.contains(op) && !describeObstacle(op).empty();
  };
  DenseSet<Operation *> evaluated =
      findOpsOfMode(model, /*isTraining=*/false, llvm::IsaPred<LossOp>);
  for (Operation &op : *model.getBody())
    if (evaluated.contains(&op) && isObstacle(&op))
      refuseEvaluation(describeObstacle(&op));

  bool isRefused = model->hasAttr(kNoEvaluationAttr);
  DenseSet<Operation *> blocked = findDescendants(model, isObstacle);
  Origins origins(model);
  for (OutputOp output : llvm::to_vector(model.getOps<OutputOp>())) {
    ArrayRef<int64_t> shape = shapeOf(output.getValue());
    if (isRefused || blocked.contains(output) || shape.empty() ||
        shape.front() != model.getBatchSize() || llvm::is_contained(shape, 0) ||
        !origins.hasInput(output.getValue()) ||
        !origins.hasParameter(output.getValue()))
      output.erase();
  }
  // A mode that only a dropped output needed is as good as its first operand.
  evaluated = findOpsOfMode(model, /*isTraining=*/false,
                            llvm::IsaPred<LossOp, OutputOp>);
  for (ModeOp mode : model.getOps<ModeOp>())
    if (isRefused || !evaluated.contains(mode))
      mode.replaceAllUsesWith(mode.getTraining());
}

/// A first extent may equal the batch by chance.
void RawModel::keepOutputsOfSamples() {
  auto outputs = llvm::to_vector(model.getOps<OutputOp>());
  if (outputs.empty())
    return;
  SampleDims samples(model);
  for (OutputOp output : outputs)
    if (SmallVector<SampleDim> dims = samples.get(output.getValue());
        !dims.empty() && dims.front().dim != 0)
      output.erase();
}

/// Most are around tables and masks, where they would only hide patterns.
static void eraseIdleStops(ModelOp model) {
  DenseSet<Operation *> trained;
  for (Operation &op : llvm::make_early_inc_range(*model.getBody())) {
    auto parameter = dyn_cast<ParameterOp>(op);
    bool hasGradient = parameter
                           ? parameter.isTrained()
                           : llvm::any_of(op.getOperands(), [&](Value operand) {
                               return trained.contains(operand.getDefiningOp());
                             });
    if (!isa<StopGradientOp>(op)) {
      if (hasGradient)
        trained.insert(&op);
    } else if (!hasGradient) {
      op.replaceAllUsesWith(op.getOperands());
      op.erase();
    }
  }
}

static std::string listModules(ArrayRef<StringRef> paths) {
  constexpr size_t kMaxListed = 3;
  std::string list = llvm::join(paths.take_front(kMaxListed), ", ");
  if (paths.size() > kMaxListed)
    list += llvm::formatv(" and {0} more", paths.size() - kMaxListed);
  return list;
}

static Error reportStandIns(ModelOp model) {
  llvm::MapVector<StringAttr, SetVector<StringRef>> pathsByProblem;
  for (auto op : model.getOps<UnrealizedConversionCastOp>()) {
    StringRef problem = op->getAttrOfType<StringAttr>(kProblemAttr);
    auto path = cast<NameLoc>(op.getLoc());
    StringRef name = cast<NameLoc>(path.getChildLoc()).getName();
    if (!problem.empty())
      pathsByProblem[StringAttr::get(op.getContext(), name + " " + problem)]
          .insert(path.getName().empty() ? "the top module"
                                         : path.getName().getValue());
  }
  if (pathsByProblem.empty())
    return Error::success();
  std::string report = "the model has ops that cannot be imported; write them "
                       "with others (docs/importing.md lists those):";
  for (const auto &[problem, paths] : pathsByProblem)
    report += llvm::formatv("\n  {0} (in {1})", problem.getValue(),
                            listModules(paths.getArrayRef()));
  return llvm::createStringError(report);
}

llvm::Expected<OwningOpRef<ModuleOp>>
RawModel::finish(Value loss, int64_t batch, const ImportOptions &options) {
  setInsertionPointToEnd(model.getBody());
  setLoc(loss.getLoc());
  Value terms = broadcast(reshape(loss, {}), batch);
  // After a complaint, the terms may have any shape.
  if (!hasComplaint()) {
    auto end = LossOp::create(*this, terms);
    keepWhatEvaluates();
    terms = end.getOperand(0);
  }
  eraseDeadOps(terms);
  if (Error error = reportStandIns(model))
    return error;
  if (hasComplaint())
    return makeError("the loss {0}", takeComplaint());
  eraseIdleStops(model);
  if (Error error =
          catchDiagnostic(*getContext(), [&] { return verify(*module); }))
    return error;
  keepOutputsOfSamples();
  eraseDeadOps(terms);

  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    if (initialized.contains(parameter.getNameAttr()))
      continue;
    auto [mean, deviation] = chooseDistribution(parameter);
    setInitial(parameter, mean, deviation);
  }
  if (options.raw)
    return std::move(module);
  PassManager passes(getContext());
  addSimplifyPasses(passes,
                    options.element ? options.element : options.defaultElement);
  if (Error error =
          catchDiagnostic(*getContext(), [&] { return passes.run(*module); }))
    return error;
  return std::move(module);
}
