//===- Verification.cpp - Checks that the verifiers share -----------------===//

#include "dialects/exec/Verification.h"

#include "dialects/oslo/OsloOps.h"

using namespace mlir;
using namespace oslo;

MeshAttr exec::getMesh(Operation *op) {
  return op->getParentOfType<ProgramOp>().getMesh();
}

LogicalResult exec::verifySize(Operation *op, Type type) {
  constexpr int64_t kMaxBytes = int64_t{1} << 50;
  int64_t bytes = cast<BufferType>(type).getBytes();
  if (bytes < 0 || bytes > kMaxBytes)
    return op->emitOpError() << "has a buffer of " << bytes
                             << " bytes, wanted 0 to " << kMaxBytes;
  return success();
}

LogicalResult exec::verifyAligned(Operation *op, StringRef what,
                                  std::optional<int64_t> bytes) {
  if (bytes && *bytes % kAlignment != 0)
    return op->emitOpError() << "has " << what << " " << *bytes
                             << ", wanted a multiple of " << kAlignment;
  return success();
}

LogicalResult exec::verifyOnDevice(Operation *op) {
  for (auto [index, buffer] : llvm::enumerate(op->getOperands()))
    if (isOnHost(buffer))
      return op->emitOpError() << "has operand " << index
                               << " on the host, wanted it on the device";
  return success();
}

LogicalResult exec::verifyTensor(Operation *op, ArrayRef<int64_t> shape,
                                 Type element) {
  if (!isa<Float32Type, BFloat16Type, Float16Type>(element) &&
      !element.isSignlessInteger(32) && !element.isSignlessInteger(1))
    return op->emitOpError() << "has elements of type " << element
                             << ", wanted f32, bf16, f16, i32 or i1";
  if (llvm::any_of(shape, [](int64_t extent) { return extent < 1; }) ||
      !hasValidShape(RankedTensorType::get(shape, element)))
    return op->emitOpError()
           << "has the shape [" << shape << "], which is empty or too large";
  return success();
}

LogicalResult exec::verifyHolds(Operation *op, const Twine &what, Value buffer,
                                ArrayRef<int64_t> shape, Type element) {
  if (failed(verifyTensor(op, shape, element)))
    return failure();
  auto tensor = RankedTensorType::get(shape, element);
  int64_t wanted = getByteSize(tensor);
  int64_t found = getBufferBytes(buffer);
  if (found < wanted || found > alignBytes(wanted))
    return op->emitOpError() << "has " << found << " bytes for " << what
                             << ", wanted " << wanted << " for " << tensor;
  return success();
}

LogicalResult exec::verifyStages(Operation *op, ArrayRef<int64_t> stages) {
  int64_t count = getMesh(op).getPp();
  for (int64_t stage : stages)
    if (stage < 0 || stage >= count)
      return op->emitOpError()
             << "names stage " << stage << ", wanted 0 to " << count - 1;
  return success();
}
