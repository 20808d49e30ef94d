//===- ExecBuilder.cpp - Short ways to build exec ops ---------------------===//

#include "passes/schedule/ExecBuilder.h"

using namespace mlir;
using namespace oslo;

ExecBuilder::ExecBuilder(Operation *scope)
    : ImplicitLocOpBuilder(scope->getLoc(), scope->getContext()) {
  Region &body = scope->getRegion(0);
  setInsertionPointToEnd(body.empty() ? &body.emplaceBlock() : &body.front());
}

Value ExecBuilder::alloc(Type buffer, StringRef purpose) {
  return exec::AllocOp::create(*this, buffer, /*persistent=*/false,
                               purpose.empty() ? nullptr
                                               : getStringAttr(purpose),
                               /*offset=*/nullptr);
}

Value ExecBuilder::allocPersistent(int64_t bytes, StringRef purpose,
                                   bool host) {
  Value buffer = alloc(getBufferType(bytes, host), purpose);
  buffer.getDefiningOp<exec::AllocOp>().setPersistent(true);
  return buffer;
}

Value ExecBuilder::view(Value buffer, int64_t offset, int64_t bytes) {
  if (bytes == exec::getBufferBytes(buffer))
    return buffer;
  return exec::ViewOp::create(
      *this, getBufferType(bytes, exec::isOnHost(buffer)), buffer, offset);
}

exec::CallOp ExecBuilder::call(exec::RoutineOp callee, ValueRange buffers) {
  return exec::CallOp::create(*this, callee.getSymName(), buffers,
                              /*microbatch=*/nullptr, /*site=*/nullptr,
                              /*frame=*/nullptr);
}

exec::CollectiveOp ExecBuilder::allReduce(Value buffer, AxisSet axes,
                                          ArrayRef<int64_t> stages) {
  if (stages.size() > 1)
    axes |= axisBit(Axis::Pipeline);
  if (!axes)
    return nullptr;
  return exec::CollectiveOp::create(
      *this, /*event=*/Type(), Collective::AllReduce, Reduction::Sum,
      AxesAttr::get(getContext(), axes),
      stages.size() > 1 ? getDenseI64ArrayAttr(stages) : nullptr, getF32Type(),
      /*blocks=*/1, exec::getBufferBytes(buffer) / sizeof(float), buffer,
      buffer, /*sources=*/nullptr);
}

Value ExecBuilder::startCopy(Value source, Value destination) {
  return exec::CopyOp::create(*this, getType<exec::EventType>(), source,
                              destination);
}

Value ExecBuilder::startCollective(Collective kind, AxisSet axes, Type element,
                                   Value source, Value destination) {
  int64_t bytes =
      std::min(exec::getBufferBytes(source), exec::getBufferBytes(destination));
  return exec::CollectiveOp::create(
             *this, getType<exec::EventType>(), kind, Reduction::Sum,
             AxesAttr::get(getContext(), axes), /*stages=*/nullptr, element,
             /*blocks=*/1, bytes / (element.getIntOrFloatBitWidth() / 8),
             source, destination, /*sources=*/nullptr)
      .getEvent();
}

void ExecBuilder::await(ValueRange events) {
  for (Value event : events)
    exec::AwaitOp::create(*this, event);
}
