#include "core/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace tinfer {

std::vector<std::string> control_group_folders(const std::string& controller, const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    const std::string mount = root + "/sys/fs/cgroup/" + controllers;
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      folders.push_back(mount + path);
    }
  }
  return folders;
}

uint64_t machine_memory(const std::string& root) {
  auto bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const std::string& folder : control_group_folders("memory", root)) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (uint64_t share = 0; std::ifstream(folder + file) >> share) bytes = std::min(bytes, share);
    }
  }
  return bytes;
}

uint64_t private_resident_bytes() {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  uint64_t shared = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> shared;
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

}  // namespace tinfer
