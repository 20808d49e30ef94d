oslo_library(OsloPipeline Table.cpp Transfers.cpp LINKS OsloDialect)
