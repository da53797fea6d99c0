// What the machine and the process's control groups allow. `root` is the folder that holds `proc` and `sys`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tinfer {

/// The folders of the process's control groups for `controller`, such as "cpu", and of all the groups above them.
std::vector<std::string> control_group_folders(const std::string& controller, const std::string& root);

/// The bytes of physical memory, or of the tightest control group's share of it.
uint64_t machine_memory(const std::string& root = "");

/// The memory that the process occupies, without the pages of files, which the system can drop.
uint64_t private_resident_bytes();

}  // namespace tinfer
