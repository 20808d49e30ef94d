//===- Module.cpp - A cubin or PTX, run from its NVVM IR ------------------===//

#include "test/standins/Module.h"

#include "passes/codegen/KeptNvvm.h"
#include "runtime/support/Float16.h"
#include "test/standins/Retarget.h"
#include "test/standins/Support.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

namespace oslo::standins {

using llvm::MemoryBuffer;
namespace elf = llvm::ELF;
namespace orc = llvm::orc;

static const llvm::ExitOnError exitOnError("stand-in: ");

/// PTX ends in a zero, and a cubin in its tables of sections and segments.
static std::string_view extentOf(const void *image) {
  const char *bytes = static_cast<const char *>(image);
  if (std::strncmp(bytes, elf::ElfMagic, std::strlen(elf::ElfMagic)) != 0)
    return bytes;
  elf::Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof(header));
  return {bytes,
          std::max(header.e_shoff + header.e_shnum * header.e_shentsize,
                   header.e_phoff + header.e_phnum * header.e_phentsize)};
}

/// x86's back end calls this, and older C libraries lack it. It wants the
/// result in the low bits of a float's register.
static float truncateToBFloat16(float value) {
  return std::bit_cast<float>(uint32_t{runtime::BFloat16(value).bits});
}

static std::unique_ptr<MemoryBuffer>
compileOrReuse(llvm::Module &module, llvm::TargetMachine &machine,
               const std::string &folder) {
  std::string key = machine.getTargetFeatureString().str();
  llvm::raw_string_ostream os(key);
  llvm::WriteBitcodeToFile(module, os);
  std::string path =
      concat(folder, '/', std::hex, runtime::hashBytes(key), ".o");
  if (auto cached = MemoryBuffer::getFile(path))
    return std::move(*cached);
  auto object = exitOnError(orc::SimpleCompiler(machine)(module));
  exitOnError(llvm::writeToOutput(path, [&](llvm::raw_ostream &file) {
    file << object->getBuffer();
    return llvm::Error::success();
  }));
  return object;
}

Module::Module(const void *image) {
  std::string folder = readVariable(kKeepNvvmVariable);
  std::string path = keptNvvmPath(folder, extentOf(image));
  llvm::LLVMContext context;
  llvm::SMDiagnostic diagnostic;
  auto module = llvm::parseIRFile(path, diagnostic, context);
  require(module != nullptr, "cannot read ", path, ": ",
          diagnostic.getMessage().str(), "; set ", kKeepNvvmVariable,
          " to one folder for both the build and the run");

  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto host = exitOnError(orc::JITTargetMachineBuilder::detectHost());
  host.setCodeGenOptLevel(llvm::CodeGenOptLevel::None)
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  auto machine = exitOnError(host.createTargetMachine());
  Retargeted retargeted = retarget(*module);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  retargeted.symbols["__truncsfbf2"] =
      reinterpret_cast<void *>(truncateToBFloat16);

  jit = exitOnError(orc::LLJITBuilder().create());
  orc::SymbolMap symbols;
  for (const auto &[name, address] : retargeted.symbols)
    symbols[jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                           llvm::JITSymbolFlags::Exported};
  exitOnError(jit->getMainJITDylib().define(orc::absoluteSymbols(symbols)));
  exitOnError(jit->addObjectFile(compileOrReuse(*module, *machine, folder)));
  kernels = std::move(retargeted.kernels);
  for (Kernel &kernel : kernels)
    kernel.runThread = exitOnError(jit->lookup(entryName(kernel)))
                           .toPtr<decltype(kernel.runThread)>();
}

Module::~Module() = default;

const Kernel *Module::find(std::string_view name) const {
  auto found = std::ranges::find(kernels, name, &Kernel::name);
  return found == kernels.end() ? nullptr : &*found;
}

} // namespace oslo::standins
