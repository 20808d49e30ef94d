oslo_tablegen(OsloExpertsGen Passes.td
  Passes.h.inc "-gen-pass-decls -name OsloExperts")

oslo_library(OsloExperts
  BalanceLoss.cpp
  LimitExpertsPass.cpp
  LogRoutingPass.cpp
  MakeExpertsPass.cpp
  Mlps.cpp
  Router.cpp
  LINKS OsloDialect OsloFineTune OsloSimplify)
