//===- Tables.cpp - What the entries of an exec.table stand for -----------===//

#include "dialects/exec/Tables.h"

#include "dialects/oslo/Members.h"

using namespace mlir;

namespace oslo::exec {

SmallVector<ParameterOp> getParameters(TableOp table) {
  Origin start = getOrigin(table.getMaster());
  int64_t end = start.offset + getBufferBytes(table.getMaster());
  SmallVector<ParameterOp> parameters;
  for (auto parameter : table->getBlock()->getOps<ParameterOp>())
    if (auto [root, offset] = getOrigin(parameter.getMaster());
        root == start.root && offset >= start.offset && offset < end)
      parameters.push_back(parameter);
  std::ranges::sort(parameters, {}, [](ParameterOp parameter) {
    return std::pair(getOrigin(parameter.getMaster()).offset,
                     parameter.getFirst());
  });
  return parameters;
}

int64_t getNumEntries(Operation *parameter) {
  auto members = parameter->getAttrOfType<ArrayAttr>(kMembersAttr);
  return members ? int64_t(members.size()) : 1;
}

} // namespace oslo::exec
