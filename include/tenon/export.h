#pragma once

// TENON_API marks what the shared library exports, and TENON_PLUGIN_API what a plugin does; all else is
// hidden. TENON_HIDDEN is for the private types of an exported class, which would be exported with it.
#ifndef _WIN32
#define TENON_PLUGIN_API __attribute__((visibility("default")))
#define TENON_API TENON_PLUGIN_API
#define TENON_HIDDEN __attribute__((visibility("hidden")))
#else
#define TENON_PLUGIN_API __declspec(dllexport)
#define TENON_HIDDEN
#ifdef TENON_BUILDING_LIBRARY
#define TENON_API __declspec(dllexport)
#else
#define TENON_API  // Only data would need dllimport, and the library exports none.
#endif
#endif
