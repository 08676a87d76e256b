# What the Python package holds beside its modules: the two libraries and the program.

# A wheel has no symbolic links, so each library is one file, named by its SONAME.
foreach(library puna_library puna_hub_library)
  get_target_property(abi_version ${library} SOVERSION)
  set_target_properties(${library} PROPERTIES VERSION ${abi_version} INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${library} LIBRARY DESTINATION puna/lib COMPONENT python NAMELINK_SKIP)
endforeach()

# auditwheel's own launcher for a program among the scripts fails after `pip install --user`.
install(TARGETS puna RUNTIME DESTINATION puna/bin COMPONENT python)
install(PROGRAMS bindings/python/launcher DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME puna
        COMPONENT python)
