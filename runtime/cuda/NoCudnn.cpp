//===- NoCudnn.cpp - For a build that lacks cuDNN's headers ---------------===//

#include "runtime/Error.h"
#include "runtime/cuda/Convolutions.h"

namespace oslo::runtime::cuda {

const SharedLibrary &loadCudnn() {
  throw Error("convolutions need cuDNN, but Oslo was built without cudnn.h; "
              "install cuDNN, then build Oslo and the model again");
}

void Convolutions::prepare(const program::ConvolutionShape &) { loadCudnn(); }

} // namespace oslo::runtime::cuda
