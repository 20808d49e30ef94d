//===- Npy.h - NumPy's array files ------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_NPY_H
#define OSLO_RUNTIME_DATA_NPY_H

#include "runtime/data/StoredTensor.h"

#include <filesystem>

namespace oslo::runtime {

/// As in numpy.load.
inline constexpr uint64_t kMaxNpyHeaderBytes = 10000;

/// Maps a file of format version 1, 2 or 3 that holds booleans, integers or
/// floats, in either byte order and either element order. Throws `Error`.
StoredTensor openNpy(const std::filesystem::path &path);

/// Likewise, from the first `bytes` of the `size` that `subject` has. The
/// result has no file.
StoredTensor parseNpy(const std::string &subject, std::string_view bytes,
                      uint64_t size);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_NPY_H
