//===- CpuImage.cpp - From LLVM IR to a flat image ------------------------===//
//
// A kernel refers to nothing but its own constants, by their distance, so
// linking is laying out sections and filling in those distances.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/CpuImage.h"

#include "passes/codegen/Llvm.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;
using namespace oslo;

// The emitter has vectorised, and shared and hoisted the loads.
constexpr StringLiteral kPipeline =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm,loop-rotate),loop(indvars),"
    "instcombine<no-verify-fixpoint>,simplifycfg)";

std::vector<std::string> codegen::getLeastFeatures() {
  return {"avx2", "fma", "f16c"};
}

Expected<std::vector<std::string>> codegen::getHostFeatures() {
  StringMap<bool> host = sys::getHostCPUFeatures();
  auto isPresent = [&](const std::string &name) { return host.lookup(name); };
  std::vector<std::string> features = getLeastFeatures();
  if (!all_of(features, isPresent))
    return createStringError("CPU ranks need an x86-64 processor with " +
                             join(features, ", ") + ", but this one is " +
                             sys::getHostCPUName());
  std::vector<std::string> wide{"avx512f", "avx512bw", "avx512dq", "avx512vl"};
  if (all_of(wide, isPresent))
    append_range(features, wide);
  return features;
}

namespace {

/// The objects are LLVM's own output, so reading them cannot fail.
class ImageLinker {
public:
  explicit ImageLinker(const object::ObjectFile &file) : file(file) {}

  Expected<std::vector<uint8_t>> link() && {
    for (bool code : {true, false})
      for (object::ELFSectionRef section : file.sections())
        if ((section.getFlags() & ELF::SHF_ALLOC) && section.isText() == code)
          place(section);
    for (object::SectionRef section : file.sections()) {
      object::section_iterator target = cantFail(section.getRelocatedSection());
      if (target == file.section_end())
        continue;
      for (object::ELFRelocationRef relocation : section.relocations())
        if (Error error = apply(relocation, offsets.at(target->getIndex())))
          return error;
    }
    return std::move(image);
  }

private:
  void place(object::SectionRef section) {
    image.resize(alignTo(image.size(), section.getAlignment()));
    offsets[section.getIndex()] = image.size();
    append_range(image, cantFail(section.getContents()));
  }

  Error apply(object::ELFRelocationRef relocation, uint64_t sectionOffset) {
    object::SymbolRef symbol = *relocation.getSymbol();
    object::section_iterator section = cantFail(symbol.getSection());
    if (section == file.section_end())
      return createStringError(
          "it would call " + cantFail(symbol.getName()) +
          ", but a CPU kernel links no library; write that op with others");
    if (relocation.getType() != ELF::R_X86_64_PC32)
      return createStringError("it has a relocation of type " +
                               Twine(relocation.getType()) +
                               ", wanted only 32-bit distances");
    uint64_t from = sectionOffset + relocation.getOffset();
    uint64_t to = offsets.at(section->getIndex()) +
                  cantFail(symbol.getValue()) +
                  cantFail(relocation.getAddend());
    support::endian::write32le(&image[from], to - from);
    return Error::success();
  }

  const object::ObjectFile &file;
  std::vector<uint8_t> image;
  DenseMap<uint64_t, uint64_t> offsets;
};

} // namespace

Expected<std::vector<uint8_t>>
codegen::compileCpuImage(Module &module, ArrayRef<std::string> features) {
  [[maybe_unused]] static const bool initialized =
      InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
  auto machine = createTargetMachine(
      {"x86_64-unknown-linux-gnu", "x86-64", "+" + join(features, ",+")},
      module);
  if (!machine)
    return machine.takeError();
  for (Function &function : module)
    if (!function.isDeclaration()) {
      function.addFnAttr("no-jump-tables", "true");
      function.addFnAttr("no-builtins");
      function.addFnAttr("tune-cpu", "generic");
    }
  if (Error error = optimize(module, **machine, kPipeline))
    return error;
  Expected<std::string> bytes =
      emitFile(module, **machine, CodeGenFileType::ObjectFile);
  if (!bytes)
    return bytes.takeError();
  auto file = cantFail(
      object::ObjectFile::createObjectFile(MemoryBufferRef(*bytes, "kernel")));
  return ImageLinker(*file).link();
}
