//===- Reports.cpp - The results of a forward-only model ------------------===//

#include "passes/autodiff/Reports.h"

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/Logged.h"
#include "dialects/oslo/Samples.h"
#include "passes/autodiff/Expand.h"
#include "passes/autodiff/Loss.h"

using namespace mlir;
using namespace oslo;

static DenseSet<Operation *> findConstants(func::FuncOp graph) {
  DenseSet<Operation *> constants;
  for (Operation &op : graph.front())
    if (llvm::all_of(op.getOperands(), [&](Value operand) {
          return constants.contains(operand.getDefiningOp());
        }))
      constants.insert(&op);
  return constants;
}

static LogicalResult addOutputs(func::FuncOp graph, ArrayAttr records,
                                SmallVector<Port> &results) {
  for (OutputOp output : llvm::to_vector(graph.getOps<OutputOp>())) {
    ArrayRef<Attribute> known =
        records ? records.getValue() : ArrayRef<Attribute>();
    const Attribute *record = llvm::find_if(known, [&](Attribute each) {
      auto fields = dyn_cast<DictionaryAttr>(each);
      return fields && fields.get("name") == output.getNameAttr();
    });
    if (record == known.end())
      return output.emitOpError() << "is not in its model's " << kOutputsAttr;
    // A constant has no dimension that the batch could split.
    Value value = output.getValue();
    TensorBuilder b(output);
    if (findConstants(graph).contains(value.getDefiningOp()))
      value = keepRealSamples(b, value);
    results.push_back(
        {PortKind::Output, unsigned(record - known.begin()), {}, value});
    output.erase();
  }
  return success();
}

static void addMeans(func::FuncOp graph, SmallVector<Attribute> &names,
                     SmallVector<Port> &results) {
  for (MetricOp metric : llvm::to_vector(graph.getOps<MetricOp>())) {
    TensorBuilder b(metric);
    Value weights = weighRealSamples(b, metric.getTerms(), metric.getWeights());
    auto index = unsigned(2 * names.size());
    results.push_back({PortKind::Loss,
                       index,
                       {},
                       sumWeighted(b, metric.getTerms(), weights)});
    results.push_back({PortKind::Loss, index + 1, {}, b.sum(weights)});
    names.push_back(metric.getNameAttr());
    metric.erase();
  }
}

LogicalResult oslo::buildReports(ModelOp model) {
  SmallVector<Attribute> names;
  for (CallOp call : getDistinctCalls(model)) {
    func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
    SmallVector<Port> results = getResults(graph);
    if (isa<YieldOp>(call->getNextNode()))
      results.append(takeCountsFirst(call));
    if (failed(addOutputs(graph, model->getAttrOfType<ArrayAttr>(kOutputsAttr),
                          results)))
      return failure();
    addMeans(graph, names, results);
    setResults(graph, results);
    expandComposites(graph);
  }
  if (!names.empty())
    model->setAttr(kMeansAttr, ArrayAttr::get(model.getContext(), names));
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (!getLogged(parameter))
      parameter.setRole(ParameterRole::Frozen);
  setForm(model, Form::Step);
  return success();
}
