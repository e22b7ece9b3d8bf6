# Each vendor's CMakeLists.txt is a link to this file. It writes the manifest of the wheel's plugin, from
# TLE_INTERFACE and TLE_TARGETS in the vendor's pyproject.toml.
cmake_minimum_required(VERSION 3.18)
project(${SKBUILD_PROJECT_NAME} LANGUAGES NONE)

string(REGEX REPLACE "^tle[-_]" "" vendor "${SKBUILD_PROJECT_NAME}")
file(SHA256 "${CMAKE_CURRENT_SOURCE_DIR}/src/tle_${vendor}/device.ll" checksum)
string(REPLACE " " "\", \"" targets "${TLE_TARGETS}")
file(CONFIGURE OUTPUT manifest.json CONTENT [[
{
  "format": 1,
  "vendor": "${vendor}",
  "version": "${SKBUILD_PROJECT_VERSION_FULL}",
  "interface": ${TLE_INTERFACE},
  "targets": ["${targets}"],
  "files": {"device.ll": "${checksum}"}
}
]])
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/manifest.json" DESTINATION "tle_${vendor}")
endif()
