//===- SharedLibrary.h - A vendor library, opened late ----------*- C++ -*-===//
//
// Nothing of NVIDIA's is linked, so a planned binary starts on any machine and
// can say what is missing.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CUDA_SHAREDLIBRARY_H
#define OSLO_RUNTIME_CUDA_SHAREDLIBRARY_H

#include <functional>
#include <memory>
#include <string>
#include <type_traits>

namespace oslo::runtime::cuda {

/// Stays open until the process ends, as these libraries run threads.
class SharedLibrary {
public:
  /// Looks where the dynamic linker does, then in the CUDA toolkit. If that
  /// fails, the message ends in `remedy`.
  SharedLibrary(std::string name, const char *remedy);

  void *find(const char *symbol) const;

private:
  std::string name;
  void *handle = nullptr;
};

/// Throws `Error` unless `status` is a success. Each library specialises it.
template <typename Status> void check(Status status, const char *call);

template <typename Signature> class EntryPoint;

/// A function of a library. A call hands its status to that library's `check`.
template <typename Result, typename... Parameters>
class EntryPoint<Result(Parameters...)> {
public:
  EntryPoint(const SharedLibrary &library, const char *symbol)
      : unchecked(reinterpret_cast<Function>(library.find(symbol))),
        name(symbol) {}

  void operator()(Parameters... arguments) const {
    check(unchecked(arguments...), name);
  }

  using Function = Result (*)(Parameters...);
  const Function unchecked;

private:
  const char *name;
};

/// Declares a member that is found in the member `library`. A name that
/// NVIDIA's header maps to a versioned one is expanded before it is quoted.
#define OSLO_ENTRY_POINT(name)                                                 \
  EntryPoint<decltype(::name)> name { library, OSLO_QUOTE(name) }
#define OSLO_QUOTE(name) #name

/// A library's handle, with the function that frees it.
template <typename Handle>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_SHAREDLIBRARY_H
