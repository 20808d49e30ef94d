oslo_unit_test(TextReportTest TextReportTest.cpp LINKS OsloReport)
