//===- RawModel.cpp - A traced model while it is translated ---------------===//

#include "tools/import/RawModel.h"

#include "passes/simplify/Simplify.h"
#include "tools/import/InitialWeights.h"
#include "tools/import/Messages.h"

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
        !isa<InputOp, ParameterOp, UpdateOp>(op))
      op.erase();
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
  eraseDeadOps(terms);
  if (Error error = reportStandIns(model))
    return error;
  if (hasComplaint())
    return makeError("the loss {0}", takeComplaint());
  LossOp::create(*this, terms);
  eraseIdleStops(model);
  if (Error error =
          catchDiagnostic(*getContext(), [&] { return verify(*module); }))
    return error;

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
