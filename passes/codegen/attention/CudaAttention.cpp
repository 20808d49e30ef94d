//===- CudaAttention.cpp - Attention kernels for one shape ----------------===//

#include "passes/codegen/attention/CudaAttention.h"

#include "passes/codegen/Ptx.h"
#include "passes/codegen/attention/Tiling.h"
#include "runtime/program/Attention.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::attention;

namespace {

alignas(uint32_t) constexpr unsigned char kBitcode[] = {
#include "passes/codegen/attention/Attention.bc.inc"
};

/// Rows and blocks are counted in 32 bits, with room to round up.
constexpr int64_t kMaxCount = int64_t{1} << 30;

template <typename... Values>
Error unsupported(const char *format, Values... values) {
  return createStringError("attention on CUDA " +
                           formatv(format, values...).str());
}

SmallVector<Role> rolesOf(const program::AttentionShape &shape) {
  if (shape.biasGrad)
    return {Role::QueryGrad, Role::KeyValueGrad, Role::BiasGrad};
  if (shape.backward)
    return {Role::QueryGrad, Role::KeyValueGrad};
  return {Role::Forward};
}

/// As named in device/Attention.cu.
StringRef entryPointOf(Role role) {
  constexpr StringRef names[] = {"forward", "queryGrad", "keyValueGrad",
                                 "biasGrad"};
  return names[static_cast<size_t>(role)];
}

uint64_t countBlocks(const Specialization &spec) {
  if (spec.role == Role::BiasGrad)
    return uint64_t{spec.bias.batch} * spec.bias.heads * spec.bias.group *
           spec.biasStages() * spec.blocksPerHead();
  return uint64_t{spec.batch} * spec.heads * spec.blocksPerHead() *
         spec.slices();
}

void defineSpecialization(Module &module, const Specialization &spec) {
  auto words =
      std::bit_cast<std::array<uint32_t, sizeof(spec) / sizeof(uint32_t)>>(
          spec);
  GlobalVariable *global = module.getGlobalVariable("spec");
  global->replaceInitializer(
      ConstantDataArray::get(module.getContext(), words));
  global->setConstant(true);
  global->setExternallyInitialized(false);
  global->setLinkage(GlobalValue::InternalLinkage);
}

/// Makes the library's functions private helpers, for whichever GPU and PTX
/// version the module is compiled for.
void internalize(Module &module) {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setLinkage(GlobalValue::InternalLinkage);
    function.setComdat(nullptr);
    function.addFnAttr(Attribute::AlwaysInline);
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
  }
}

/// Wraps `body`, which takes an array of all `AttentionBuffer`s and its place
/// in the ring, in the signature that the runtime launches.
void defineKernel(Function &body, const Twine &name, unsigned numBuffers,
                  const Specialization &spec) {
  IRBuilder<> builder(body.getContext());
  SmallVector<Type *> types(numBuffers, builder.getPtrTy());
  types.append(program::kNumSettings, builder.getInt32Ty());
  Function *kernel = Function::Create(
      FunctionType::get(builder.getVoidTy(), types, /*isVarArg=*/false),
      GlobalValue::ExternalLinkage, name, body.getParent());
  kernel->setCallingConv(CallingConv::PTX_Kernel);
  kernel->setConvergent();
  kernel->addFnAttr("nvvm.reqntid", Twine(spec.threads()).str());
  kernel->addFnAttr("nvvm.minctasm", Twine(spec.tiling.blocksPerSm).str());

  builder.SetInsertPoint(BasicBlock::Create(body.getContext(), "", kernel));
  Type *array =
      ArrayType::get(builder.getPtrTy(),
                     to_underlying(program::AttentionBuffer::BiasGrad) + 1);
  Value *buffers = builder.CreateAlloca(array);
  for (unsigned i = 0; i < numBuffers; ++i)
    builder.CreateStore(kernel->getArg(i),
                        builder.CreateConstGEP2_32(array, buffers, 0, i));
  auto getPlace = [&](program::Setting setting) -> Value * {
    if (!spec.inRing())
      return builder.getInt32(0);
    return kernel->getArg(numBuffers + to_underlying(setting));
  };
  builder.CreateCall(&body, {buffers, getPlace(program::Setting::RingRank),
                             getPlace(program::Setting::RingDistance)});
  builder.CreateRetVoid();
}

Expected<std::unique_ptr<Module>> buildModule(const Specialization &spec,
                                              StringRef kernelName,
                                              unsigned numBuffers,
                                              LLVMContext &context) {
  auto module = parseBitcodeFile(
      MemoryBufferRef(toStringRef(ArrayRef(kBitcode)), "attention"), context);
  if (!module)
    return module.takeError();
  defineSpecialization(**module, spec);
  internalize(**module);
  defineKernel(*(*module)->getFunction(entryPointOf(spec.role)), kernelName,
               numBuffers, spec);
  return module;
}

} // namespace

Error oslo::checkCudaAttention(const program::AttentionShape &shape) {
  using program::DType;
  if (!is_contained({DType::F32, DType::BF16, DType::F16}, shape.type))
    return unsupported("needs f32, bf16 or f16 elements, but found integers");
  if (shape.depth < 1 || shape.depth > kMaxDepth)
    return unsupported("needs a head depth from 1 to {0}, but found {1}",
                       kMaxDepth, shape.depth);
  if (!std::isfinite(shape.scale) || shape.scale <= 0)
    return unsupported("needs a positive scale, but found {0}", shape.scale);
  if (!(shape.dropout >= 0 && shape.dropout < 1))
    return unsupported("needs a dropout rate in [0, 1), but found {0}",
                       shape.dropout);
  for (int64_t size : {shape.batch, shape.queries * shape.ringRanks,
                       program::countAllKeys(shape), shape.heads, shape.group})
    if (size < 1 || size > kMaxCount)
      return unsupported("needs sizes from 1 to {0}, but found {1}", kMaxCount,
                         size);
  int64_t rows = std::max(shape.queries, shape.keys) * shape.group;
  if (rows > kMaxCount ||
      shape.batch * shape.heads > kMaxCount / divideCeilSigned(rows, kMmaSide))
    return unsupported("is too large for one launch, with {0} heads of {1} "
                       "rows; use smaller micro-batches",
                       shape.batch * shape.heads, rows);
  if (shape.biasGrad &&
      countBlocks(specialize(shape, Role::BiasGrad)) > kMaxCount)
    return unsupported("cannot train a bias of {0} elements in one launch; "
                       "broadcast it over more dimensions",
                       program::countBiasElements(shape));
  return Error::success();
}

Expected<CudaAttention>
oslo::buildCudaAttention(const program::AttentionShape &shape,
                         StringRef namePrefix, LLVMContext &context,
                         bool forHopper) {
  if (Error error = checkCudaAttention(shape))
    return error;
  CudaAttention result;
  for (Role role : rolesOf(shape)) {
    Specialization spec = specialize(shape, role, forHopper);
    program::Kernel &kernel = result.kernels.emplace_back();
    kernel.name = (namePrefix + "_" + entryPointOf(role)).str();
    kernel.grid[0] = countBlocks(spec);
    kernel.block[0] = spec.threads();
    kernel.dynamicSharedBytes = spec.sharedBytes();

    auto module =
        buildModule(spec, kernel.name, program::countBuffers(shape), context);
    if (!module)
      return module.takeError();
    if (!result.module)
      result.module = std::move(*module);
    else if (Linker::linkModules(*result.module, std::move(*module)))
      return createStringError("cannot link the kernel '" + kernel.name + "'");
  }
  return result;
}

static Expected<std::vector<uint32_t>>
addKernels(const program::AttentionShape &shape, StringRef namePrefix,
           ArrayRef<uint32_t> architectures, bool forHopper,
           program::Code &code) {
  LLVMContext context;
  Expected<CudaAttention> attention =
      buildCudaAttention(shape, namePrefix, context, forHopper);
  if (!attention)
    return attention.takeError();
  Expected<program::CudaModule> module =
      forHopper ? compileHopperModule(*attention->module)
                : compileCudaModule(*attention->module, architectures);
  if (!module)
    return module.takeError();
  std::vector<uint32_t> indices;
  for (program::Kernel &kernel : attention->kernels) {
    kernel.module = code.cudaModules.size();
    indices.push_back(code.kernels.size());
    code.kernels.push_back(std::move(kernel));
  }
  code.cudaModules.push_back(std::move(*module));
  return indices;
}

Expected<std::vector<uint32_t>>
oslo::addCudaAttention(const program::AttentionShape &shape,
                       StringRef namePrefix, ArrayRef<uint32_t> architectures,
                       program::Code &code) {
  auto kernels =
      addKernels(shape, namePrefix, architectures, /*forHopper=*/false, code);
  if (!kernels || !is_contained(architectures, kHopper) || !suitsGroups(shape))
    return kernels;
  auto variants = addKernels(shape, namePrefix, {}, /*forHopper=*/true, code);
  if (!variants)
    return variants;
  for (auto [kernel, variant] : zip_equal(*kernels, *variants))
    code.kernels[kernel].variants[kHopper] = variant;
  return kernels;
}
