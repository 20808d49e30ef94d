//===- TokenizerFiles.h - What travels beside a model's weights -*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_TOKENIZERFILES_H
#define OSLO_RUNTIME_SUPPORT_TOKENIZERFILES_H

#include <array>

namespace oslo::runtime {

/// The files of a Hugging Face folder that hold its tokenizer, its chat
/// template and its settings for generation. A model has only some of them.
inline constexpr std::array kTokenizerFiles{"tokenizer.json",
                                            "tokenizer_config.json",
                                            "special_tokens_map.json",
                                            "added_tokens.json",
                                            "vocab.json",
                                            "merges.txt",
                                            "vocab.txt",
                                            "tokenizer.model",
                                            "spiece.model",
                                            "spm.model",
                                            "sentencepiece.bpe.model",
                                            "source.spm",
                                            "target.spm",
                                            "chat_template.jinja",
                                            "chat_template.json",
                                            "generation_config.json"};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_TOKENIZERFILES_H
