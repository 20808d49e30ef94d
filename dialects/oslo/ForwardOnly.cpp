//===- ForwardOnly.cpp - Models that evaluate or predict ------------------===//

#include "dialects/oslo/ForwardOnly.h"

#include "dialects/oslo/OsloOps.h"

using namespace mlir;
using namespace oslo;

EntryPoint oslo::getEntry(ModelOp model) {
  auto name = model->getAttrOfType<StringAttr>(kEntryAttr);
  return name ? symbolizeEntryPoint(name).value_or(EntryPoint::Train)
              : EntryPoint::Train;
}

bool ModelOp::isForwardOnly() { return getEntry(*this) != EntryPoint::Train; }

SmallVector<ModuleOp> oslo::getFollowers(ModuleOp module) {
  return llvm::to_vector(module.getOps<ModuleOp>());
}

static std::string getAbsenceAttrName(EntryPoint entry) {
  return ("oslo.cannot_" + stringifyEntryPoint(entry)).str();
}

void oslo::setAbsence(ModuleOp module, EntryPoint entry, const Twine &why) {
  module->setAttr(getAbsenceAttrName(entry),
                  StringAttr::get(module.getContext(), why));
}

StringRef oslo::getAbsence(ModuleOp module, EntryPoint entry) {
  auto why = module->getAttrOfType<StringAttr>(getAbsenceAttrName(entry));
  return why ? why.getValue() : "";
}

void oslo::blameTrainingPlan(ModuleOp module, EntryPoint entry,
                             const Twine &why) {
  setAbsence(module, entry,
             why + "; run oslo " + stringifyEntryPoint(entry) +
                 " on the model, which plans for that alone");
}

/// What `op` reports of each sample.
static LogicalResult verifyHasSamples(Operation *op, Value value) {
  RankedTensorType type = getTensorType(value);
  auto model = dyn_cast<ModelOp>(op->getParentOp());
  if (type.getRank() == 0)
    return op->emitOpError("has a scalar, wanted the samples first");
  if (model && type.getDimSize(0) != model.getBatchSize())
    return op->emitOpError() << "has " << type.getDimSize(0)
                             << " samples, wanted " << model.getBatchSize();
  return success();
}

LogicalResult OutputOp::verify() {
  if (failed(verifyHasSamples(*this, getValue())))
    return failure();
  RankedTensorType type = getValue().getType();
  ArrayRef<int64_t> stored = getStored().value_or(type.getShape());
  double elements = 1;
  for (int64_t extent : stored)
    elements *= static_cast<double>(std::max<int64_t>(extent, 0));
  if (stored.empty() || stored.front() != type.getDimSize(0) ||
      elements != static_cast<double>(type.getNumElements()))
    return emitOpError() << "is stored as [" << stored << "], wanted "
                         << type.getNumElements() << " elements in "
                         << type.getDimSize(0) << " samples";
  if (getNextToken() && !getFeeds())
    return emitOpError("is a next token, wanted the input that it feeds");
  return success();
}

LogicalResult MetricOp::verify() {
  if (failed(verifyHasSamples(*this, getTerms())))
    return failure();
  if (getWeights() &&
      getWeights().getType().getShape() != getTerms().getType().getShape())
    return emitOpError() << "has weights of " << getWeights().getType()
                         << " for terms of " << getTerms().getType();
  return success();
}
