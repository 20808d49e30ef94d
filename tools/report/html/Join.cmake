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
string(APPEND script "drawPage();\n")

file(WRITE ${OUTPUT} "R\"page(${skeleton})page\",\nR\"page(${style})page\",\n"
                     "R\"page(${script})page\"\n")
