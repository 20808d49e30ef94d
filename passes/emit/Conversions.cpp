//===- Conversions.cpp - Types and addresses for the runtime --------------===//

#include "passes/emit/Conversions.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace oslo::emit {

// The dialects and the runtime do not include each other, so this is where they
// are held to the same numbers. Kernels and axis sets rely on that too.
#define SAME_CASE(Enum, Case)                                                  \
  static_assert(static_cast<int>(Enum::Case) ==                                \
                static_cast<int>(program::Enum::Case))
#define SAME_OPTIMIZER(Case)                                                   \
  static_assert(static_cast<int>(OptimizerKind::Case) ==                       \
                static_cast<int>(program::Optimizer::Case))
SAME_CASE(Axis, Pipeline);
SAME_CASE(Axis, Data);
SAME_CASE(Axis, Microbatch);
SAME_CASE(Axis, Tensor);
SAME_CASE(Setting, Pipeline);
SAME_CASE(Setting, Data);
SAME_CASE(Setting, Microbatch);
SAME_CASE(Setting, Tensor);
SAME_CASE(Setting, RandomKey);
SAME_CASE(Setting, SiteBase);
SAME_CASE(Setting, Samples);
SAME_CASE(Setting, LearningRate);
SAME_CASE(Setting, WeightDecay);
SAME_CASE(Setting, ClipNorm);
SAME_CASE(Setting, Beta1);
SAME_CASE(Setting, Beta2);
SAME_CASE(Setting, Epsilon);
SAME_CASE(Setting, BiasCorrection1);
SAME_CASE(Setting, BiasCorrection2);
SAME_CASE(Setting, LossScale);
SAME_CASE(Setting, L2Penalty);
SAME_CASE(Setting, Share1);
SAME_CASE(Setting, Share2);
SAME_CASE(Setting, RootEpsilon);
SAME_CASE(Setting, Nesterov);
SAME_CASE(Setting, InitialSum);
SAME_CASE(Setting, TrustLimit);
SAME_CASE(Setting, AlwaysAdapt);
SAME_CASE(Setting, AverageShare);
SAME_OPTIMIZER(Sgd);
SAME_OPTIMIZER(AdamW);
SAME_OPTIMIZER(Adam);
SAME_OPTIMIZER(RmsProp);
SAME_OPTIMIZER(Adagrad);
SAME_OPTIMIZER(Lamb);
SAME_OPTIMIZER(NovoGrad);
SAME_CASE(ParameterRole, Trained);
SAME_CASE(ParameterRole, Frozen);
SAME_CASE(ParameterRole, Buffer);
#undef SAME_CASE
#undef SAME_OPTIMIZER
static_assert(getMaxEnumValForAxis() + 1 == program::kNumAxes);
static_assert(getMaxEnumValForSetting() + 1 == program::kNumSettings);
static_assert(exec::kAlignment == program::kAlignment);

program::Target convert(Target target) {
  switch (target) {
  case Target::Cpu:
    return program::Target::Cpu;
  case Target::Cuda:
    return program::Target::Cuda;
  }
  llvm_unreachable("unknown target");
}

program::Optimizer convert(Optimizer optimizer) {
  return static_cast<program::Optimizer>(optimizer.kind);
}

program::CollectiveKind convert(Collective kind) {
  switch (kind) {
  case Collective::AllReduce:
    return program::CollectiveKind::AllReduce;
  case Collective::AllGather:
    return program::CollectiveKind::AllGather;
  case Collective::ReduceScatter:
    return program::CollectiveKind::ReduceScatter;
  case Collective::AllToAll:
    return program::CollectiveKind::AllToAll;
  case Collective::Permute:
    return program::CollectiveKind::Permute;
  }
  llvm_unreachable("unknown collective");
}

program::Reduction convert(Reduction reduction) {
  switch (reduction) {
  case Reduction::Sum:
    return program::Reduction::Sum;
  case Reduction::Max:
    return program::Reduction::Max;
  }
  llvm_unreachable("unknown reduction");
}

program::ConvolutionKind convert(ConvolutionKind kind) {
  switch (kind) {
  case ConvolutionKind::Forward:
    return program::ConvolutionKind::Forward;
  case ConvolutionKind::Transposed:
    return program::ConvolutionKind::Transposed;
  case ConvolutionKind::Filter:
    return program::ConvolutionKind::Filter;
  }
  llvm_unreachable("unknown kind of convolution");
}

program::Mesh convert(MeshAttr mesh) {
  program::Mesh sizes;
  for (unsigned axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = mesh.getSize(Axis(axis));
  return sizes;
}

program::DType getDType(Type element) {
  using enum program::DType;
  return llvm::TypeSwitch<Type, program::DType>(element)
      .Case([](Float32Type) { return F32; })
      .Case([](BFloat16Type) { return BF16; })
      .Case([](Float16Type) { return F16; })
      .Case([](IntegerType type) { return type.getWidth() == 1 ? Bool : I32; })
      .DefaultUnreachable("the verifiers allow no other element type");
}

program::Sharding getSharding(Type global, LayoutAttr layout, MeshAttr mesh) {
  return {.shape = cast<RankedTensorType>(global).getShape(),
          .localShape = layout.getLocalType(global, mesh).getShape(),
          .splits = layout.getSplits()};
}

program::Ref getRef(Value buffer) {
  using enum program::Ref::Base;
  auto [root, offset] = exec::getOrigin(buffer);
  if (auto argument = dyn_cast<BlockArgument>(root))
    return {.base = Argument,
            .argument = argument.getArgNumber(),
            .offset = static_cast<uint64_t>(offset)};
  offset += *root.getDefiningOp<exec::AllocOp>().getOffset();
  return {.base = exec::isOnHost(root) ? HostPool : Frame,
          .offset = static_cast<uint64_t>(offset)};
}

std::vector<program::Ref> getRefs(ValueRange buffers) {
  std::vector<program::Ref> refs;
  for (Value buffer : buffers)
    refs.push_back(getRef(buffer));
  return refs;
}

} // namespace oslo::emit
