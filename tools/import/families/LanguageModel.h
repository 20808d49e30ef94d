//===- LanguageModel.h - What causal language models share ------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_FAMILIES_LANGUAGEMODEL_H
#define OSLO_TOOLS_IMPORT_FAMILIES_LANGUAGEMODEL_H

#include "dialects/oslo/TensorBuilder.h"
#include "tools/import/Config.h"

namespace oslo {

/// What a step looks like, as far as no config says it.
struct StepShape {
  int64_t batch = 1;
  /// If absent, the model's own limit up to `kLongestDefaultSequence`.
  std::optional<int64_t> sequence;
  mlir::Type element;
  bool hasMask = false, hasLabels = false, hasPositions = false;

  static constexpr int64_t kLongestDefaultSequence = 2048;
  int64_t getSequence(int64_t maxPositions) const {
    return sequence.value_or(std::min(maxPositions, kLongestDefaultSequence));
  }
};

inline constexpr llvm::StringLiteral kTokensInput = "input_ids";
inline constexpr llvm::StringLiteral kMaskInput = "attention_mask";
inline constexpr llvm::StringLiteral kLabelsInput = "labels";
inline constexpr llvm::StringLiteral kPositionsInput = "position_ids";

/// A matrix product's weight, as in `{"bsd,fd->bsf", {{inner}, {width}}}`.
struct Projection {
  llvm::StringRef indices;
  /// For each dimension of the stored matrix, the factors that the IR shows.
  llvm::ArrayRef<llvm::ArrayRef<int64_t>> factors;
  double deviation;
  bool hasBias;
};

/// Builds the body of a model. A `path` is a module's in transformers, such as
/// "transformer.ln_f"; it names the parameters, and is the ops' location.
class LanguageModelBuilder : public TensorBuilder {
public:
  /// Adds the inputs. Files may leave out the `basePrefix` of a name.
  LanguageModelBuilder(ModelOp model, const StepShape &shape, int64_t sequence,
                       int64_t maxPositions, int64_t vocabulary,
                       llvm::StringRef basePrefix);

  /// [batch, sequence] if the data gives them, else [sequence].
  mlir::Value getPositions() { return positions ? positions : iota(sequence); }

  /// A tied table is the head's weight too.
  mlir::Value embedTokens(const llvm::Twine &path, int64_t width,
                          double deviation, bool tied,
                          std::optional<int64_t> padding = {});
  mlir::Value addPositions(const llvm::Twine &path, mlir::Value hidden,
                           double deviation);
  /// A layer norm has a bias, and an RMS norm has none.
  mlir::Value normalize(const llvm::Twine &path, NormKind kind,
                        mlir::Value input, double epsilon);
  /// `factors` are as in a `Projection`.
  mlir::Value addWeight(const llvm::Twine &path,
                        llvm::ArrayRef<llvm::ArrayRef<int64_t>> factors,
                        double deviation);
  mlir::Value project(const llvm::Twine &path, mlir::Value input,
                      const Projection &projection);
  /// Causal, and blind to the keys that the data masks or that lie in other
  /// documents. A query sees no more than the last `window` keys, unless that
  /// is 0.
  mlir::Value attend(mlir::Value query, mlir::Value key, mlir::Value value,
                     double scale, double dropoutRate, int64_t window = 0);
  mlir::Value dropout(mlir::Value input, double rate);
  /// Scales each element by a random number within `amount` of 1.
  mlir::Value jitter(mlir::Value input, double amount);
  /// Names the activation `value`, which is made from `source`. All families
  /// use the same names; docs/policies.md lists them.
  static mlir::Value name(llvm::StringRef name, mlir::Value source,
                          mlir::Value value);
  /// Ends the model with its head, and the loss of predicting the next token.
  void predictNextTokens(mlir::Value hidden, double deviation);

private:
  void enter(const llvm::Twine &path);
  mlir::Value input(llvm::StringRef name, llvm::ArrayRef<int64_t> shape,
                    int64_t limit, std::optional<int64_t> ignored = {});
  mlir::Value parameter(const llvm::Twine &name,
                        llvm::ArrayRef<llvm::ArrayRef<int64_t>> factors,
                        double mean, double deviation,
                        llvm::StringRef alias = "");
  mlir::Value getTargets();

  mlir::Type element;
  int64_t sequence, maxPositions, vocabulary;
  llvm::StringRef basePrefix;
  /// All but `tokens` may be null.
  mlir::Value tokens, mask, labels, positions, documents, tiedTable;
  int64_t nextSite = 0;
};

/// Complains to `config` unless `sequence` is within its `key`.
void checkSequence(Config &config, llvm::StringRef key, int64_t maxPositions,
                   int64_t sequence);

/// Bounded, since the IR grows with it.
int64_t readLayerCount(Config &config, llvm::StringRef key, int64_t fallback);

/// Each family reads its keys and, if they are sound, fills `model`.
llvm::Error importGpt2(Config &config, const StepShape &shape, ModelOp model);
llvm::Error importLlama(Config &config, const StepShape &shape, ModelOp model);
llvm::Error importMistral(Config &config, const StepShape &shape,
                          ModelOp model);
llvm::Error importMixtral(Config &config, const StepShape &shape,
                          ModelOp model);
llvm::Error importQwen2Moe(Config &config, const StepShape &shape,
                           ModelOp model);
llvm::Error importQwen3Moe(Config &config, const StepShape &shape,
                           ModelOp model);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_FAMILIES_LANGUAGEMODEL_H
