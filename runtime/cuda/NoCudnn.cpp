//===- NoCudnn.cpp - For a build that lacks cuDNN's headers ---------------===//

#include "runtime/Error.h"
#include "runtime/cuda/Convolutions.h"

namespace oslo::runtime::cuda {

void Convolutions::prepare(const program::ConvolutionShape &) {
  throw Error("the model has convolutions, but Oslo was built without cudnn.h; "
              "install cuDNN, then build Oslo and the model again");
}

} // namespace oslo::runtime::cuda
