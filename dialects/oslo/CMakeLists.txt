oslo_tablegen(OsloAttrsGen OsloAttrs.td
  OsloDialect.h.inc -gen-dialect-decls   OsloDialect.cpp.inc -gen-dialect-defs
  OsloEnums.h.inc   -gen-enum-decls      OsloEnums.cpp.inc   -gen-enum-defs
  OsloAttrs.h.inc   -gen-attrdef-decls   OsloAttrs.cpp.inc   -gen-attrdef-defs)
oslo_tablegen(OsloInterfacesGen OsloInterfaces.td
  OsloInterfaces.h.inc -gen-op-interface-decls
  OsloInterfaces.cpp.inc -gen-op-interface-defs)
oslo_tablegen(OsloOpsGen OsloOps.td
  OsloOps.h.inc -gen-op-decls   OsloOps.cpp.inc -gen-op-defs)

oslo_library(OsloDialect
  AttentionOps.cpp
  AxisOrder.cpp
  ChoiceOps.cpp
  CompositeOps.cpp
  ForwardOnly.cpp
  FourierStages.cpp
  ExpertOps.cpp
  FilledRows.cpp
  Indices.cpp
  IndexingOps.cpp
  Logged.cpp
  MapOp.cpp
  Members.cpp
  Names.cpp
  Optimizer.cpp
  OsloAttrs.cpp
  OsloDialect.cpp
  RandomOps.cpp
  ReducingOps.cpp
  Samples.cpp
  Scalar.cpp
  ScalarCalculus.cpp
  Segment.cpp
  ShapeOps.cpp
  ShardedOps.cpp
  ShardingRule.cpp
  Source.cpp
  SpectralOps.cpp
  StructureOps.cpp
  TensorBuilder.cpp
  WindowOps.cpp)
