file(GLOB_RECURSE page_files CONFIGURE_DEPENDS html/*)
add_custom_command(
  OUTPUT HtmlPage.inc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=HtmlPage.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/html/Join.cmake
  DEPENDS ${page_files}
  COMMENT "Joining the HTML report's files")

oslo_library(OsloReport
  Comparison.cpp
  ForecastReport.cpp
  Format.cpp
  HtmlPage.cpp
  HtmlPage.inc
  HtmlReport.cpp
  RehearsalReport.cpp
  ReportFiles.cpp
  RunLog.cpp
  RunPlot.cpp
  RunRecord.cpp
  RunReport.cpp
  StoredFigures.cpp
  TextComparison.cpp
  TextMemory.cpp
  TextReport.cpp
  TextRunnersUp.cpp
  TraceReport.cpp
  TraceTimeline.cpp
  TrainerReport.cpp
  LINKS OsloDialect OsloPlanInputs OsloToolSupport)
