//===- DimClasses.cpp - Dimensions that are split together ----------------===//

#include "passes/partition/DimClasses.h"

#include "dialects/oslo/Samples.h"

using namespace mlir;
using namespace oslo;

DimClasses::DimClasses(ModelOp model) {
  for (CallOp call : getDistinctCalls(model))
    addGraph(getFunction(getSegment(call), Phase::Graph));
  for (Operation &op : *model.getBody())
    for (Value result : op.getResults())
      add(result);
  for (CallOp call : model.getOps<CallOp>())
    addCall(call);

  unsigned samples =
      firstIds[model.isForwardOnly() ? Value(*model.getOps<InputOp>().begin())
                                     : model.getBody()->back().getOperand(0)];
  for (InputOp input : model.getOps<InputOp>())
    classes.join(samples, firstIds[input]);
  for (Value numbers : sampleNumbers)
    classes.join(samples, firstIds[numbers]);
  classes.compress();
  batch = classes[samples];
  describeClasses();
  findSequence(model);
}

void DimClasses::describeClasses() {
  extents.assign(classes.getNumClasses(), INT64_MAX);
  for (auto [value, first] : firstIds)
    for (auto [dim, extent] : llvm::enumerate(getTensorType(value).getShape()))
      extents[classes[first + dim]] =
          std::min(extents[classes[first + dim]], extent);
  kin.grow(classes.getNumClasses());
  for (auto [a, b] : links)
    if (classes[a] != batch && classes[b] != batch)
      kin.join(classes[a], classes[b]);
  kin.compress();
}

SmallVector<DimClass> DimClasses::getKin(DimClass dimClass) const {
  SmallVector<DimClass> list{dimClass};
  for (DimClass other = 0; other < classes.getNumClasses(); ++other)
    if (other != dimClass && kin[other] == kin[dimClass])
      list.push_back(other);
  return list;
}

SmallVector<DimClass> DimClasses::get(Value value) const {
  SmallVector<DimClass> list;
  if (auto first = firstIds.find(value); first != firstIds.end())
    for (int64_t dim = 0; dim < getTensorType(value).getRank(); ++dim)
      list.push_back(classes[first->second + dim]);
  return list;
}

void DimClasses::add(Value value) {
  firstIds[value] = numIds;
  numIds += getTensorType(value).getRank();
  classes.grow(numIds);
}

void DimClasses::join(Value a, Value b) {
  if (isConstant(a) || isConstant(b))
    return;
  for (int64_t dim = 0; dim < getTensorType(a).getRank(); ++dim)
    classes.join(firstIds[a] + dim, firstIds[b] + dim);
}

void DimClasses::addGraph(func::FuncOp graph) {
  for (Value argument : graph.getArguments())
    add(argument);
  for (ShardableOp op : graph.getOps<ShardableOp>()) {
    if (isa<IotaOp>(op) && op->hasAttr(kSampleNumbersAttr))
      sampleNumbers.push_back(op->getResult(0));
    else if (llvm::all_of(op->getOperands(),
                          [&](Value operand) { return isConstant(operand); }))
      continue;
    for (Value result : op->getResults())
      add(result);

    ShardingRule rule = op.getShardingRule();
    llvm::SmallDenseMap<int, unsigned> members;
    auto joinFactors = [&](ValueRange values, ArrayRef<SmallVector<int>> dims) {
      for (auto [value, factors] : llvm::zip_equal(values, dims)) {
        if (isConstant(value))
          continue;
        for (auto [dim, factor] : llvm::enumerate(factors)) {
          unsigned id = firstIds[value] + dim;
          if (factor != ShardingRule::kWhole)
            classes.join(members.try_emplace(factor, id).first->second, id);
        }
      }
    };
    joinFactors(op->getOperands(), rule.operands);
    joinFactors(op->getResults(), rule.results);
    addLinks(op, rule);
  }
}

void DimClasses::addLinks(ShardableOp op, const ShardingRule &rule) {
  for (const ShardingRule::Link &link : rule.links) {
    SmallVector<unsigned> ids;
    for (auto [inResult, tensor, dim] : link)
      if (Value value =
              inResult ? op->getResult(tensor) : op->getOperand(tensor);
          !isConstant(value))
        ids.push_back(firstIds[value] + dim);
    for (unsigned id : ids)
      links.emplace_back(ids.front(), id);
  }
}

void DimClasses::addCall(CallOp call) {
  func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
  for (const Port &port : getPorts(graph))
    if (Value outer = getOuterValue(call, port))
      join(port.value, outer);
    else if (port.kind == PortKind::Output && !isConstant(port.value))
      sampleNumbers.push_back(port.value);
}

SetVector<ParameterOp> DimClasses::getWeights(CallOp call) const {
  func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
  // For each value that is made of parameters alone, which ones.
  DenseMap<Value, SetVector<ParameterOp>> origins;
  for (auto [argument, operand] :
       llvm::zip(graph.getArguments(), call.getInputs()))
    if (auto parameter = operand.getDefiningOp<ParameterOp>())
      origins[argument].insert(parameter);
  auto isMadeOfParameters = [&](Value value) {
    return origins.contains(value);
  };

  SetVector<ParameterOp> weights;
  for (ShardableOp op : graph.getOps<ShardableOp>()) {
    SetVector<ParameterOp> read;
    for (Value operand : op->getOperands())
      read.set_union(origins.lookup(operand));
    if (read.empty())
      continue;
    if (hasSamples(op->getResult(0))) {
      if (appliesWeight(op, isMadeOfParameters))
        weights.set_union(read);
    } else if (llvm::all_of(op->getOperands(), [&](Value operand) {
                 return isMadeOfParameters(operand) || isConstant(operand);
               })) {
      for (Value result : op->getResults())
        origins[result] = read;
    }
  }
  return weights;
}

void DimClasses::findSequence(ModelOp model) {
  DenseSet<DimClass> excluded{batch};
  for (CallOp call : getDistinctCalls(model))
    for (ParameterOp weight : getWeights(call))
      excluded.insert_range(get(weight));

  int64_t longest = 1;
  for (CallOp call : model.getOps<CallOp>()) {
    for (Value edge : call.getInputs()) {
      SmallVector<DimClass> list = get(edge);
      if (!edge.getDefiningOp<CallOp>() || !llvm::is_contained(list, batch) ||
          llvm::is_contained(edges, list))
        continue;
      edges.push_back(list);
      for (auto [dimClass, extent] :
           llvm::zip_equal(list, getTensorType(edge).getShape())) {
        if (extent > longest && !excluded.contains(dimClass)) {
          longest = extent;
          sequence = dimClass;
        }
      }
    }
  }
}
