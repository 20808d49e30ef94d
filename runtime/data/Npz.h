//===- Npz.h - NumPy's archives of arrays -----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_NPZ_H
#define OSLO_RUNTIME_DATA_NPZ_H

#include "runtime/data/DataFile.h"

namespace oslo::runtime {

/// A zip or zip64 file of .npy members, stored or deflated. Throws `Error`.
DataFile openNpz(const std::filesystem::path &path);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_NPZ_H
