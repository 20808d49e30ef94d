//===- Http.h - Requests through libcurl ------------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_HTTP_H
#define OSLO_TOOLS_IMPORT_HTTP_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace oslo {

struct HttpResponse {
  long status = 0;
  /// By lower-case name, over all redirects; the first value of each holds.
  llvm::StringMap<std::string> headers;

  bool isOk() const { return status == 200; }
};

struct HttpClient {
  /// Gets the token; no other URL does, whatever redirects there.
  std::string trustedPrefix;
  std::string token;
  /// The longest silence that is borne.
  long timeoutSeconds = 10;

  /// Stops at a redirect that leaves `trustedPrefix`.
  llvm::Expected<HttpResponse> head(llvm::StringRef url) const;
  /// Writes `body` only if the status is 200.
  llvm::Expected<HttpResponse> get(llvm::StringRef url,
                                   llvm::raw_ostream &body) const;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_HTTP_H
