//===- SparseMlp.h - The experts of Mixtral and Qwen ------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_FAMILIES_SPARSEMLP_H
#define OSLO_TOOLS_IMPORT_FAMILIES_SPARSEMLP_H

#include "tools/import/families/Activation.h"
#include "tools/import/families/LanguageModel.h"

namespace oslo {

/// Gated MLPs, of which a router picks a few for each token. The keys and
/// defaults are those of transformers, and the names those of its files.
class SparseMlp {
public:
  enum class Family : uint8_t { Mixtral, Qwen2, Qwen3 };

  /// `inner` is the width inside a dense MLP.
  SparseMlp(Config &config, Family family, int64_t inner, Activation activation,
            double deviation);

  bool isUsedIn(int64_t layer) const;
  /// The width inside the MLP that all tokens also take; 0 if there is none.
  int64_t getSharedInner() const { return sharedInner; }

  /// `path` is the layer's.
  mlir::Value build(LanguageModelBuilder &b, const std::string &path,
                    mlir::Value input) const;
  /// Of a finished model, if its config asks for one.
  void addLoss(ModelOp model) const;

private:
  void readQwen(Config &config);

  Family family;
  int64_t experts = 0, chosen = 0, inner, sharedInner = 0;
  /// Every `stride`th layer has experts, unless it is one of `denseLayers`.
  int64_t stride = 1;
  std::vector<int64_t> denseLayers;
  Activation activation;
  double deviation, jitter = 0, balance = 0;
  bool renormalizes = true;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_FAMILIES_SPARSEMLP_H
