oslo_unit_test(PackingTest PackingTest.cpp LINKS OsloAllocate)
