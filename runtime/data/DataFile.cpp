//===- DataFile.cpp - What a file of training data holds ------------------===//

#include "runtime/data/DataFile.h"

#include "runtime/data/Npy.h"
#include "runtime/data/Safetensors.h"
#include "runtime/support/Text.h"

namespace oslo::runtime {

static TensorMap openByExtension(const std::filesystem::path &path) {
  if (path.extension() == ".npy")
    return {{"", openNpy(path)}};
  if (path.extension() == ".safetensors")
    return openSafetensors(path).tensors;
  fail("cannot tell the format of ", path,
       ": data must be a .npy or a .safetensors file");
}

TensorMap openDataFile(const std::filesystem::path &path) {
  TensorMap tensors = openByExtension(path);
  if (tensors.empty())
    fail(path, " holds no tensors");
  const auto &[firstName, first] = *tensors.begin();
  for (const auto &[name, tensor] : tensors) {
    std::string subject =
        name.empty() ? concat(path) : concat("'", name, "' in ", path);
    if (tensor.type == StoredType::Other)
      fail(subject, " has an unsupported type; use integers, or floats of 16 "
                    "bits or more");
    if (tensor.shape.empty() || tensor.shape[0] == 0)
      fail(subject, " has no rows: its shape is ", formatShape(tensor.shape));
    if (tensor.shape[0] != first.shape[0])
      fail(subject, " has ", tensor.shape[0], " rows, but '", firstName,
           "' has ", first.shape[0]);
  }
  return tensors;
}

} // namespace oslo::runtime
