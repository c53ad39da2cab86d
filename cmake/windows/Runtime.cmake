# Windows looks for a program's libraries in its own folder, so those that Tenon needs go to bin/, both in
# the build tree and when installed.
if(MINGW)
  foreach(name libstdc++-6.dll libgcc_s_seh-1.dll libwinpthread-1.dll)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name} OUTPUT_VARIABLE library
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND runtime_libraries ${library})
  endforeach()
endif()
if(TENON_IMAGES)
  find_file(TENON_EXIF_DLL NAMES libexif.dll libexif-12.dll exif.dll PATH_SUFFIXES bin REQUIRED)
  list(APPEND runtime_libraries ${TENON_EXIF_DLL})
endif()

file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(library IN LISTS runtime_libraries)
  cmake_path(GET library FILENAME name)
  set(copy ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  # Debian's come with 25 MB of symbols.
  execute_process(COMMAND ${CMAKE_STRIP} -o ${copy} ${library} COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${copy} DESTINATION bin)
endforeach()
