//===- HtmlReport.cpp - A report as one offline page ----------------------===//

#include "tools/report/HtmlReport.h"

#include "tools/report/HtmlPage.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SHA256.h"

using namespace llvm;
using namespace oslo;

/// The same value without the space between tokens, and without '<', which
/// alone can end a script element or open a comment in it.
static std::string embedJson(StringRef json) {
  std::string text;
  text.reserve(json.size());
  bool inString = false;
  bool isEscaped = false;
  for (char c : json) {
    if (c == '<')
      text += "\\u003c";
    else if (inString || !isSpace(c))
      text += c;
    if (c == '"' && !isEscaped)
      inString = !inString;
    isEscaped = c == '\\' && !isEscaped;
  }
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

std::string oslo::renderHtmlReport(StringRef kind, StringRef json) {
  auto [skeleton, style, script] = report::kHtmlPage;
  // The page's policy lets only the script with this hash run.
  std::string hash = encodeBase64(SHA256::hash(arrayRefFromStringRef(script)));
  std::string data = embedJson(json);
  StringMap<StringRef> parts{{"hash", hash},
                             {"style", style},
                             {"kind", kind},
                             {"json", data},
                             {"script", script}};
  std::string page;
  for (StringRef rest = skeleton; !rest.empty();) {
    auto [text, field] = rest.split("{{");
    auto [name, after] = field.split("}}");
    page += text;
    page += parts.lookup(name);
    rest = after;
  }
  return page;
}
