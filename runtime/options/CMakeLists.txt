# Apart from the trainer, so that the compiler can check flags that it forwards.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
oslo_runtime_library(OsloOptions ${sources} LINKS OsloSupport)
target_link_libraries(OsloOptions PRIVATE nlohmann_json::nlohmann_json)
