//===- EntryPoint.h - Checked calls of NVIDIA's libraries -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_ENTRYPOINT_H
#define OSLO_RUNTIME_CUDA_ENTRYPOINT_H

#include "runtime/support/SharedLibrary.h"

#include <functional>
#include <memory>
#include <type_traits>

namespace oslo::runtime::cuda {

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

#endif // OSLO_RUNTIME_CUDA_ENTRYPOINT_H
