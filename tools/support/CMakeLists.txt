oslo_library(OsloToolSupport Cache.cpp Files.cpp IrLimits.cpp Messages.cpp
  Python.cpp Workspace.cpp LINKS OsloSupport)

# The compiler looks for the exporter here.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/python ${PROJECT_BINARY_DIR}/python
  SYMBOLIC)
