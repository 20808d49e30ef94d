//===- Nccl.h - The NCCL library --------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_NCCL_H
#define OSLO_RUNTIME_CUDA_NCCL_H

#include "runtime/cuda/EntryPoint.h"

#include <nccl.h>

namespace oslo::runtime::cuda {

/// Lets `ncclInProgress` pass.
template <> void check(ncclResult_t status, const char *call);

struct Nccl {
  SharedLibrary library{"libnccl.so.2", "several ranks need NCCL; install it, "
                                        "and set LD_LIBRARY_PATH"};
  OSLO_ENTRY_POINT(ncclGetVersion);
  OSLO_ENTRY_POINT(ncclGetErrorString);
  OSLO_ENTRY_POINT(ncclGetLastError);
  OSLO_ENTRY_POINT(ncclGetUniqueId);
  OSLO_ENTRY_POINT(ncclCommInitRankConfig);
  OSLO_ENTRY_POINT(ncclCommGetAsyncError);
  OSLO_ENTRY_POINT(ncclCommAbort);
  OSLO_ENTRY_POINT(ncclGroupStart);
  OSLO_ENTRY_POINT(ncclGroupEnd);
  OSLO_ENTRY_POINT(ncclAllReduce);
  OSLO_ENTRY_POINT(ncclAllGather);
  OSLO_ENTRY_POINT(ncclReduceScatter);
  OSLO_ENTRY_POINT(ncclSend);
  OSLO_ENTRY_POINT(ncclRecv);
};

/// Loads NCCL on first use.
const Nccl &nccl();

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_NCCL_H
