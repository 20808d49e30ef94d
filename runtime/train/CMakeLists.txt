# Apart from the trainer, so that the compiler can check flags that it forwards.
oslo_runtime_library(OsloFitOptions FitOptions.cpp LINKS OsloSupport)
