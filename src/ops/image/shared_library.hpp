// Libraries that are loaded on first use, so that a process that decodes no image does not wait for them.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

#include "core/error.hpp"

namespace tinfer {

/// It stays open for good.
class SharedLibrary {
 public:
  /// Opens the first of `files` that is installed.
  SharedLibrary(const char* name, std::initializer_list<const char*> files) : name_(name) {
    for (const char* file : files) {
      handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
    }
    fail(ErrorCode::unsupported, "decoding this image needs the {} library, which is not installed", name);
  }

  template <class Function>
  Function* find(const char* symbol) const {
    void* function = dlsym(handle_, symbol);
    if (function == nullptr) fail(ErrorCode::unsupported, "the installed {} library lacks {}", name_, symbol);
    return reinterpret_cast<Function*>(function);
  }

 private:
  const char* name_;
  void* handle_ = nullptr;
};

}  // namespace tinfer

/// Declares a member with the name and type of a function of the class's `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define TINFER_IMPORT(function) decltype(::function)* function = library.find<decltype(::function)>(#function)
