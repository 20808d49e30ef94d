//===- HtmlPage.cpp - The files of html/, joined --------------------------===//

#include "tools/report/HtmlPage.h"

const oslo::report::HtmlPage oslo::report::kHtmlPage{
#include "tools/report/HtmlPage.inc"
};
