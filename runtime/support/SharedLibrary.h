//===- SharedLibrary.h - A library that is opened late ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_SHAREDLIBRARY_H
#define OSLO_RUNTIME_SUPPORT_SHAREDLIBRARY_H

#include <string>

namespace oslo::runtime {

/// A planned binary links the C library alone, so it starts on any machine and
/// can say what is missing. Libraries stay open, as they run threads.
class SharedLibrary {
public:
  /// Looks in the binary's bundle, then where the dynamic linker does, then in
  /// the CUDA toolkit. If that fails, the message ends in `remedy`.
  SharedLibrary(std::string name, const char *remedy);

  /// Lets the plug-ins that it loads see its symbols.
  void share() const;

  void *find(const char *symbol) const;
  /// Null if neither it nor what it links has the symbol.
  void *tryToFind(const char *symbol) const;
  std::string getPath() const;

private:
  std::string name;
  void *handle = nullptr;
};

/// The function `name` of `library`, with the type that its header declares.
#define OSLO_FIND(library, name)                                               \
  reinterpret_cast<decltype(&::name)>((library).find(#name))

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SHAREDLIBRARY_H
