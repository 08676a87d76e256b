# Joins the chat page with its styles and scripts, as the constant kPageText in page_text.h.
function(puna_embed_page target folder)
  file(GLOB parts CONFIGURE_DEPENDS ${folder}/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${parts})
  file(READ ${folder}/index.html page)
  foreach(part ${parts})
    cmake_path(GET part FILENAME name)
    file(READ ${part} text)
    string(REPLACE "<link rel=\"stylesheet\" href=\"${name}\">" "<style nonce=\"\">${text}</style>"
                   page "${page}")
    string(REPLACE "<script src=\"${name}\"></script>" "<script nonce=\"\">${text}</script>"
                   page "${page}")
  endforeach()
  file(CONFIGURE OUTPUT generated/page_text.h @ONLY
       CONTENT "inline constexpr char kPageText[] = R\"page(@page@)page\";\n")
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
