//===- ActivationTable.h - What --list-activations prints -------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_ACTIVATIONTABLE_H
#define OSLO_TOOLS_OSLO_ACTIVATIONTABLE_H

#include "passes/plan/text/JsonReader.h"

namespace oslo {

std::string renderActivationTable(const JsonReader &plan);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_ACTIVATIONTABLE_H
