//===- SharedLibrary.cpp - A library that is opened late ------------------===//

#include "runtime/support/SharedLibrary.h"

#include "runtime/support/Text.h"

#include <cstdlib>
#include <dlfcn.h>
#include <link.h>

namespace oslo::runtime {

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

void SharedLibrary::share() const {
  dlopen(getPath().c_str(), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

std::string SharedLibrary::getPath() const {
  link_map *loaded = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&loaded));
  return loaded ? loaded->l_name : name;
}

void *SharedLibrary::tryToFind(const char *symbol) const {
  return dlsym(handle, symbol);
}

void *SharedLibrary::find(const char *symbol) const {
  void *address = tryToFind(symbol);
  if (!address)
    fail(name, " has no ", symbol, "; install a newer version of it");
  return address;
}

} // namespace oslo::runtime
