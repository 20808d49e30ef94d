find_package(Threads REQUIRED)

oslo_runtime_library(OsloLaunch
  Door.cpp Heartbeat.cpp Hostfile.cpp Hub.cpp Launcher.cpp Line.cpp Meeting.cpp
  Node.cpp Placement.cpp Processes.cpp Roster.cpp SideChannel.cpp Signals.cpp
  Socket.cpp Terminal.cpp
  LINKS OsloProgram Threads::Threads)
