//===- HtmlPage.h - The files of html/, joined ------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_HTMLPAGE_H
#define OSLO_TOOLS_REPORT_HTMLPAGE_H

namespace oslo::report {

struct HtmlPage {
  /// With a `{{name}}` for each part that is filled in.
  const char *skeleton;
  const char *style;
  const char *script;
};

extern const HtmlPage kHtmlPage;

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_HTMLPAGE_H
