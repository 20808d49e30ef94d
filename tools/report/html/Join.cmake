# cmake -DOUTPUT=<file> -P Join.cmake
# Writes the skeleton, the style and the script as three C++ string literals.
set(here ${CMAKE_CURRENT_LIST_DIR})

function(append_files variable pattern before after)
  file(GLOB paths ${here}/${pattern})
  foreach(path IN LISTS paths)
    file(READ ${path} text)
    if(text MATCHES "</script|</style|<!--")
      message(FATAL_ERROR "${path} holds ${CMAKE_MATCH_0}, which a page cannot embed")
    endif()
    string(APPEND ${variable} "${before}${text}${after}")
  endforeach()
  set(${variable} "${${variable}}" PARENT_SCOPE)
endfunction()

file(READ ${here}/page.html skeleton)
append_files(style kit/*.css "" "")
append_files(style *.css "" "")
# The kit's names are seen by all. A view is a block, so its names are its own.
set(script "\"use strict\";\n")
append_files(script kit/*.js "" "")
append_files(script *.js "{\n" "}\n")
# A large view is a folder, whose files share one block.
file(GLOB views RELATIVE ${here} ${here}/*/view.js)
foreach(view IN LISTS views)
  get_filename_component(folder ${view} DIRECTORY)
  string(APPEND script "{\n")
  append_files(script ${folder}/*.js "" "")
  string(APPEND script "}\n")
endforeach()
string(APPEND script "drawPage();\n")

file(WRITE ${OUTPUT} "R\"page(${skeleton})page\",\nR\"page(${style})page\",\n"
                     "R\"page(${script})page\"\n")
