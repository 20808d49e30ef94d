oslo_library(OsloReport Format.cpp PlanReader.cpp TextReport.cpp
  LINKS OsloPlanInputs)
