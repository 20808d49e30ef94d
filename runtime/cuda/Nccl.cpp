//===- Nccl.cpp - The NCCL library ----------------------------------------===//

#include "runtime/cuda/Nccl.h"

#include "runtime/support/Text.h"

namespace oslo::runtime::cuda {

template <> void check(ncclResult_t status, const char *call) {
  if (status == ncclSuccess || status == ncclInProgress)
    return;
  std::string_view detail = nccl().ncclGetLastError.unchecked(nullptr);
  fail(call, " failed in NCCL: ", nccl().ncclGetErrorString.unchecked(status),
       detail.empty() ? "" : ": ", detail);
}

const Nccl &nccl() {
  static const Nccl instance;
  return instance;
}

} // namespace oslo::runtime::cuda
