// `tinfer ops`: the supported operators.

#include <fmt/format.h>

#include "cli/json.hpp"
#include "cli/options.hpp"
#include "cli/terminal.hpp"
#include "tinfer/operators.hpp"

namespace tinfer::cli {

int list_operators(bool json) {
  Json entries = Json::array();
  Table table("<<<<");
  table.add_header({"operator", "domain", "opsets", "dtypes"});
  for (const OperatorInfo& info : supported_operators()) {
    std::vector<std::string> dtypes;
    dtypes.reserve(info.dtypes.size());
    for (const DType dtype : info.dtypes) dtypes.emplace_back(to_string(dtype));
    entries.push_back({{"name", info.name}, {"domain", info.domain}, {"opsets", info.opsets}, {"dtypes", dtypes}});
    table.add(
        {info.name, info.domain, fmt::to_string(fmt::join(info.opsets, " ")), fmt::to_string(fmt::join(dtypes, " "))});
  }
  if (json) {
    print_json({{"operators", entries}});
  } else {
    table.print();
  }
  return 0;
}

}  // namespace tinfer::cli
