//===- Retarget.cpp - From NVVM IR to IR for the host ---------------------===//

#include "test/standins/Retarget.h"

#include "test/standins/Grid.h"
#include "test/standins/Memory.h"
#include "test/standins/Support.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h"

using namespace llvm;

namespace oslo::standins {
namespace {

bool isShared(const Value *value) {
  auto *global = dyn_cast<GlobalVariable>(value);
  return global && global->getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED;
}

/// Empty assembly only keeps the compiler from moving its operands.
void dropEmptyAssembly(Function &function) {
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    auto *call = dyn_cast<CallInst>(&instruction);
    if (!call || !call->isInlineAsm() ||
        !cast<InlineAsm>(call->getCalledOperand())->getAsmString().empty())
      continue;
    Value *same = call->getArgOperand(0);
    if (call->getType()->isStructTy()) {
      same = PoisonValue::get(call->getType());
      for (auto [i, argument] : enumerate(call->args()))
        same = IRBuilder<>(call).CreateInsertValue(same, argument, i);
    }
    call->replaceAllUsesWith(same);
    call->eraseFromParent();
  }
}

/// Null unless `value` is a call that only a GPU could run.
const Intrinsic *intrinsicOf(const Value *value) {
  auto *call = dyn_cast<CallInst>(value);
  if (!call)
    return nullptr;
  auto *assembly = dyn_cast<InlineAsm>(call->getCalledOperand());
  StringRef name =
      assembly ? assembly->getAsmString() : call->getCalledOperand()->getName();
  if (!assembly && !name.starts_with("llvm.nvvm."))
    return nullptr;
  const Intrinsic *intrinsic = findIntrinsic(name);
  if (!intrinsic)
    refuse("'", call->getFunction()->getName().str(), "' uses '", name.str(),
           "', which is not modelled; add it to Intrinsics.cpp");
  return intrinsic;
}

/// Instructions, and all that they name, through any calls.
SetVector<Value *> reachableFrom(Function &kernel) {
  SetVector<Value *> values;
  values.insert(&kernel);
  for (size_t i = 0; i < values.size(); ++i) {
    if (auto *function = dyn_cast<Function>(values[i]))
      values.insert_range(make_pointer_range(instructions(function)));
    else if (auto *user = dyn_cast<User>(values[i]))
      values.insert_range(user->operand_values());
  }
  return values;
}

std::optional<Dim3> readBlock(const Function &kernel, StringRef attribute) {
  if (!kernel.hasFnAttribute(attribute))
    return std::nullopt;
  Dim3 block{1, 1, 1};
  StringRef text = kernel.getFnAttribute(attribute).getValueAsString();
  for (uint32_t &size : block) {
    text.consumeInteger(/*Radix=*/10, size);
    text.consume_front(",");
  }
  return block;
}

/// Turns gathers and masked accesses into plain ones, as the back end does.
void expandMaskedAccesses(Function &function) {
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return TargetIRAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  ScalarizeMaskedMemIntrinPass().run(function, analyses);
}

/// The module's tables are the host's own memory.
std::byte *resolveUnlessInTable(std::byte *pointer, uint64_t bytes,
                                uint64_t alignment, const char *what,
                                uint64_t isInTable) {
  return isInTable ? pointer
                   : resolveInKernel(reinterpret_cast<uint64_t>(pointer), bytes,
                                     alignment, what);
}

class Retargeter {
public:
  explicit Retargeter(Module &module)
      : module(module), layout(module.getDataLayout()), b(module.getContext()) {
  }

  Retargeted run() {
    placeSharedArrays();
    SmallVector<Function *> functions(make_pointer_range(module));
    for (Function *function : functions)
      dropEmptyAssembly(*function);
    for (Function *function : functions)
      if (function->getCallingConv() == CallingConv::PTX_Kernel)
        result.kernels.push_back(describe(*function));
    for (Function *function : functions)
      if (!function->isDeclaration())
        rewrite(*function);
    for (const Kernel &kernel : result.kernels)
      addEntry(kernel);
    for (auto &[global, array] : sharedArrays)
      global->replaceAllUsesWith(ConstantExpr::getIntToPtr(
          b.getInt64(array.address), global->getType()));
    return std::move(result);
  }

private:
  /// All dynamic arrays are one, in slot 0.
  void placeSharedArrays() {
    for (GlobalVariable &global : module.globals()) {
      if (!isShared(&global))
        continue;
      SharedArray &array = sharedArrays[&global];
      array.name = global.getName();
      if (!global.isDeclaration())
        array.bytes = layout.getTypeAllocSize(global.getValueType());
      array.address =
          addressInSlot(Space::Shared, array.bytes ? sharedArrays.size() : 0,
                        layout.getPreferredAlign(&global).value());
    }
  }

  Parameter describe(const Argument &argument) {
    Parameter parameter{layout.getTypeStoreSize(argument.getType())};
    require(parameter.bytes <= sizeof(Word) && !argument.hasByValAttr(),
            "kernel parameters of more than 8 bytes are not modelled");
    parameter.isAccessed =
        argument.getType()->isPointerTy() && !argument.use_empty();
    parameter.isWritten = parameter.isAccessed && !argument.onlyReadsMemory();
    parameter.isNoAlias = argument.hasNoAliasAttr();
    return parameter;
  }

  Kernel describe(Function &function) {
    Kernel kernel;
    kernel.name = function.getName();
    kernel.maxBlock = readBlock(function, "nvvm.maxntid");
    kernel.requiredBlock = readBlock(function, "nvvm.reqntid");
    for (const Argument &argument : function.args())
      kernel.parameters.push_back(describe(argument));
    for (Value *value : reachableFrom(function)) {
      if (isShared(value))
        kernel.sharedArrays.push_back(
            sharedArrays[cast<GlobalVariable>(value)]);
      if (const Intrinsic *intrinsic = intrinsicOf(value))
        kernel.synchronizes |= intrinsic->scope != Scope::Thread;
    }
    return kernel;
  }

  /// By name and not by address, so that the machine code can be cached.
  Value *import(const std::string &name, const void *address) {
    result.symbols[name] = address;
    return module.getOrInsertGlobal(name, b.getInt8Ty());
  }

  template <typename Signature>
  Value *callHost(const char *name, Signature *function, Type *resultType,
                  ArrayRef<Value *> arguments) {
    result.symbols[name] = reinterpret_cast<const void *>(function);
    auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
    return b.CreateCall(
        module.getOrInsertFunction(
            name, FunctionType::get(resultType, types, /*isVarArg=*/false)),
        arguments);
  }

  void rewrite(Function &function) {
    function.setCallingConv(CallingConv::C);
    function.setAttributes({});
    expandMaskedAccesses(function);
    tables.clear();
    for (Value *value : reachableFrom(function))
      if (auto *global = dyn_cast<GlobalVariable>(value);
          global && global->hasInitializer() && !isShared(global))
        tables.push_back(global);
    SmallVector<Instruction *> original(
        make_pointer_range(instructions(function)));
    b.SetInsertPointPastAllocas(&function);
    Value *arguments = b.CreateAlloca(b.getInt64Ty(), b.getInt32(kMaxWords));
    Value *results = b.CreateAlloca(b.getInt64Ty(), b.getInt32(kMaxWords));
    for (Instruction *instruction : original) {
      b.SetInsertPoint(instruction);
      if (const Intrinsic *intrinsic = intrinsicOf(instruction))
        replaceCall(cast<CallInst>(*instruction), *intrinsic, arguments,
                    results);
      else if (instruction->mayReadOrWriteMemory())
        checkAccesses(*instruction);
    }
  }

  void replaceCall(CallInst &call, const Intrinsic &intrinsic, Value *arguments,
                   Value *results) {
    for (auto [i, argument] : enumerate(call.args()))
      b.CreateStore(argument,
                    b.CreateConstGEP1_32(b.getInt64Ty(), arguments, i));
    callHost("standin.call", callIntrinsic, b.getVoidTy(),
             {import("standin." + intrinsic.name, &intrinsic),
              b.getInt64(sites++), arguments, results});
    if (!call.getType()->isVoidTy())
      call.replaceAllUsesWith(b.CreateLoad(call.getType(), results));
    call.eraseFromParent();
  }

  void checkAccesses(Instruction &instruction) {
    auto sizeOf = [&](Type *type) {
      return b.getInt64(layout.getTypeStoreSize(type));
    };
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      return check(load->getOperandUse(0), sizeOf(load->getType()),
                   load->getAlign(), "a load");
    if (auto *store = dyn_cast<StoreInst>(&instruction))
      return check(store->getOperandUse(1), sizeOf(store->getAccessType()),
                   store->getAlign(), "a store");
    if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
      return check(atomic->getOperandUse(0), sizeOf(atomic->getType()),
                   atomic->getAlign(), "an atomic");
    if (auto *copy = dyn_cast<MemTransferInst>(&instruction))
      check(copy->getRawSourceUse(), copy->getLength(),
            copy->getSourceAlign().valueOrOne(), "a load");
    if (auto *fill = dyn_cast<MemIntrinsic>(&instruction))
      return check(fill->getRawDestUse(), fill->getLength(),
                   fill->getDestAlign().valueOrOne(), "a store");

    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    if (call ? !call->isAssumeLikeIntrinsic() : !isa<CallInst>(instruction))
      refuse("'", instruction.getFunction()->getName().str(), "' uses '",
             call ? call->getCalledFunction()->getName().str()
                  : instruction.getOpcodeName(),
             "', which is not modelled; add it to Retarget.cpp");
  }

  /// A thread's locals are the host's own memory.
  static bool isLocal(const Value *pointer) {
    SmallVector<const Value *> objects;
    getUnderlyingObjects(pointer, objects, /*LI=*/nullptr, /*MaxLookup=*/0);
    return all_of(objects, IsaPred<AllocaInst>);
  }

  /// Known only at run time, where one load serves a table and a buffer.
  Value *isInTable(Value *pointer, Value *bytes) {
    Value *first = b.CreatePtrToInt(pointer, b.getInt64Ty());
    Value *found = b.getFalse();
    for (GlobalVariable *table : tables) {
      Value *offset =
          b.CreateSub(first, b.CreatePtrToInt(table, b.getInt64Ty()));
      Value *size = b.getInt64(layout.getTypeAllocSize(table->getValueType()));
      found = b.CreateOr(
          found,
          b.CreateAnd(b.CreateICmpULT(offset, size),
                      b.CreateICmpULE(b.CreateAdd(offset, bytes), size)));
    }
    return b.CreateZExt(found, b.getInt64Ty());
  }

  void check(Use &pointer, Value *bytes, Align alignment, const char *what) {
    bytes = b.CreateZExt(bytes, b.getInt64Ty());
    if (!isLocal(pointer))
      pointer = callHost(
          "standin.resolve", resolveUnlessInTable, pointer->getType(),
          {pointer, bytes, b.getInt64(alignment.value()),
           import(concat("standin.", what), what), isInTable(pointer, bytes)});
  }

  void addEntry(const Kernel &kernel) {
    Function *body = module.getFunction(kernel.name);
    Function *entry = Function::Create(
        FunctionType::get(b.getVoidTy(), b.getPtrTy(), /*isVarArg=*/false),
        GlobalValue::ExternalLinkage, entryName(kernel), module);
    b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", entry));
    SmallVector<Value *> arguments;
    for (auto [i, type] : enumerate(body->getFunctionType()->params()))
      arguments.push_back(b.CreateLoad(
          type, b.CreateConstGEP1_32(b.getInt64Ty(), entry->getArg(0), i)));
    b.CreateCall(body, arguments);
    b.CreateRetVoid();
  }

  /// Enough for the arguments, or the results, of any intrinsic.
  static constexpr unsigned kMaxWords = 40;

  Module &module;
  const DataLayout &layout;
  IRBuilder<> b;
  DenseMap<GlobalVariable *, SharedArray> sharedArrays;
  /// Those that the function being rewritten may read.
  SmallVector<GlobalVariable *> tables;
  uint64_t sites = 0;
  Retargeted result;
};

} // namespace

Retargeted retarget(Module &module) { return Retargeter(module).run(); }

} // namespace oslo::standins
