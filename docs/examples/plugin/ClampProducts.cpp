//===- ClampProducts.cpp - A pass from outside the tree -------------------===//

#include "dialects/oslo/TensorBuilder.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;
using namespace oslo;

namespace {
struct ClampProducts : PassWrapper<ClampProducts, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ClampProducts)

  StringRef getArgument() const override { return "clamp-products"; }
  StringRef getDescription() const override {
    return "Keep each matrix product within [-8, 8]";
  }

  void runOnOperation() override {
    getOperation().walk([](ContractOp product) {
      TensorBuilder b(product);
      b.setInsertionPointAfter(product);
      Value clamped = b.map(product.getResult(), [](ScalarBuilder &s) {
        return s[0].max(s.f32(-8)).min(s.f32(8));
      });
      product.getResult().replaceAllUsesExcept(clamped,
                                               clamped.getDefiningOp());
    });
  }
};
} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "ClampProducts", "1",
          [] { PassRegistration<ClampProducts>(); }};
}
