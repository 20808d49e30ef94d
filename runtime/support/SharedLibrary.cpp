//===- SharedLibrary.cpp - A vendor library, opened late ------------------===//

#include "runtime/cuda/SharedLibrary.h"

#include "runtime/support/Text.h"

#include <cstdlib>
#include <dlfcn.h>

namespace oslo::runtime::cuda {

static void *open(const std::string &path) {
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

SharedLibrary::SharedLibrary(std::string fileName, const char *remedy)
    : name(std::move(fileName)), handle(open(name)) {
  if (handle)
    return;
  std::string reason = dlerror();
  for (const char *toolkit : std::initializer_list<const char *>{
           std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
           "/usr/local/cuda"})
    for (const char *folder : {"/lib64/", "/lib/"})
      if (toolkit && !handle)
        handle = open(concat(toolkit, folder, name));
  if (!handle)
    fail("cannot load ", reason, "; ", remedy);
}

void *SharedLibrary::find(const char *symbol) const {
  void *address = dlsym(handle, symbol);
  if (!address)
    fail(name, " has no ", symbol, "; install a newer version of it");
  return address;
}

} // namespace oslo::runtime::cuda
