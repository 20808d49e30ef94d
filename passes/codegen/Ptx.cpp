//===- Ptx.cpp - From LLVM IR to PTX and cubins ---------------------------===//

#include "passes/codegen/Ptx.h"

#include "passes/codegen/KeptNvvm.h"
#include "passes/codegen/Llvm.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Transforms/IPO/Internalize.h"

#include <future>

using namespace llvm;
using namespace oslo;

namespace {

struct Toolkit {
  std::string ptxas, libdevice;
};

/// Removed when this goes out of scope.
struct TemporaryFile {
  Error create(StringRef suffix) {
    if (std::error_code error =
            sys::fs::createTemporaryFile("oslo", suffix, path))
      return createStringError("cannot create a temporary file for ptxas: " +
                               error.message());
    remover.setFile(path);
    return Error::success();
  }

  std::string read() const {
    auto buffer = MemoryBuffer::getFile(path);
    return buffer ? (*buffer)->getBuffer().str() : "";
  }

  SmallString<128> path;
  FileRemover remover;
};

} // namespace

static Expected<Toolkit> findToolkit() {
  SmallVector<std::string> roots;
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = sys::Process::GetEnv(variable))
      roots.push_back(*root);
  SmallString<128> resolved;
  if (ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas");
      ptxas && !sys::fs::real_path(*ptxas, resolved))
    roots.emplace_back(
        sys::path::parent_path(sys::path::parent_path(resolved)));
  roots.push_back("/usr/local/cuda");

  for (const std::string &root : roots) {
    Toolkit toolkit{root + "/bin/ptxas",
                    root + "/nvvm/libdevice/libdevice.10.bc"};
    if (sys::fs::can_execute(toolkit.ptxas) &&
        sys::fs::exists(toolkit.libdevice))
      return toolkit;
  }
  return createStringError(
      "building for CUDA needs the toolkit's ptxas and libdevice, but found "
      "none under " +
      join(roots, ", ") + "; install the CUDA toolkit, or set CUDA_HOME");
}

Expected<std::string> oslo::findPtxas() {
  Expected<Toolkit> toolkit = findToolkit();
  if (!toolkit)
    return toolkit.takeError();
  return toolkit->ptxas;
}

static Error linkLibdevice(Module &module, StringRef path) {
  if (none_of(module, [](Function &function) {
        return function.getName().starts_with("__nv_");
      }))
    return Error::success();
  SMDiagnostic diagnostic;
  std::unique_ptr<Module> library =
      getLazyIRFileModule(path, diagnostic, module.getContext());
  if (!library)
    return createStringError("cannot read " + path + ": " +
                             diagnostic.getMessage());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  auto hide = [](Module &linked, const StringSet<> &added) {
    internalizeModule(linked, [&](const GlobalValue &value) {
      return !added.contains(value.getName());
    });
  };
  if (Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded,
                          hide))
    return createStringError("cannot link " + path);
  return Error::success();
}

/// Prints to `nvvm`, unless it is null, what the back end is given.
static Expected<std::string> emitPtx(Module &module, const Toolkit &toolkit,
                                     bool forHopper, std::string *nvvm) {
  [[maybe_unused]] static const bool initialized = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  auto machine = codegen::createTargetMachine({"nvptx64-nvidia-cuda",
                                               forHopper ? "sm_90a" : "sm_80",
                                               forHopper ? "+ptx80" : "+ptx78"},
                                              module);
  if (!machine)
    return machine.takeError();
  if (Error error = linkLibdevice(module, toolkit.libdevice))
    return error;
  if (Error error = codegen::optimize(module, **machine, "default<O3>"))
    return error;
  if (nvvm)
    raw_string_ostream(*nvvm) << module;
  return codegen::emitFile(module, **machine, CodeGenFileType::AssemblyFile);
}

static Error writeText(StringRef path, StringRef text) {
  return writeToOutput(path, [&](raw_ostream &os) {
    os << text;
    return Error::success();
  });
}

static Expected<std::string> assemble(const Toolkit &toolkit, StringRef ptx,
                                      const std::string &name) {
  TemporaryFile source, cubin, log;
  if (Error error =
          joinErrors(source.create("ptx"),
                     joinErrors(cubin.create("cubin"), log.create("log"))))
    return error;
  if (Error error = writeText(source.path, ptx))
    return error;

  std::string failure;
  if (sys::ExecuteAndWait(
          toolkit.ptxas,
          {toolkit.ptxas, "-arch", name, "-o", cubin.path, source.path},
          /*Env=*/std::nullopt, {"", log.path.str(), log.path.str()},
          /*SecondsToWait=*/0, /*MemoryLimit=*/0, &failure) != 0)
    return createStringError(toolkit.ptxas + " failed for " + name + ": " +
                             StringRef(failure + log.read()).trim());
  return cubin.read();
}

static Error keepNvvm(StringRef nvvm, StringRef folder,
                      const program::CudaModule &compiled) {
  if (std::error_code error = sys::fs::create_directories(folder))
    return createFileError(folder, error);
  SmallVector<StringRef> images{compiled.ptx};
  for (const auto &[architecture, cubin] : compiled.cubins)
    images.push_back(toStringRef(cubin));
  for (StringRef image : images)
    if (Error error = writeText(keptNvvmPath(folder, image), nvvm))
      return error;
  return Error::success();
}

static Expected<program::CudaModule>
compile(Module &module, ArrayRef<uint32_t> architectures, bool forHopper) {
  Expected<Toolkit> toolkit = findToolkit();
  if (!toolkit)
    return toolkit.takeError();
  std::optional<std::string> folder = sys::Process::GetEnv(kKeepNvvmVariable);
  std::string nvvm;
  Expected<std::string> ptx =
      emitPtx(module, *toolkit, forHopper, folder ? &nvvm : nullptr);
  if (!ptx)
    return ptx.takeError();

  std::vector<std::future<Expected<std::string>>> jobs;
  for (uint32_t architecture : architectures)
    jobs.push_back(
        std::async(std::launch::async, assemble, *toolkit, StringRef(*ptx),
                   "sm_" + utostr(architecture) + (forHopper ? "a" : "")));
  program::CudaModule compiled{*ptx, {}};
  Error errors = Error::success();
  for (auto [architecture, job] : zip_equal(architectures, jobs)) {
    if (Expected<std::string> cubin = job.get())
      compiled.cubins[architecture].assign(cubin->begin(), cubin->end());
    else
      errors = joinErrors(std::move(errors), cubin.takeError());
  }
  if (errors)
    return errors;
  if (folder)
    if (Error error = keepNvvm(nvvm, *folder, compiled))
      return error;
  return compiled;
}

Expected<program::CudaModule>
oslo::compileCudaModule(Module &module, ArrayRef<uint32_t> architectures) {
  return compile(module, architectures, /*forHopper=*/false);
}

Expected<program::CudaModule> oslo::compileHopperModule(Module &module) {
  return compile(module, kHopper, /*forHopper=*/true);
}
